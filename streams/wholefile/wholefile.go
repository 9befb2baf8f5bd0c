// Package wholefile replaces a file so that a crash or a full disk leaves either
// the old one or the new. It is not offered to other programs.
package wholefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write gives path what fill writes. Only the file's owner can read it.
func Write(path string, fill func(io.Writer) error) error {
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name()) // It has been renamed, unless there is an error already.
	if err = fill(partial); err == nil {
		err = partial.Sync()
	}
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}
