package store

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

// A span is the seconds from from, up to but without to.
type span struct{ from, to int64 }

var always = span{0, math.MaxInt64}

// between returns the whole seconds that start in [from, to). A zero time is no bound.
func between(from, to time.Time) span {
	s := always
	if !from.IsZero() {
		s.from = from.Add(time.Second - 1).Unix()
	}
	if !to.IsZero() {
		s.to = to.Add(time.Second - 1).Unix()
	}
	return s
}

func (s span) has(second int64) bool { return s.from <= second && second < s.to }

func floor(second, width int64) int64 { return second - second%width }

// spans are in order and do not touch, once joined.
type spans []span

func (ss spans) joined() spans {
	slices.SortFunc(ss, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	out := ss[:0]
	for _, s := range ss {
		out = out.extended(s)
	}
	return out
}

// extended adds a span that starts no earlier than any other.
func (ss spans) extended(s span) spans {
	if n := len(ss); n > 0 && s.from <= ss[n-1].to {
		ss[n-1].to = max(ss[n-1].to, s.to)
		return ss
	}
	return append(ss, s)
}

func (ss spans) overlap(s span) bool {
	i := sort.Search(len(ss), func(i int) bool { return ss[i].to > s.from })
	return i < len(ss) && ss[i].from < s.to
}
