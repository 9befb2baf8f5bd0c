package pace_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
)

func TestBeatsKeepTheirPhaseAndSpread(t *testing.T) {
	var tenths [10]int
	for i := range 1000 {
		name := strconv.Itoa(i)
		first := pace.NextBeat(0, name)
		if first <= 0 || first > pace.Interval || pace.NextBeat(first-1, name) != first || pace.NextBeat(first, name) != first+pace.Interval {
			t.Fatalf("%s beats at %v, then %v", name, first, pace.NextBeat(first, name))
		}
		tenths[10*(first-1)/pace.Interval]++
	}
	if slices.Min(tenths[:]) < 70 {
		t.Errorf("phases by tenth of a second: %v", tenths)
	}
}

func TestAllowance(t *testing.T) {
	var a pace.Pacer
	now, burst := time.Hour, 0
	for ; now >= a.Ready(3*time.Second); burst++ {
		a.Spend(now, time.Second)
	}
	if wait := a.Ready(3*time.Second) - now; burst != 4 || wait != time.Second {
		t.Errorf("a burst of %d, then a wait of %v", burst, wait)
	}
	a.Forgive(now, time.Second)
	if a.Ready(0) != now+time.Second {
		t.Errorf("a debt of %v stands", a.Ready(0)-now)
	}
}

func TestGateWarmsUpAgainAfterAFreeze(t *testing.T) {
	var g pace.WarmupTimer
	g.Restart(0)
	if opens := g.Tick(pace.Hold); opens != pace.Warmup {
		t.Errorf("opens at %v", opens)
	}
	if opens := g.Tick(time.Minute); opens != time.Minute+pace.Warmup {
		t.Errorf("after a freeze, opens at %v", opens)
	}
}

func TestLag(t *testing.T) {
	var lag pace.Lag
	// The sender's clock is a day ahead, and 200 parts in a million slow.
	now := time.Duration(0)
	sentAt := func(at time.Duration) int64 { return (24*time.Hour + at - at/5000).Milliseconds() }
	for ; now < 10*time.Hour; now += time.Second {
		if lag.Late(now, sentAt(now)) {
			t.Fatalf("drift passed for a backlog after %v", now)
		}
	}
	now += 30 * time.Second
	for held := 30 * time.Second; held >= 0; held -= 2 * time.Second {
		if late := lag.Late(now, sentAt(now-held)); late != (held > 0) {
			t.Errorf("held for %v: late %v", held, late)
		}
	}
	// The sender's machine was suspended for a minute, and its clock with it.
	for second := range 10 {
		now += time.Second
		if late := lag.Late(now, sentAt(now-time.Minute)); late != (second <= 5) {
			t.Errorf("%d s after a suspension: late %v", second, late)
		}
	}
}

func TestLagsForgetSilentSources(t *testing.T) {
	var lags pace.Lags
	lags.Late(0, "silent", 0)
	lags.Late(time.Minute, "recent", 0)
	now := pace.Forget + time.Second
	lags.Sweep(now)
	if lags.Late(now, "silent", 0) || !lags.Late(now, "recent", 0) {
		t.Error("want only the recent source remembered")
	}
}

func TestSeenAgainstASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var seen pace.Seen
	set, newest := map[uint64]bool{}, uint64(100)
	seen.First(newest)
	set[newest] = true
	for range 10_000 {
		seq := newest - 80 + random.Uint64N(84)
		if random.IntN(200) == 0 {
			seq += 150
		}
		newest = max(newest, seq)
		if got, want := seen.First(seq), !set[seq] && newest-seq < 64; got != want {
			t.Fatalf("%d with %d the newest: first %v", seq, newest, got)
		}
		set[seq] = true
	}
}

func TestAgendaAgainstAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var agenda pace.Agenda[int]
	if _, ok := agenda.Pop(pace.Never); ok {
		t.Fatal("an empty agenda gave an item")
	}
	entries, due := make([]pace.Entry[int], 20), map[int]time.Duration{}
	for range 10_000 {
		i, at := random.IntN(len(entries)), time.Duration(random.IntN(100))
		entries[i].Item = i
		agenda.By(&entries[i], at)
		if old, queued := due[i]; !queued || at < old {
			due[i] = at
		}
		first, now := slices.Min(slices.Collect(maps.Values(due))), time.Duration(random.IntN(100))
		if agenda.Next() != first {
			t.Fatalf("next is %v, want %v", agenda.Next(), first)
		}
		item, ok := agenda.Pop(now)
		if ok != (first <= now) || ok && due[item] != first {
			t.Fatalf("at %v got %d, %v of %v", now, item, ok, due)
		}
		if ok {
			delete(due, item)
		}
	}
}

func TestASenderIsFollowedUntilItFallsSilent(t *testing.T) {
	var s pace.Sender
	for i, m := range []struct {
		at     time.Duration
		source string
		seq    uint64
		want   bool
	}{
		{0, "a", 5, true},
		{0, "a", 5, false},
		{0, "a", 4, false},
		{0, "a", 6, true},
		{pace.Silence - 1, "b", 9, false},
		{pace.Silence, "b", 1, true},
		{pace.Silence, "a", 7, false},
		{2 * pace.Silence, "", 0, true},
		{2 * pace.Silence, "", 0, true},
	} {
		if got := s.Accept(m.at, m.source, m.seq); got != m.want {
			t.Errorf("message %d: accepted is %v", i, got)
		}
	}
}
