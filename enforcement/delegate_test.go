package enforcement_test

import (
	"math"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func TestDecisionsMadeElsewhereEnterTheLoop(t *testing.T) {
	server := natstest.Start(t)
	p := startPlane(t, server.URL())
	p.answer("maps", time.Minute, schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 0.5, ShadowDrop: 0.125, Rule: "half"})
	l := start(t, enforcement.Config{NATS: server.URL()})

	polltest.Until(t, "asking for a ratio has fetched it", func() bool { return l.DropRatio(geocode) == 0.5 })
	if got := l.DropRatio(enforcement.Request{Service: "maps", Caller: "rides"}); got != 0 {
		t.Errorf("a caller with no rule has the ratio %v", got)
	}

	batch := geocode
	batch.Cost = 400
	l.Record(batch, true)
	l.Record(geocode, false)
	batch.Cost = math.MaxUint32
	l.Record(batch, false)
	// The shadow takes an eighth of offered, which is a quarter of the half that is served.
	for outcome, want := range map[string]float64{"admitted": 300, "shadow_dropped": 100, "dropped": 1 << 32} {
		if got := metric(t, l, "grl_requests_total", outcome); got != want {
			t.Errorf("%s = %v, want %v", outcome, got, want)
		}
	}
	polltest.Until(t, "the counts are reported", func() bool {
		offered, _ := p.heard("maps")
		return offered == 400+1<<32
	})
}
