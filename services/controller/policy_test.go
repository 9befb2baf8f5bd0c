package controller

import (
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema"
)

// An outcome is a load, and what should become of it. A load of 0 is a bucket
// that the controller has never seen.
type outcome struct {
	load
	drop, shadowDrop float64
	rule             string
}

func in(zone schema.Zone, caller, procedure string, rate float64) outcome {
	return outcome{load: load{zone, caller, procedure, rate}}
}

func of(caller, procedure string, rate float64) outcome { return in("us/a", caller, procedure, rate) }

func (o outcome) drops(share float64, rule string) outcome {
	o.drop, o.rule = share, rule
	return o
}

func (o outcome) shadows(share float64, rule string) outcome {
	o.shadowDrop = share
	if o.rule == "" {
		o.rule = rule
	}
	return o
}

var policies = []struct {
	name  string
	rules []string
	want  []outcome
}{
	{"within the limit", []string{"name: r, limit: 1000"},
		[]outcome{of("a", "/x", 600), of("b", "/y", 400), of("new", "/x", 0)}},
	{"an exception is neither counted nor dropped", []string{`name: r, limit: 1000, except: [{callers: [big, "mon*"]}, {procedures: [/healthz]}]`},
		[]outcome{
			of("a", "/x", 2000).drops(0.5, "r"), of("big", "/x", 9000), of("a", "/healthz", 9000),
			of("new", "/x", 0).drops(0.5, "r"), of("monitor", "/y", 0), of("new", "/healthz", 0),
		}},
	{"a default with an override", []string{"name: each, limit: 100, per: caller, except: {callers: big}", "name: big, callers: big, limit: 300"},
		[]outcome{of("a", "/x", 200).drops(0.5, "each"), of("big", "/x", 400).drops(0.25, "big"), of("big", "/y", 0).drops(0.25, "big")}},
	{"a block spares only the pair that it excepts", []string{`name: r, limit: 0, except: {callers: a, procedures: "/files/*"}`},
		[]outcome{of("a", "/x", 10).drops(1, "r"), of("a", "/files/1", 0), of("a", "/files", 0), of("b", "/files/1", 0).drops(1, "r")}},
	{"a quota gives no ratio", []string{"name: q, quota: 1/day"}, []outcome{of("a", "/x", 2000), of("new", "/x", 0)}},
	{"one budget is shed equally", []string{"name: r, limit: 1000"},
		[]outcome{of("a", "/x", 3000).drops(0.75, "r"), of("b", "/y", 1000).drops(0.75, "r"), of("new", "/z", 0).drops(0.75, "r")}},
	{"a capped caller cannot use up the service's budget", []string{"name: all, limit: 1000", "name: a, callers: [a], limit: 100"},
		[]outcome{of("a", "/x", 5000).drops(0.98, "a"), of("b", "/x", 500)}},
	{"both rules hold, and the one that drops more is named", []string{"name: all, limit: 1000", "name: a, callers: [a], limit: 1000"},
		[]outcome{of("a", "/x", 5000).drops(0.9, "a"), of("b", "/x", 1000).drops(0.5, "all")}},
	{"a prefix is one budget", []string{`name: r, procedures: ["/files/*"], limit: 1000`},
		[]outcome{of("a", "/files/1", 1000).drops(0.5, "r"), of("a", "/files", 1000).drops(0.5, "r"), of("a", "/filesystem", 9000), of("b", "/files/3", 0).drops(0.5, "r")}},

	{"global", []string{"name: r, limit: 1000"},
		[]outcome{in("us/a", "a", "/x", 2000).drops(0.75, "r"), in("us/b", "a", "/x", 1200).drops(0.75, "r"), in("eu/a", "a", "/x", 800).drops(0.75, "r")}},
	{"regional", []string{"name: r, limit: 1000, scope: regional"},
		[]outcome{in("us/a", "a", "/x", 3200).drops(0.75, "r"), in("us/b", "a", "/x", 800).drops(0.75, "r"), in("eu/a", "a", "/x", 800)}},
	{"zonal", []string{"name: r, limit: 1000, scope: zonal"},
		[]outcome{in("us/a", "a", "/x", 2000).drops(0.5, "r"), in("us/b", "a", "/x", 800), in("us/b", "new", "/x", 0)}},
	{"where restricts counting and dropping", []string{"name: r, limit: 1000, where: [us, eu/a]"},
		[]outcome{in("us/a", "a", "/x", 1000).drops(0.5, "r"), in("eu/a", "a", "/x", 1000).drops(0.5, "r"), in("eu/b", "a", "/x", 9000)}},
	{"enforce_in is shadow elsewhere", []string{"name: r, limit: 1000, enforce_in: [eu]"},
		[]outcome{in("us/a", "a", "/x", 1000).shadows(0.5, "r"), in("eu/a", "a", "/x", 1000).drops(0.5, "r")}},

	{"per caller", []string{"name: r, limit: 1000, per: caller"},
		[]outcome{of("a", "/x", 1500).drops(0.5, "r"), of("a", "/y", 500).drops(0.5, "r"), of("a", "/new", 0).drops(0.5, "r"), of("b", "/x", 900), of("new", "/x", 0)}},
	{"per procedure", []string{"name: r, limit: 1000, per: procedure"},
		[]outcome{of("a", "/x", 1500).drops(0.5, "r"), of("b", "/x", 500).drops(0.5, "r"), of("new", "/x", 0).drops(0.5, "r"), of("a", "/y", 900)}},
	{"an overflow bucket is not one caller", []string{`name: r, callers: ["job-*"], limit: 1000, per: caller`},
		[]outcome{of("job-*", "/x", 9000), of("job-1", "*", 2000).drops(0.5, "r"), of("job-1", "/any", 0).drops(0.5, "r"), of("job-2", "/x", 0)}},
	{"an overflow bucket counts towards a shared budget", []string{`name: r, callers: ["job-*"], limit: 1000`},
		[]outcome{of("job-*", "*", 1500).drops(0.5, "r"), of("job-1", "/x", 500).drops(0.5, "r"), of("*", "*", 9000)}},

	{"limit 0 with no traffic", []string{"name: r, callers: [a], limit: 0"},
		[]outcome{of("a", "/x", 0).drops(1, "r"), of("b", "/x", 0)}},
	{"limit 0 per caller blocks overflow too", []string{"name: r, per: caller, scope: zonal, where: [us], limit: 0"},
		[]outcome{of("*", "*", 5).drops(1, "r"), of("new", "/x", 0).drops(1, "r"), in("eu/a", "new", "/x", 0)}},
	{"limit 0 in shadow", []string{"name: r, limit: 0, mode: shadow"}, []outcome{of("a", "/x", 0).shadows(1, "r")}},
	{"an expired rule", []string{"name: r, limit: 0, expires: 2029-01-01T00:00:00Z"}, []outcome{of("a", "/x", 100)}},

	{"shadow beside an enforced rule", []string{"name: trial, limit: 100, mode: shadow", "name: r, limit: 1000"},
		[]outcome{of("a", "/x", 5000).drops(0.8, "r").shadows(0.18, "trial")}},
	{"a looser shadow rule adds nothing", []string{"name: trial, callers: [a], limit: 2000, mode: shadow", "name: r, limit: 1000"},
		[]outcome{of("a", "/x", 5000).drops(0.8, "r")}},
	{"shadow rules add up, and the one that would drop most is named", []string{"name: loose, limit: 500, mode: shadow", "name: strict, limit: 100, mode: shadow"},
		[]outcome{of("a", "/x", 1000).shadows(0.9, "strict")}},
	{"a shadow rule judges what was served, and changes nothing for others", []string{
		"name: trial, callers: [a], limit: 0, mode: shadow", "name: pair, callers: [a, b], limit: 10000", "name: y, procedures: [/y], limit: 10000"},
		[]outcome{of("a", "/x", 30000).drops(0.75, "pair").shadows(0.25, "trial"), of("b", "/y", 10000).drops(0.75, "pair"), of("c", "/y", 6000)}},

	{"fair", []string{"name: r, limit: 500, shed: fair"},
		[]outcome{of("a", "/x", 2500).drops(0.88, "r"), of("a", "/new", 0).drops(0.88, "r"), of("b", "/x", 150), of("c", "/x", 50), of("new", "/x", 0)}},
	{"fair gives overflow one caller's share", []string{"name: r, limit: 1000, shed: fair"},
		[]outcome{of("*", "*", 8000).drops(0.9, "r"), of("new", "/x", 0).drops(0.9, "r"), of("a", "/x", 200), of("a", "/new", 0)}},
	{"priority", []string{"name: r, limit: 1000, priority: [{callers: [vip]}, {procedures: [/eta]}]"},
		[]outcome{of("vip", "/x", 600), of("vip", "/new", 0), of("a", "/eta", 800).drops(0.5, "r"), of("a", "/x", 50).drops(1, "r"), of("new", "/x", 0).drops(1, "r")}},
	{"fair within a tier", []string{`name: r, limit: 1000, shed: fair, priority: [{callers: ["vip*"]}]`},
		[]outcome{of("vip1", "/x", 1600).drops(0.5, "r"), of("vip2", "/x", 200), of("a", "/x", 50).drops(1, "r")}},
}

