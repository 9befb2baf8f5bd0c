package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const replacedMark = ".replaced-"

// noteFiles remembers which files the writer has open.
func (s *Store) noteFiles() (err error) {
	s.held = map[string]fs.FileInfo{}
	for _, path := range []string{s.path, s.path + walMark, s.path + shmMark, s.lock.Path()} {
		if s.held[path], err = os.Stat(path); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) holds(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, s.held[path])
}

// Displaced reports whether a file that the writer has open has been deleted, moved or
// replaced. SQLite goes on without a word, and all is lost when the store is closed.
func (s *Store) Displaced() bool {
	for path := range s.held {
		if !s.holds(path) {
			return true
		}
	}
	return false
}

// Rescue writes a displaced store back to its place, and closes it. It returns where a
// file that had taken that place now is. After an error it can be called again.
func (s *Store) Rescue(ctx context.Context) (aside string, err error) {
	scratch := filepath.Join(filepath.Dir(s.path), "history.rescue")
	if !s.copiedOut {
		if err := s.copyOut(ctx, scratch); err != nil {
			return "", s.explain(err)
		}
		s.copiedOut = true
	}
	// The lock is kept until the copy is in place.
	_, _ = s.readers.Close(), s.writer.Close() // The copy has all that they had.
	if _, err := os.Stat(s.path); err == nil && !s.holds(s.path) {
		aside = s.path + replacedMark + time.Now().UTC().Format(asideTime)
		if err := os.Rename(s.path, aside); err != nil {
			return "", err
		}
		if !s.holds(s.path + walMark) {
			_ = os.Rename(s.path+walMark, aside+walMark) // It may have none.
		}
	}
	if err := errors.Join(os.RemoveAll(s.path+walMark), os.RemoveAll(s.path+shmMark)); err != nil {
		return aside, err
	}
	if err := os.Rename(File(scratch), s.path); err != nil {
		return aside, err
	}
	_, _ = os.Remove(scratch), s.Close() // Neither can undo the rescue.
	return aside, nil
}

// copyOut reads through the writer, since a new reader would open the path afresh.
func (s *Store) copyOut(ctx context.Context, scratch string) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o750); err != nil {
		return err
	}
	if path := s.lock.Path(); !s.holds(path) {
		lock := flock.New(path)
		if locked, err := lock.TryLock(); !locked {
			return cmp.Or(err, ErrLocked)
		}
		_ = s.lock.Unlock() // It guards nothing any more.
		s.lock = lock
		s.held[path], _ = os.Stat(path) // If it has gone again, the next try takes it again.
	}
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o750), checkFormat(s.writer)); err != nil {
		return err
	}
	return copyTo(ctx, s.writer, scratch)
}

// FolderID tells the folder of a writer from any other, even from a copy of it, and is
// the same under any path or mount. It is "" if no writer has been there.
func FolderID(dir string) string {
	info, err := os.Stat(filepath.Join(dir, lockName))
	if err != nil {
		return ""
	}
	return fmt.Sprint(inode(info), "-", info.ModTime().UnixNano())
}
