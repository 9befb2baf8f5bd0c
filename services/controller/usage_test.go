package controller

import (
	"fmt"
	"slices"
	"testing"

	"github.com/grl/grl/schema"
)

func TestUsageIsThatOfARulesFullestBudget(t *testing.T) {
	r := settle(t, parse(t,
		"name: each, per: caller, limit: 1000",
		"name: trial, limit: 600, mode: shadow",
		"name: roomy, limit: 10000",
		"name: blocks, callers: [c], limit: 0",
		"name: expired, limit: 1, expires: 2029-01-01T00:00:00Z"),
		load{"us/a", "a", "/x", 900}, load{"us/a", "b", "/x", 300}, load{"us/a", "c", "/x", 50})
	got, want := fullest(r.core.usages()), []usage{{"maps", "trial", schema.ModeShadow, 2}, {"maps", "each", schema.ModeEnforce, 0.9}}
	if !slices.EqualFunc(got, want, func(a, b usage) bool {
		return a.service == b.service && a.rule == b.rule && a.mode == b.mode && near(a.used, b.used)
	}) {
		t.Errorf("got %v, want %v", got, want)
	}

	r.offer(load{zone: "us/a"})
	r.run(settled)
	if got := r.core.usages(); got != nil {
		t.Errorf("with no traffic, got %v", got)
	}
}

func TestOnlyTheFullestRulesGetSeries(t *testing.T) {
	var all []usage
	for i := range 3 * maxUsageSeries {
		all = append(all, usage{rule: fmt.Sprint(i), used: float64(i)})
	}
	if got := fullest(all); len(got) != maxUsageSeries || got[len(got)-1].used != 2*maxUsageSeries {
		t.Errorf("got %v", got)
	}
}
