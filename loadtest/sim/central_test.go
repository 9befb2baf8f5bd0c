package sim

import (
	"slices"
	"testing"
)

func TestTheCentralBucketAdmitsAnExactCount(t *testing.T) {
	for scenario, want := range map[string]uint64{
		"limit: 50\ntraffic: {batch: 200, every: 2s}":                   5 * 50,
		"limit: 50\ntraffic: {batch: 200, every: 500ms}":                50 + 19*25,
		"limit: 50\ntraffic: {batch: 45, every: 1200ms}":                9 * 45,
		"limit: 10\ntraffic: {rate: 500, arrivals: even, until: 200ms}": 10 + 1,
		"limit: 1\ntraffic: {rate: 1, arrivals: even}":                  10,
		"limit: 100\ntraffic: {batch: 5, every: 1s, cost: 30}":          (3 + 9*3) * 30,
		// The debt of each is paid after 4 s: they pass at 0, 4 and 8 s.
		"limit: 100\ntraffic: {batch: 1, every: 1s, cost: 400}":                   3 * 400,
		"limit: 50\ntraffic: {batch: 200, every: 2s}\nfaults: {do: kill, at: 1s}": 5 * 50,
	} {
		if r, _ := record(t, tenSeconds+scenario, Central, 1); r.Admitted != want {
			t.Errorf("%s\nadmitted %d, want %d", scenario, r.Admitted, want)
		}
	}
}

func TestTheCentralLawRunsRules(t *testing.T) {
	// Three batches of 100 at one instant, in this order.
	const traffic = `limit: 1
traffic:
  - {caller: a, procedure: /x, where: us/a, batch: 100, every: 1h}
  - {caller: b, procedure: /x, where: us/b, batch: 100, every: 1h}
  - {caller: b, procedure: /y, where: eu, batch: 100, every: 1h}
`
	for _, tt := range []struct {
		rules    string
		admitted []uint64
		shadow   uint64
	}{
		{"{name: r, limit: 150}", []uint64{100, 50, 0}, 0},
		{"{name: r, limit: 0, callers: b}", []uint64{100, 0, 0}, 0},
		{"{name: r, limit: 10, per: caller}", []uint64{10, 10, 0}, 0},
		{"{name: r, limit: 10, per: procedure}", []uint64{10, 0, 10}, 0},
		{"{name: r, limit: 10, scope: regional}", []uint64{10, 0, 10}, 0},
		{"{name: r, limit: 10, scope: zonal}", []uint64{10, 10, 10}, 0},
		{"{name: r, limit: 10, where: eu}", []uint64{100, 100, 10}, 0},
		{"{name: r, limit: 10, expires: 2025-01-01}", []uint64{100, 100, 100}, 0},
		{"{name: r, limit: 90, schedule: {start: 2026-01-01, step: 1h, limits: [20]}}", []uint64{20, 0, 0}, 0},
		{"{name: r, limit: 10, mode: shadow}", []uint64{100, 100, 100}, 290},
		{"{name: r, limit: 10, enforce_in: eu}", []uint64{100, 100, 0}, 190},
		// The narrow rule acts first, whatever the order in the file.
		{"{name: broad, limit: 50}, {name: narrow, limit: 10, callers: a}", []uint64{10, 40, 0}, 0},
		// The second batch uses up b's budget, though the broad rule refuses it all.
		{"{name: broad, limit: 100, scope: regional}, {name: narrow, limit: 120, callers: b}", []uint64{100, 0, 20}, 0},
	} {
		r, _ := record(t, tenSeconds+traffic+"rules: |\n  service: sim\n  rules: ["+tt.rules+"]\n", Central, 1)
		got := []uint64{r.Streams[0].Admitted, r.Streams[1].Admitted, r.Streams[2].Admitted}
		if !slices.Equal(got, tt.admitted) || r.ShadowDropped != tt.shadow {
			t.Errorf("%s: admitted %v and shadow-dropped %d, want %v and %d", tt.rules, got, r.ShadowDropped, tt.admitted, tt.shadow)
		}
	}
}
