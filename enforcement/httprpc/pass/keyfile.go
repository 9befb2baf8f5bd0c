package pass

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

const (
	minKeyLen = 32
	// maxKeys bounds the work that a wrong pass causes.
	maxKeys     = 4
	maxFileSize = 4 << 10
	advice      = "make one with: openssl rand -hex 32"
)

// Load reads a file of keys, one a line. The first signs and all are honoured,
// so that a key can be replaced gradually. With no file it returns nil.
//
// Its errors quote neither the file nor its name, which by a slip may be a key.
func Load(file string) (*Keyring, error) {
	if file == "" {
		return nil, nil
	}
	keys, err := readKeys(file)
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	if err != nil {
		return nil, fmt.Errorf("pass key file: %w", err)
	}
	return newKeyring(keys), nil
}

func readKeys(file string) ([][]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("over %d bytes", maxFileSize)
	}

	var keys [][]byte
	for i, line := range bytes.Split(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\n")) {
		switch key := bytes.TrimSpace(line); {
		case len(key) == 0 || key[0] == '#':
		// Without spaces, so that a title never becomes a key that anyone can guess.
		case len(key) < minKeyLen || bytes.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }):
			return nil, fmt.Errorf("line %d: want a key of %d or more ASCII characters with no spaces; %s", i+1, minKeyLen, advice)
		default:
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("holds %d keys: want 1 to %d; %s", len(keys), maxKeys, advice)
	}
	return keys, nil
}
