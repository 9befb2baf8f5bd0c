package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// reportDeletionFor is how long a deletion that has been mended stays a trouble.
const reportDeletionFor = time.Minute

// missing returns a file or folder that JetStream counts on, and that has gone. JetStream
// itself would go on acknowledging writes to files that no restart could find.
func (w *diskWatch) missing() string {
	root := filepath.Join(w.opts.StoreDir, server.JetStreamStoreDir)
	info, err := w.nats.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Config: true})
	if err != nil {
		return ""
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			if stream.Config == nil || stream.Config.Storage != server.FileStorage {
				continue
			}
			for _, name := range []string{server.JetStreamMetaFile, "msgs"} {
				path := filepath.Join(root, account.Id, "streams", stream.Name, name)
				if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
					return path
				}
			}
		}
	}
	return ""
}

// checkDeleted waits for a second look, since a stream may be on its way in or out.
// Once JetStream is opened again, the roles make their streams anew.
func (w *diskWatch) checkDeleted() error {
	if err := w.keepLock(); err != nil {
		return err
	}
	before := w.gone
	if w.gone = w.missing(); w.gone == "" || before == "" {
		return nil
	}
	w.log.Error("JetStream's files were deleted while it ran; opening it again", "file", w.gone)
	w.gone = ""
	w.deleted.Store(new(time.Now()))
	return w.reopen()
}

// keepLock takes the folder again if its lock has gone, alone or with the folder.
func (w *diskWatch) keepLock() error {
	held, err := w.lock.Stat()
	if there, gone := os.Stat(w.lock.Path()); err == nil && gone == nil && os.SameFile(held, there) {
		return nil
	}
	lock, err := lockFolder(w.opts.StoreDir)
	if err != nil {
		return err
	}
	_ = w.lock.Close() // It guards nothing any more.
	w.lock = lock
	return nil
}

func (w *diskWatch) deletion() error {
	if at := w.deleted.Load(); at != nil && time.Since(*at) < reportDeletionFor {
		return fmt.Errorf("JetStream's files in %s were deleted while it ran; rules are written back, but what quotas had used may be lost", w.opts.StoreDir)
	}
	return nil
}
