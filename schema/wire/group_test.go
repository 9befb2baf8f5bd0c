package wire_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

func groupCount() *wire.GroupCount {
	return &wire.GroupCount{
		Rule: "each", Name: "/geocode", Tier: 1, Caller: "eats",
		Rate: 1500, LastSecond: 1200, Recent: 1000, Cost: 3, Passed: 800, Refused: true,
	}
}

func groupedReport() *wire.Report {
	m, c := report(), groupCount()
	c.InstantRate = 1600
	s := m.Services[0]
	s.Groups, s.Grouped, s.Asked, s.Buckets[0].WindowMs = []*wire.GroupCount{c}, true, true, 0
	return m
}

func groupedTotals() *wire.Totals {
	m, c := totals(), groupCount()
	c.FreshRate, c.FreshRecent, c.Age = 500, 400, 0.25
	m.Groups, m.Buckets[0].Grouped, m.Buckets[0].Variance = []*wire.GroupCount{c}, 0.75, 0
	return m
}

func TestMalformedGroupsAreRefused(t *testing.T) {
	nan := float32(math.NaN())
	for name, spoil := range map[string]func(*wire.GroupCount){
		"no rule":             func(c *wire.GroupCount) { c.Rule = "" },
		"a long rule":         func(c *wire.GroupCount) { c.Rule = strings.Repeat("x", 129) },
		"a long name":         func(c *wire.GroupCount) { c.Name = strings.Repeat("x", schema.MaxProcedureLen+1) },
		"a long caller":       func(c *wire.GroupCount) { c.Caller = strings.Repeat("x", schema.MaxCallerLen+1) },
		"too many passed":     func(c *wire.GroupCount) { c.Passed = wire.MaxGroupRate + 1 },
		"a NaN rate":          func(c *wire.GroupCount) { c.Rate = nan },
		"a negative second":   func(c *wire.GroupCount) { c.LastSecond = -1 },
		"a NaN count":         func(c *wire.GroupCount) { c.Recent = nan },
		"an infinite cost":    func(c *wire.GroupCount) { c.Cost = float32(math.Inf(1)) },
		"a NaN fresh rate":    func(c *wire.GroupCount) { c.FreshRate = nan },
		"a NaN fresh count":   func(c *wire.GroupCount) { c.FreshRecent = nan },
		"a negative age":      func(c *wire.GroupCount) { c.Age = -1 },
		"a huge instant rate": func(c *wire.GroupCount) { c.InstantRate = 2 * wire.MaxGroupRate },
	} {
		checkRefused(t, groupedReport, marshal, wire.DecodeReport, map[string]func(*wire.Report){name: func(m *wire.Report) { spoil(m.Services[0].Groups[0]) }})
		checkRefused(t, groupedTotals, marshal, wire.DecodeTotals, map[string]func(*wire.Totals){name: func(m *wire.Totals) { spoil(m.Groups[0]) }})
	}
}

func TestCountsAddUp(t *testing.T) {
	c := &wire.GroupCount{Rate: 10, LastSecond: 9, Recent: 8, FreshRate: 7, FreshRecent: 6, InstantRate: 5, Cost: 4, Age: 1, Passed: 3, Refused: true}
	c.Add(&wire.GroupCount{Rate: 30, LastSecond: 1, Recent: 1, FreshRate: 1, FreshRecent: 1, InstantRate: 1, Cost: 1, Passed: 1})
	want := &wire.GroupCount{Rate: 40, LastSecond: 10, Recent: 9, FreshRate: 8, FreshRecent: 7, InstantRate: 6, Cost: 4, Age: 0.25, Passed: 4, Refused: true}
	if !proto.Equal(c, want) {
		t.Errorf("got %v, want %v", c, want)
	}
}

func TestTheLargestCountFitsItsSizeAndStaysInRange(t *testing.T) {
	const most = wire.MaxGroupRate
	c := &wire.GroupCount{
		Rule: strings.Repeat("r", 128), Name: strings.Repeat("n", schema.MaxProcedureLen), Caller: strings.Repeat("c", schema.MaxCallerLen), Tier: math.MaxUint32,
		Rate: most, LastSecond: most, Recent: most, FreshRate: most, FreshRecent: most, InstantRate: most, Cost: most, Age: most, Passed: most, Refused: true,
	}
	c.Add(c)
	m := totals()
	empty := proto.Size(m)
	m.Groups = append(m.Groups, c)
	if _, err := wire.DecodeTotals(must(proto.Marshal(m))); err != nil || proto.Size(m)-empty > c.Size() {
		t.Errorf("it takes %d bytes, and claims %d: %v", proto.Size(m)-empty, c.Size(), err)
	}
}

func TestFitGroupsKeepsTheHeaviestAndFoldsLightCallers(t *testing.T) {
	var counts []*wire.GroupCount
	for i := 1; i <= 1000; i++ {
		name := fmt.Sprintf("%04d", i)
		counts = append(counts,
			&wire.GroupCount{Rule: "each", Name: name, LastSecond: float32(i)},
			&wire.GroupCount{Rule: "fair", Caller: name, LastSecond: float32(i), Passed: 1})
	}
	counts = append(counts, &wire.GroupCount{Rule: "quiet"})
	given, each := slices.Clone(counts), counts[0].Size()
	if got := wire.FitGroups(counts, len(counts)*each); !slices.Equal(got, given) {
		t.Errorf("%d counts that fit became %d", len(given), len(got))
	}

	var size, names int
	sums := map[string]*wire.GroupCount{"each": {}, "fair": {}}
	kept := wire.FitGroups(counts, 160*each)
	for _, c := range kept {
		size += c.Size()
		if sum := sums[c.Rule]; sum != nil {
			sum.Add(c)
		}
		if c.Rule == "each" {
			names++
		}
	}
	if size > 160*each || kept[0].Rule != "quiet" || !slices.Equal(counts, given) {
		t.Errorf("kept %d bytes of %d, starting with %v, or reordered its input", size, 160*each, kept[0])
	}
	if heaviest := float32(75 * (1000 + 926) / 2); names != 75 || sums["each"].LastSecond != heaviest {
		t.Errorf("kept %d budgets with %g, want the heaviest 75 with %g", names, sums["each"].LastSecond, heaviest)
	}
	if fair := sums["fair"]; fair.LastSecond != 500500 || fair.Passed != 1000 {
		t.Errorf("the fair rule is left with %v, want all of its traffic", fair)
	}
	if got := wire.FitGroups(counts, -1); len(got) != 0 {
		t.Errorf("with no room, kept %v", got)
	}
}