func TestPolicies(t *testing.T) {
	for input, settle := range inputs {
		for _, c := range policies {
			t.Run(input+"/"+c.name, func(t *testing.T) {
				var loads []load
				for _, o := range c.want {
					loads = append(loads, o.load)
				}
				r := settle(t, parse(t, c.rules...), loads...)
				for _, o := range c.want {
					got := r.ratio(o.load)
					if !near(got.Drop, o.drop) || !near(got.ShadowDrop, o.shadowDrop) || got.Rule != o.rule {
						t.Errorf("got %+v, want %+v", got, o)
					}
					if o.rate > 0 && o.rule != "" && got.Pattern {
						t.Errorf("%v is tracked, yet falls to the pattern %+v", o.load, got)
					}
				}
			})
		}
	}
}

func TestARuleEndsWhenItExpires(t *testing.T) {
	a := load{"us/a", "a", "/x", 2000}
	for rule, drop := range map[string]float64{"limit: 0": 1, "limit: 1000": 0.5} {
		r := settle(t, parse(t, "name: r, expires: 2030-01-01T00:00:20Z, "+rule), a)
		r.run(20*time.Second - r.now - time.Millisecond)
		r.expectDrop(a, drop)
		r.run(time.Second)
		r.expectDrop(a, 0)
	}
}

