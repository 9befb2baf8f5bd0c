package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/output"
)

type digestCmd struct {
	Value string `arg:"" default:"-" help:"The whole value, such as 'Bearer abc'. Left out, it is read from standard input."`
	Of    string `xor:"spelling" placeholder:"ATTRIBUTE" help:"Spell the value as quotas do for this attribute, such as host. The default is header.authorization if the value starts with Bearer or Basic."`
	Exact bool   `xor:"spelling" help:"Take the value just as it is, as a quota with descriptor does."`
	output.Flags
}

func (c *digestCmd) Run(env *app.Env) error {
	value, err := valueOrStdin(c.Value)
	if spelt := c.spelt(value); spelt != value {
		value = spelt
		printWarning(env.Stderr, "The value was first spelled as a proxy spells it. For a descriptor's value, add --exact.")
	}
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

func (c *digestCmd) spelt(value string) string {
	if c.Of != "" {
		return spell.Attribute(strings.ToLower(c.Of), value)
	}
	spelt := spell.Header("authorization", value)
	if !c.Exact && (strings.HasPrefix(spelt, "Bearer ") || strings.HasPrefix(spelt, "Basic ")) {
		return spelt
	}
	return value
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
