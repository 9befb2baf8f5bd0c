//go:build e2e

package e2e

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
)

// firstInstant is how many seconds, or batches, are left out at the start of an
// overload over several clients. None of them can yet know what the others admit.
const firstInstant = 1

// secondCounts counts events in each second of a run. Read counts once it is over.
type secondCounts struct {
	began  time.Time
	mu     sync.Mutex
	counts []int
}

func newSecondCounts(seconds int) *secondCounts {
	return &secondCounts{began: time.Now(), counts: make([]int, seconds)}
}

func (s *secondCounts) running() bool {
	return time.Since(s.began) < time.Duration(len(s.counts))*time.Second
}

// add ignores an event after the last second.
func (s *secondCounts) add(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if second := int(at.Sub(s.began) / time.Second); second < len(s.counts) {
		s.counts[second]++
	}
}

func passedEachSecond(s load.Series) (passed []int) {
	for _, second := range s {
		passed = append(passed, second.OK)
	}
	return passed
}

func mean(counts []int) float64 {
	sum := 0
	for _, n := range counts {
		sum += n
	}
	return float64(sum) / float64(len(counts))
}

// wantBetween logs a figure, and requires it to be from low to high.
func wantBetween(t *testing.T, what string, got, low, high int) {
	t.Helper()
	judge(t, low <= got && got <= high, "%s: %d, want %d to %d", what, got, low, high)
}

// wantEachBetween requires that of every count but the first skip.
func wantEachBetween(t *testing.T, what string, counts []int, skip, low, high int) {
	t.Helper()
	least, most := slices.Min(counts[skip:]), slices.Max(counts[skip:])
	judge(t, low <= least && most <= high, "%s: %d to %d, want %d to %d; %v then %v", what, least, most, low, high, counts[:skip], counts[skip:])
}

// wantMeanWithin requires the counts but the first skip to average within a share of want.
func wantMeanWithin(t *testing.T, what string, counts []int, skip int, want, share float64) {
	t.Helper()
	got := mean(counts[skip:])
	judge(t, want*(1-share) <= got && got <= want*(1+share), "%s: mean %.1f, want within %.0f%% of %.0f; %v then %v",
		what, got, 100*share, want, counts[:skip], counts[skip:])
}

// wantNonePassed is for a blocked caller, where chance plays no part.
func wantNonePassed(t *testing.T, what string, passed, sent int) {
	t.Helper()
	if passed > 0 {
		t.Errorf(noExcuse+"%s: %d of %d passed, want none", what, passed, sent)
	} else {
		t.Logf("%s: none of %d passed", what, sent)
	}
}

// judge prints one line, whether the figure in it is good or not.
func judge(t *testing.T, good bool, format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	if !good {
		t.Fail()
	}
}