func TestAChangedRuleAppliesWithoutWaitingForTotals(t *testing.T) {
	a := load{"us/a", "a", "/x", 4000}
	r := settle(t, nil, a)
	for _, step := range []struct {
		rule string
		drop float64
	}{
		{"limit: 1000, mode: shadow", 0}, {"limit: 1000", 0.75}, {"limit: 2000", 0.5}, {"limit: 0", 1},
		{"limit: 1000, per: caller", 0.75}, {"limit: 1000, callers: [b]", 0}, {"limit: 3000", 0.25},
	} {
		r.setRules(parse(t, "name: r, "+step.rule))
		r.wait(0)
		r.expectDrop(a, step.drop)
		r.run(time.Second)
	}
	r.setRules(nil)
	r.wait(0)
	r.expectDrop(a, 0)
}

func TestMessagesListThePatternsToFoldBy(t *testing.T) {
	rules := parse(t, `name: r, callers: ["job-*", a], limit: 10`, "name: s, limit: 10, priority: [{callers: [a], procedures: [/eta]}]")
	m := settle(t, rules, load{zone: "us/a"}).latest("us/a")
	if !slices.Equal(m.Callers, schema.Patterns{"job-*", "a"}) || !slices.Equal(m.Procedures, schema.Patterns{"/eta"}) || m.EarlyGapMillis == 0 {
		t.Errorf("got %+v", m)
	}
	if m := settle(t, nil, load{zone: "us/a"}).latest("us/a"); m.EarlyGapMillis != 0 {
		t.Errorf("a service with no rules asks for early reports: %+v", m)
	}
}
