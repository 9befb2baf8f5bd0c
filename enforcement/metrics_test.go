package enforcement

import (
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func TestAMillionNamesKeepSeriesBoundedAndSumsWhole(t *testing.T) {
	const names = 1_000_000
	m := newMetrics()
	busy := schema.Bucket{Service: "maps", Caller: "eats", Procedure: "/geocode"}
	for i := range names {
		junk := schema.Bucket{Service: "maps", Caller: strconv.Itoa(i), Procedure: "/"}
		if i == names/2 {
			m.count(busy, wire.Counts{Offered: 100})
		} else if i > names/2 {
			junk.Service = junk.Caller
		}
		m.count(junk, wire.Counts{Offered: 1})
	}
	series := m.snapshot(time.Now())
	var sum uint64
	for _, c := range series {
		sum += c.Offered
	}
	if len(series) > maxSeries+1 || sum != names+100 || series[busy].Offered != 100 {
		t.Errorf("%d series add up to %d, and the busy latecomer has %d", len(series), sum, series[busy].Offered)
	}
}

func TestIdleSeriesLeave(t *testing.T) {
	m := newMetrics()
	idle, busy := schema.Bucket{Service: "idle"}, schema.Bucket{Service: "busy"}
	m.count(idle, wire.Counts{Offered: 1})
	now := time.Now()
	for range seriesIdle/time.Minute + 2 {
		m.count(busy, wire.Counts{Offered: 1})
		m.snapshot(now)
		now = now.Add(time.Minute)
	}
	if series := m.snapshot(now); len(series) != 1 || series[busy].Offered != 17 {
		t.Errorf("series %v, want only the busy one, at 17", series)
	}
}
