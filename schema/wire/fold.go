package wire

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// Rest is the overflow bucket of last resort.
var Rest = Key{Caller: "*", Procedure: "*"}

// IsOverflow reports whether a caller or procedure stands for many names.
func IsOverflow(name string) bool { return strings.HasSuffix(name, "*") }

// Levels is how many ever coarser keys a name can be counted under before Rest.
const Levels = 4

// Room is how many keys a service may have at each level.
var Room = [Levels]int{1024, 128, 128, 256}

// MaxBuckets is the sum of Room, and Rest.
const MaxBuckets = 1537

// A Folder folds names into overflow buckets that match the same rules as the
// names did. The nil Folder knows of no rules. It is safe for concurrent use.
type Folder struct{ callers, procedures classes }

// Refreshed returns a Folder for the patterns in m, which is f if they are its own.
func (f *Folder) Refreshed(m *schema.Ratios) *Folder {
	if f != nil && slices.Equal(f.callers.patterns, m.Callers) && slices.Equal(f.procedures.patterns, m.Procedures) {
		return f
	}
	return &Folder{newClasses(m.Callers), newClasses(m.Procedures)}
}

// Levels returns k and its coarser keys. The two that keep one name whole stop
// a caller from escaping a per-caller rule by varying its paths, and the reverse.
func (f *Folder) Levels(k Key) [Levels]Key {
	caller, procedure := Rest.Caller, Rest.Procedure
	if f != nil {
		caller, procedure = f.callers.of(k.Caller), f.procedures.of(k.Procedure)
	}
	return [Levels]Key{k, {k.Caller, procedure, k.Kind}, {caller, k.Procedure, k.Kind}, {caller, procedure, k.Kind}}
}

// Fold returns the key to count each of keys under, such that there are at most
// MaxBuckets different ones and the heaviest keep their names.
func (f *Folder) Fold(keys []Key, weight func(i int) float64) []Key {
	if len(keys) <= MaxBuckets {
		return keys
	}
	folded := make([]Key, len(keys))
	left := make([]int, len(keys))
	for i := range left {
		left[i], folded[i] = i, Rest
	}
	for level, room := range Room {
		sums := make(map[Key]float64)
		for _, i := range left {
			folded[i] = f.Levels(keys[i])[level]
			sums[folded[i]] += weight(i)
		}
		kept := heaviest(sums, room)
		left = slices.DeleteFunc(left, func(i int) bool { return kept[folded[i]] })
	}
	for _, i := range left {
		folded[i] = Rest
	}
	return folded
}

func heaviest(sums map[Key]float64, n int) map[Key]bool {
	type weighed struct {
		key    Key
		weight float64
	}
	all := make([]weighed, 0, len(sums))
	for k, w := range sums {
		all = append(all, weighed{k, w})
	}
	slices.SortFunc(all, func(a, b weighed) int {
		if c := cmp.Compare(b.weight, a.weight); c != 0 {
			return c
		}
		return a.key.Compare(b.key)
	})
	kept := make(map[Key]bool, n)
	for _, w := range all[:min(n, len(all))] {
		kept[w.key] = true
	}
	return kept
}

// classes maps a name to the narrowest pattern that covers it. Any other
// pattern that covers the name covers that one too, so the class matches the
// same rules as the name.
type classes struct {
	patterns schema.Patterns
	exact    map[string]string
	prefixes map[string]string // by stem
	lengths  []int             // of the stems, longest first
}

func newClasses(patterns schema.Patterns) classes {
	c := classes{patterns: patterns, exact: map[string]string{}, prefixes: map[string]string{}}
	lengths := map[int]bool{}
	for _, p := range patterns {
		if stem, ok := strings.CutSuffix(string(p), "*"); ok {
			if folder, ok := p.Folder(); ok {
				c.exact[string(folder)] = string(folder)
			}
			c.prefixes[stem] = string(p)
			lengths[len(stem)] = true
		} else {
			c.exact[stem] = stem
		}
	}
	c.lengths = slices.Sorted(maps.Keys(lengths))
	slices.Reverse(c.lengths)
	return c
}

func (c *classes) of(name string) string {
	if class, ok := c.exact[name]; ok {
		return class
	}
	name = strings.TrimSuffix(name, "*")
	for _, n := range c.lengths {
		if n <= len(name) {
			if class, ok := c.prefixes[name[:n]]; ok {
				return class
			}
		}
	}
	return "*"
}
