package core

import (
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
)

func TestWhichRatiosHold(t *testing.T) {
	const ms = time.Millisecond
	// Each message blocks under its own rule name, and lives 5 s.
	type event struct {
		at, sent   time.Duration
		source     string
		seq        uint64
		rule, want string
	}
	for name, events := range map[string][]event{
		"duplicates and reordering are ignored": {
			{0, 0, "a", 5, "five", "five"},
			{25 * ms, 0, "a", 4, "four", "five"},
			{50 * ms, 0, "a", 5, "again", "five"},
			{75 * ms, 75 * ms, "a", 9, "nine", "nine"},
		},
		"one replica is followed until it falls silent": {
			{0, 0, "a", 1, "a1", "a1"},
			{500 * ms, 500 * ms, "b", 70, "b70", "a1"},
			{1000 * ms, 1000 * ms, "a", 2, "a2", "a2"},
			{1500 * ms, 1500 * ms, "b", 71, "b71", "a2"},
			{2500 * ms, 2500 * ms, "b", 72, "b72", "b72"},
			{2600 * ms, 2600 * ms, "a", 3, "a3", "b72"},
		},
		"a restarted controller counts from 1": {
			{0, time.Hour, "a", 9000, "old", "old"},
			{2000 * ms, 0, "a2", 1, "new", "new"},
		},
		"a backlog neither applies nor renews": {
			{0, 0, "a", 1, "one", "one"},
			{4000 * ms, 1000 * ms, "a", 2, "two", "one"},
			{5000 * ms, 2000 * ms, "a", 3, "three", ""},
			{5025 * ms, 5000 * ms, "a", 6, "six", "six"},
		},
		"a standby's backlog is known for one too": {
			{0, 0, "a", 1, "a1", "a1"},
			{25 * ms, 25 * ms, "b", 1, "b1", "a1"},
			{4000 * ms, 1000 * ms, "b", 2, "b2", "a1"},
		},
		"a message with no source always applies": {
			{0, 0, "", 0, "first", "first"},
			{3000 * ms, 0, "", 0, "second", "second"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "maps")
			for _, e := range events {
				r.run(e.at - r.now.Mono)
				m := ratios(5*time.Second, blocking(e.rule, "*", "*"))
				m.Source, m.Seq, m.UptimeMillis = e.source, e.seq, e.sent.Milliseconds()
				r.Apply(r.now, m)
				if got := r.ask("maps", "eats", "/geocode"); got != e.want {
					t.Fatalf("after %s, %q holds; want %q", e.rule, got, e.want)
				}
			}
		})
	}
}

func TestFailsOpenBeforeAndAfterTheTimeToLive(t *testing.T) {
	r := newRig(t, "maps")
	expect := func(when string, open bool) {
		t.Helper()
		if admitted := r.ask("maps", "eats", "/geocode") == ""; admitted != open || r.FailingOpen() != open {
			t.Errorf("%s: admitted %v, failing open %v; want %v", when, admitted, r.FailingOpen(), open)
		}
	}
	expect("at the start", true)
	r.Apply(r.now, ratios(5*time.Second, blocking("all", "*", "*")))
	r.now.Wall = r.now.Wall.Add(time.Hour)
	r.run(5*time.Second - pace.Look)
	expect("one look before expiry", false)
	r.now.Wall = r.now.Wall.Add(-2 * time.Hour)
	r.run(pace.Look)
	expect("at expiry", true)
	r.Apply(r.now, ratios(5*time.Second, blocking("all", "*", "*")))
	expect("with new ratios", false)
	r.close()
	expect("after Close", true)
}

func TestAnIdleLimiterIsNotFailingOpen(t *testing.T) {
	r := newRig(t)
	r.run(2 * pace.Hold)
	if r.FailingOpen() {
		t.Error("failing open before any request")
	}
	r.ask("maps", "eats", "/geocode")
	r.run(pace.Look)
	if !r.FailingOpen() {
		t.Error("not failing open for a service with no ratios")
	}
	r.run(11 * time.Minute)
	if r.FailingOpen() {
		t.Error("failing open after its last service was forgotten")
	}
}

func TestNewServiceHasAMomentToGetRatios(t *testing.T) {
	r := newRig(t, "maps")
	r.Apply(r.now, ratios(time.Minute))
	r.ask("pay", "eats", "/charge")
	r.run(pace.Hold)
	if r.FailingOpen() {
		t.Error("failing open before the ratios are overdue")
	}
	r.run(pace.Look)
	if !r.FailingOpen() {
		t.Error("not failing open, though one service never got ratios")
	}
}
