package replay_test

import (
	"slices"
	"strings"
	"testing"
)

func TestQuotasAreTriedInFixedWindows(t *testing.T) {
	// Two whole minutes, in which eats sends 1,200 and rides 120.
	source := steady(-5, 120, count("eats", 10), count("rides", 1))
	for rules, want := range map[string][2]uint64{
		"{name: q, quota: 100/min, per: caller}":                                     {1000, 0},
		"{name: q, quota: 100/min}":                                                  {1120, 0},
		"{name: q, quota: 100/h, per: [caller, procedure]}":                          {1120, 0},
		"{name: q, quota: 100/min, per: caller, mode: shadow}":                       {0, 1000},
		"{name: q, quota: 10/min, except: {callers: eats}}":                          {100, 0},
		"{name: q, quota: 10/min, match: {caller: rides}}":                           {100, 0},
		"{name: q, quota: 0/s, expires: 2020-03-03T18:00:10Z}":                       {110, 0},
		"{name: q, quota: 50/min}, {name: block, callers: eats, limit: 0}":           {20, 0},
		"{name: q, quota: 300/h, callers: eats}, {name: r, quota: 2/s, per: caller}": {0, 0},
	} {
		report := run(t, source, parse(t, rules))
		if q := report.Rules[0]; [2]uint64{q.DroppedByRule, q.ShadowDroppedByRule} != want || len(report.Rules) == 1 && [2]uint64{report.Dropped, report.ShadowDropped} != want {
			t.Errorf("%s: got %+v of %+v, want %v", rules, q, report.Totals, want)
		}
	}
}

func TestAQuotaKeepsItsCountOverAGap(t *testing.T) {
	report := run(t, slices.Concat(steady(0, 10, count("eats", 10)), steady(600, 610, count("eats", 10))), parse(t, "{name: q, quota: 150/day}"))
	if report.Admitted != 150 || !strings.Contains(strings.Join(report.Notes, "\n"), "counted from zero") {
		t.Errorf("admitted %d, with the notes %q", report.Admitted, report.Notes)
	}
}

func TestAQuotaOnWhatIsNotRecordedIsNamedAndDropsNothing(t *testing.T) {
	report := run(t, steady(0, 10, count("eats", 10)), parse(t, "{name: q, quota: 1/day, per: address}"))
	if report.Admitted != 100 || len(report.Rules) != 0 || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], `"q" was not tried: the recording does not hold its key`) {
		t.Errorf("got %+v", report)
	}
}

func TestAQuotaForADescriptorIsNotTriedOnAllTraffic(t *testing.T) {
	report := run(t, steady(0, 10, count("eats", 10)), parse(t, "{name: q, quota: 1/day, descriptor: [caller]}"))
	if report.Admitted != 100 || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "[descriptor]") {
		t.Errorf("got %+v", report)
	}
}
