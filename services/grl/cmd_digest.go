package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type digestCmd struct {
	Value string `arg:"" default:"-" help:"The whole value, such as 'Bearer abc'. Left out, it is read from standard input."`
	output.Flags
}

func (c *digestCmd) Run(env *app.Env) error {
	value, err := valueOrStdin(c.Value)
	switch {
	case err != nil:
		return err
	case value == "":
		return errors.New("the value is empty")
	case c.JSON:
		return output.JSON(env.Stdout, map[string]string{"digest": schema.Digest(value)})
	}
	_, err = fmt.Fprintln(env.Stdout, schema.Digest(value))
	return err
}

// valueOrStdin reads one line in place of -, which keeps a secret out of the shell's
// history. It drops the spaces around it, as HTTP does with a header's value.
func valueOrStdin(value string) (string, error) {
	const longest = 1 << 20
	if value != "-" {
		return value, nil
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, longest+1))
	value = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case err != nil:
		return "", fmt.Errorf("read standard input: %w", err)
	case len(data) > longest || strings.Contains(value, "\n"):
		return "", errors.New("standard input must hold one value, on one line of at most 1 MiB")
	case value == "":
		return "", errors.New("standard input holds no value")
	}
	return value, nil
}
