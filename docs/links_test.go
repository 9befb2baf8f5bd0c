// Package docs has only tests, which keep the manual's links whole.
package docs

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestLinksLeadSomewhere(t *testing.T) {
	broken, checked := brokenLinks(t, os.DirFS(".."))
	for _, link := range broken {
		t.Error("broken link in", link)
	}
	if checked == 0 {
		t.Error("found no links")
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	file := func(s string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(s)} }
	broken, _ := brokenLinks(t, fstest.MapFS{
		"docs/a.md": file("# 2. The `grl` way\n# Twice\n# Twice\n```\n# Code\n[not a link](code.md)\n```\n" +
			"[ok](#2-the-grl-way) [ok](#twice-1) [ok](../deploy) [ok](https://example.com/x) [bad](#code)"),
		"README.md":     file("[ok](docs/a.md#twice) ![bad](a.png)\n\n| x |\n|---|\n| [bad](docs/a.md#thrice) |"),
		"deploy/a.yaml": file("# See docs/a.md, docs/a.md#gone, docs/b.md and https://example.com/docs/c.md."),
	})
	want := []string{
		"README.md: a.png", "README.md: docs/a.md#thrice",
		"deploy/a.yaml: docs/a.md#gone", "deploy/a.yaml: docs/b.md",
		"docs/a.md: #code",
	}
	if !slices.Equal(broken, want) {
		t.Errorf("got %q, want %q", broken, want)
	}
}

var (
	// Besides these, hidden folders at the top are skipped, except for CI's.
	skipped = []string{"bin", "grl", "grl-data", "docs/links_test.go"}
	// Outside Markdown, a page is named by its path from the top of the repository.
	pagePath = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.\w+(?:#[\w-]+)?)`)
	// GitHub leaves these characters out of a heading's anchor.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// brokenLinks returns each link that leads nowhere, as "file: link".
func brokenLinks(t *testing.T, repo fs.FS) (broken []string, checked int) {
	t.Helper()
	type link struct{ file, base, target string }
	var links []link
	anchors := map[string][]string{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		skip := slices.Contains(skipped, name) || name[0] == '.' && name != "." && !strings.HasPrefix(name, ".ci")
		switch {
		case err != nil:
			return err
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip || !entry.Type().IsRegular():
			return nil
		}
		source, err := fs.ReadFile(repo, name)
		if err != nil {
			return err
		}
		if path.Ext(name) != ".md" {
			for _, m := range pagePath.FindAllSubmatch(source, -1) {
				links = append(links, link{name, ".", string(m[1])})
			}
			return nil
		}
		var targets []string
		targets, anchors[name] = parsePage(source)
		for _, target := range targets {
			links = append(links, link{name, path.Dir(name), target})
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}

	leadsSomewhere := func(l link) bool {
		u, err := url.Parse(l.target)
		if err != nil || u.IsAbs() {
			return err == nil
		}
		file := l.file
		if u.Path != "" {
			file = path.Join(l.base, u.Path)
		}
		_, err = fs.Stat(repo, file)
		return err == nil && (u.Fragment == "" || slices.Contains(anchors[file], u.Fragment))
	}
	for _, l := range links {
		if !leadsSomewhere(l) {
			broken = append(broken, l.file+": "+l.target)
		}
	}
	return broken, len(links)
}

// parsePage returns where a page's links and images point, and the anchors that
// GitHub gives its headings.
func parsePage(source []byte) (targets, anchors []string) {
	uses := map[string]int{}
	var visit func(ast.Node)
	visit = func(node ast.Node) {
		switch n := node.(type) {
		case *ast.Link:
			targets = append(targets, string(n.Destination))
		case *ast.Image:
			targets = append(targets, string(n.Destination))
		case *ast.Heading:
			title := strings.ToLower(string(n.Lines().Value(source)))
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(title, ""), " ", "-")
			earlier := uses[anchor]
			uses[anchor]++
			if earlier > 0 {
				anchor += "-" + strconv.Itoa(earlier)
			}
			anchors = append(anchors, anchor)
		}
		for child := node.FirstChild(); child != nil; child = child.NextSibling() {
			visit(child)
		}
	}
	visit(goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source)))
	return targets, anchors
}
