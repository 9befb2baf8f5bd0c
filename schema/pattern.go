package schema

import "strings"

// A Pattern is a name, or a prefix followed by *.
type Pattern string

// Matches reports whether the pattern covers name. Given an overflow bucket's
// name, it reports whether it covers every name in that bucket.
func (p Pattern) Matches(name string) bool {
	if stem, ok := strings.CutSuffix(string(p), "*"); ok {
		return strings.HasPrefix(strings.TrimSuffix(name, "*"), stem)
	}
	return string(p) == name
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
