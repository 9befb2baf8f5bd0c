package match

import (
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
)

// sides finds rules by their callers and procedures.
type sides struct {
	callers, procedures names
	words               int // of a set with a bit for each rule
}

func (s *sides) add(number int, r *schema.Rule) {
	s.callers.add(number, r.Callers)
	s.procedures.add(number, r.Procedures)
	s.words = number/64 + 1
}

// matching yields, in order, the rules that match both names.
func (s *sides) matching(caller, procedure string) iter.Seq[int] {
	return func(yield func(int) bool) {
		var room [2][bounds.MaxRules/64 + 1]uint64
		callers := s.callers.find(caller, slices.Grow(room[0][:0], s.words)[:s.words])
		procedures := s.procedures.find(procedure, slices.Grow(room[1][:0], s.words)[:s.words])
		for w := range s.words {
			for both := callers[w] & procedures[w]; both != 0; both &= both - 1 {
				if !yield(64*w + bits.TrailingZeros64(both)) {
					return
				}
			}
		}
	}
}

// names lists, for each pattern of one side, the rules that have it.
type names struct {
	exact, prefixes map[string][]int
	lengths         []int // of the prefixes
}

func (n *names) add(rule int, patterns schema.Patterns) {
	if n.exact == nil {
		n.exact, n.prefixes = map[string][]int{}, map[string][]int{}
	}
	if len(patterns) == 0 {
		patterns = schema.Patterns{"*"}
	}
	for _, p := range patterns {
		stem, isPrefix := strings.CutSuffix(string(p), "*")
		if !isPrefix {
			n.exact[stem] = append(n.exact[stem], rule)
			continue
		}
		if folder, ok := p.Folder(); ok {
			n.exact[string(folder)] = append(n.exact[string(folder)], rule)
		}
		n.prefixes[stem] = append(n.prefixes[stem], rule)
		if !slices.Contains(n.lengths, len(stem)) {
			n.lengths = append(n.lengths, len(stem))
		}
	}
}

// find sets the bit of each rule that matches name, as schema.Patterns does.
func (n *names) find(name string, set []uint64) []uint64 {
	include := func(rules []int) {
		for _, i := range rules {
			set[i/64] |= 1 << (i % 64)
		}
	}
	include(n.exact[name])
	name = strings.TrimSuffix(name, "*")
	for _, length := range n.lengths {
		if length <= len(name) {
			include(n.prefixes[name[:length]])
		}
	}
	return set
}
