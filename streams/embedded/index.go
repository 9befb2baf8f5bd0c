package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// counterStreams are always checked. A damaged counter that JetStream finds only at the
// next write makes it spin for ever.
const counterStreams = "GRL_QUOTA_*"

// distrustIndexes makes JetStream check every record of some streams when it next opens
// them, as it does after a crash, by deleting the summaries that a clean stop leaves. It
// then cuts a damaged file short, which is the only way that it sheds a bad record.
func distrustIndexes(storeDir string, streams []string) (err error) {
	for _, name := range append([]string{counterStreams}, streams...) {
		indexes, globErr := fs.Glob(os.DirFS(storeDir), "jetstream/*/streams/"+name+"/msgs/index.db")
		err = errors.Join(err, globErr)
		for _, index := range indexes {
			err = errors.Join(err, os.Remove(filepath.Join(storeDir, index)))
		}
	}
	return err
}
