package schema

import "strings"

// A Pattern is a name, or a prefix followed by *. Since a path is counted without
// its final slash, /files/* also covers /files.
type Pattern string

// Matches reports whether the pattern covers name. Given an overflow bucket's
// name, it reports whether it covers every name in that bucket.
func (p Pattern) Matches(name string) bool {
	if stem, ok := strings.CutSuffix(string(p), "*"); ok {
		folder, isFolder := p.Folder()
		return strings.HasPrefix(strings.TrimSuffix(name, "*"), stem) || isFolder && name == string(folder)
	}
	return string(p) == name
}

// Folder returns /files for /files/*: the one name that the pattern covers and
// that does not start with its prefix.
func (p Pattern) Folder() (Pattern, bool) {
	folder, ok := strings.CutSuffix(string(p), "/*")
	return Pattern(folder), ok && strings.HasPrefix(folder, "/")
}

// IsPrefix reports whether the pattern ends in *.
func (p Pattern) IsPrefix() bool { return strings.HasSuffix(string(p), "*") }

// Patterns is a list of alternatives. An empty list matches everything.
type Patterns []Pattern

// Matches reports whether the list is empty or one of its patterns covers name.
func (ps Patterns) Matches(name string) bool {
	for _, p := range ps {
		if p.Matches(name) {
			return true
		}
	}
	return len(ps) == 0
}
