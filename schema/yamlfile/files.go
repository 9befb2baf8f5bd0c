package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The limits on a folder, its subfolders included.
const (
	maxEntries     = 10_000
	maxFolderBytes = 32 << 20
	maxFolderDepth = 8
)

// A File is one file that Reader.Load would read.
type File struct {
	Path string
	// Info describes the target of a link. It is nil if there is none, which
	// Load reports beside the other files' problems.
	Info fs.FileInfo
}

// Files lists path itself or, if it is a folder, the .yaml and .yml files in
// and below it, sorted. It follows links and skips names that start with a dot,
// so it sees each file of a Kubernetes ConfigMap once. Its error is a Problems.
func Files(path string) ([]File, error) { return list(path, false) }

// EachFile reads path itself or, if it is a folder, the files in and below it,
// whatever their endings. In other ways it is like Files.
func EachFile(path string, visit func(file string, data []byte)) error {
	files, err := list(path, true)
	for _, f := range files {
		data, err := readFile(f.Path)
		if err != nil {
			return Problems{fileProblem(f.Path, err)}
		}
		visit(f.Path, data)
	}
	return err
}

// PassesOver reports whether Files would leave out a name below a folder, for being hidden
// or a file of another kind. The name has slashes, and need not exist.
func PassesOver(folder, name string) bool {
	info, err := os.Stat(filepath.Join(folder, name))
	return strings.Contains("/"+name, "/.") || err == nil && !info.IsDir() && !isYAML(name)
}

func isYAML(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return ext == ".yaml" || ext == ".yml"
}

func list(path string, anyEnding bool) ([]File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, Problems{fileProblem(path, err)}
	}
	if !info.IsDir() {
		return []File{{path, info}}, nil
	}
	w := walk{root: path, anyEnding: anyEnding}
	if problems := w.folder(path, 0); problems != nil {
		return nil, problems
	}
	return w.files, nil
}

type walk struct {
	root      string
	anyEnding bool
	files     []File
	entries   int
	bytes     int64
}

func (w *walk) folder(dir string, depth int) Problems {
	if depth > maxFolderDepth {
		return Problems{{File: dir, Cause: fmt.Sprintf("folders nest more than %d deep; does a link lead in a circle?", maxFolderDepth)}}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Problems{fileProblem(dir, err)}
	}
	w.entries += len(entries)
	if w.entries > maxEntries {
		return Problems{{File: w.root, Cause: fmt.Sprintf("the folder holds more than %d files", maxEntries)}}
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			if problems := w.folder(path, depth+1); problems != nil {
				return problems
			}
		case !isYAML(path) && (!w.anyEnding || err != nil || !info.Mode().IsRegular()):
		case err != nil:
			w.files = append(w.files, File{Path: path})
		case !info.Mode().IsRegular(): // opening a pipe could wait for ever
			return Problems{{File: path, Cause: "not a regular file"}}
		default:
			w.files = append(w.files, File{path, info})
			w.bytes += min(info.Size(), maxFileBytes)
			if w.bytes > maxFolderBytes {
				return Problems{{File: w.root, Cause: fmt.Sprintf("the folder holds more than %d MiB of YAML", maxFolderBytes>>20)}}
			}
		}
	}
	return nil
}

// readFile stops one byte past the limit, which is enough for Parse to refuse it.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

func fileProblem(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{File: path, Cause: err.Error()}
}
