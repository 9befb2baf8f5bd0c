package ruleops

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/streams/rulestore"
)

const maxOriginBytes = 1024

// An Origin is what a path of rule files is known by, from one apply to the next.
// In a git checkout that is the repository and the place in it, as in
// example.com/shop/limits:/rules, so every checkout is the same origin. Elsewhere it
// has the host, since two teams' containers may each have a /rules.
type Origin struct {
	name string
	path string // empty if a person gave the name
	read string // the path, whoever gave the name
}

// OriginOf returns the origin of a path that exists, or the one that name gives it.
func OriginOf(path, name string) (o Origin, err error) {
	o.read = path
	if o.name = name; name == "" {
		o.path = path
		if o.name, err = nameOf(path); err != nil {
			return Origin{}, fmt.Errorf("cannot tell where %s comes from, so name it with --origin: %w", path, err)
		}
	}
	if rulestore.Watched(o.name) || len(o.name) > maxOriginBytes {
		return Origin{}, fmt.Errorf("--origin takes a name such as team-maps, of up to %d bytes, and not an absolute path", maxOriginBytes)
	}
	return o, nil
}

// covers reports whether reading this path also reads what the other origin was.
func (o Origin) covers(other string) bool {
	below, inside := strings.CutPrefix(other, strings.TrimSuffix(o.name, "/")+"/")
	return other == o.name || inside && o.path != "" && !yamlfile.PassesOver(o.path, below)
}

func nameOf(path string) (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	// Links are left as they are: a ConfigMap's targets change with each update.
	for root := path; ; root = filepath.Dir(root) {
		remote, err := remoteOf(root)
		if err != nil {
			return "", err
		}
		place := "/" + strings.TrimPrefix(filepath.ToSlash(path[len(root):]), "/")
		switch parts := remoteSyntax.FindStringSubmatch(remote); {
		case parts != nil:
			return strings.ToLower(cmp.Or(parts[1], parts[2])+"/"+parts[3]) + ":" + place, nil
		case filepath.IsAbs(remote): // a clone of a folder on this host
			return host + ":" + filepath.ToSlash(filepath.Join(strings.TrimSuffix(filepath.Clean(remote), ".git"), place)), nil
		case remote != "" || root == filepath.Dir(root):
			return host + ":" + filepath.ToSlash(path), nil
		}
	}
}

var (
	// A URL, or scp's user@host:path. The scheme, credentials and port are left out.
	remoteSyntax = regexp.MustCompile(`^(?:\w[\w+]*://(?:.*@)?([^/:]+)(?::\d+)?|(?:[^/]*@)?([^/:\\]{2,}):)/*([^?#]+?)(?:\.git)?/*(?:[?#].*)?$`)
	originURL    = regexp.MustCompile(`(?m)^\s*\[remote "origin"\][^[]*?^\s*url\s*=\s*"?([^"\r\n]*[^"\s])`)
)

// remoteOf returns where the checkout at root was cloned from, which is root itself if it
// is no clone, or "" if root is not the top of a checkout. It reads git's files, because
// the image of a CI job may have no git.
func remoteOf(root string) (string, error) {
	dir := filepath.Join(root, ".git")
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrPermission) {
		return "", err
	} else if err != nil {
		return "", nil //nolint:nilerr // There is no .git, or root is a file.
	}
	// In a submodule or a worktree, these files point on.
	for _, pointer := range []string{"", "commondir"} {
		if text, err := os.ReadFile(filepath.Join(dir, pointer)); err == nil {
			next := strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:"))
			if !filepath.IsAbs(next) {
				next = filepath.Join(filepath.Dir(filepath.Join(dir, pointer)), next)
			}
			dir = next
		}
	}
	config, err := os.ReadFile(filepath.Join(dir, "config"))
	if url := originURL.FindSubmatch(config); url != nil {
		return strings.TrimPrefix(string(url[1]), "file://"), nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return root, nil
	}
	return dir, err
}
