package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"
)

// ErrNotEmpty means that a restore would delete history.
var ErrNotEmpty = errors.New("it has older history, or imports, of its own")

// CopyTo makes dir a store that holds one committed state of this one.
func (s *Store) CopyTo(ctx context.Context, dir string) error {
	return s.explain(copyTo(ctx, s.readers, dir))
}

func copyTo(ctx context.Context, db *sql.DB, dir string) error {
	path, err := filepath.Abs(File(dir))
	if err == nil {
		_, err = db.ExecContext(ctx, `VACUUM INTO ?`, path)
	}
	return err
}

// File returns the path of the one file of a store in dir that is closed.
func File(dir string) string { return filepath.Join(dir, fileName) }

// attach makes another file readable as other, on the writer's one connection.
func (s *Store) attach(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=ro"}
	_, err = s.writer.ExecContext(ctx, `ATTACH ? AS other`, address.String())
	return err
}

// CheckRestore returns ErrNotEmpty if Restore would delete anything.
func (s *Store) CheckRestore(ctx context.Context) error {
	return s.read(ctx, func(t *tx) error {
		var has bool
		if err := t.scan(`SELECT EXISTS (SELECT 1 FROM rollups WHERE closed) OR EXISTS (SELECT 1 FROM imports)`, nil, &has); err != nil || !has {
			return err
		}
		return ErrNotEmpty
	})
}

// Restore gives this store the history of another, in one transaction, and may run
// beside the writer. Of its own it keeps only the seconds that are not yet closed,
// which are what a new deployment has counted since it began.
func (s *Store) Restore(ctx context.Context, from *Store) error {
	if err := s.attach(ctx, from.path); err != nil {
		return s.explain(err)
	}
	err := s.write(ctx, func(t *tx) error {
		var statements []string
		for _, table := range []string{"rollups", "points", "series", "imports", "closed", "offsets", "progress"} {
			statements = append(statements, `DELETE FROM main.`+table, fmt.Sprintf(`INSERT INTO main.%[1]s SELECT * FROM other.%[1]s`, table))
		}
		var version int
		if err := t.scan(`PRAGMA other.user_version`, nil, &version); err != nil {
			return err
		}
		if version > 1 {
			statements = append(statements, `INSERT OR IGNORE INTO main.rules SELECT * FROM other.rules`)
		}
		// A slot that the backup has closed is counted there.
		const counted = `EXISTS (SELECT 1 FROM main.rollups r WHERE closed AND r.service = own.service AND r.start > %[1]s - 86400 AND r.start <= %[1]s AND r.last >= %[1]s)`
		statements = append(statements,
			`DELETE FROM main.slots AS own WHERE `+fmt.Sprintf(counted, "own.start"),
			`DELETE FROM main.parts WHERE (minute / 600 * 600, service) NOT IN (SELECT start, service FROM main.slots)`,
			fmt.Sprintf(`UPDATE main.slots SET stage = %d`, loose),
			`INSERT INTO main.parts SELECT NULL, minute, service, data FROM other.parts ORDER BY id`,
			`INSERT INTO main.slots SELECT * FROM other.slots WHERE true
				ON CONFLICT DO UPDATE SET first = min(first, excluded.first), last = max(last, excluded.last)`,
		)
		for _, statement := range statements {
			if err := t.exec(statement); err != nil {
				return err
			}
		}
		return t.deleteRollups(`NOT closed AND (start, service) IN (SELECT start, service FROM main.slots WHERE stage < ?)`, rolled)
	})
	detaching, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, detachErr := s.writer.ExecContext(detaching, `DETACH other`)
	if err != nil {
		return err
	}
	return s.explain(detachErr)
}
