package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/configurator/limits"
)

const (
	day = 24 * time.Hour
	// A shorter window would forget each week's busiest day.
	minWindow, maxWindow = 7 * day, 91 * day
	maxWait              = 28 * day
)

// A draft is a policy being read. The fleet's defaults are one too.
type draft struct {
	Policy
	zone *time.Location
	// Beside a misspelt kind or target, it is not known which keys belong.
	unsure bool
}

// read applies the keys that both defaults and policies have. One that is left
// out, or wrong, keeps its value.
func (d *draft) read(f yamlfile.Fields) {
	s := &d.Limits
	d.readGenerate(f.Get("generate"))
	readWord(f.Get("scope"), &d.Scope, schema.ScopeGlobal, schema.ScopeRegional, schema.ScopeZonal)
	readWord(f.Get("shed"), &d.Shed, schema.ShedEqual, schema.ShedFair)
	if kind := f.Get("kind"); !readWord(kind, &s.Kind, limits.Kinds()...) && kind.Present() {
		d.unsure = true
	}
	readDuration(f.Get("window"), &s.Window, minWindow, maxWindow)
	readDuration(f.Get("min_history"), &s.MinHistory, day, maxWindow)
	readShare(f.Get("headroom"), &s.Headroom, 0, 10)
	readShare(f.Get("max_fall"), &s.MaxFall, 0.01, 0.5)
	readShare(f.Get("min_change"), &s.MinChange, 0, 0.25)
	readLimit(f.Get("floor"), &s.Floor)
	readLimit(f.Get("ceiling"), &s.Ceiling)
	readZone(f.Get("time_zone"), &d.zone)
	d.readEvents(f.Get("events"))
	d.readRollout(f.Get("rollout"))

	if s.MinHistory > s.Window {
		refuse(f, "min_history", "window")("min_history is %s, and a window of %s can never hold that much", days(s.MinHistory), days(s.Window))
	}
	if s.Ceiling > 0 && s.Floor > s.Ceiling {
		refuse(f, "ceiling", "floor")("the floor, %g, is above the ceiling, %g", s.Floor, s.Ceiling)
	}
	if s.MinChange >= s.MaxFall {
		refuse(f, "min_change", "max_fall")("min_change, %s, must be less than max_fall, %s, or no limit would ever fall", percent(s.MinChange), percent(s.MaxFall))
	}
}

// refuse returns the way to report a conflict at the first of keys that is here.
// If none is, it lies in the defaults and was reported there.
func refuse(f yamlfile.Fields, keys ...string) func(format string, args ...any) {
	for _, key := range keys {
		if n := f.Get(key); n.Present() {
			return n.Problemf
		}
	}
	return func(string, ...any) {}
}

func (d *draft) readGenerate(n yamlfile.Node) {
	const none = "none"
	items, ok := n.List()
	if !ok {
		return
	}
	if len(items) == 0 {
		n.Problemf("the list is empty; write none for no rules, or leave the key out for the default")
	}
	d.Generate = nil
	for _, item := range items {
		word, ok := item.Choice("service", "caller", "procedure", "pair", none, "callers", "procedures", "pairs")
		switch target := Target(strings.TrimSuffix(word, "s")); {
		case !ok:
			d.Generate, d.unsure = append(d.Generate, target), true
		case word == none && len(items) > 1:
			item.Problemf("none cannot stand beside other values")
		case word != none && !slices.Contains(d.Generate, target):
			d.Generate = append(d.Generate, target)
		}
	}
}

func (d *draft) readRollout(n yamlfile.Node) {
	f, _ := n.Fields("soak", "approval", "regions", "region_gap", "watch")
	r := &d.Rollout
	readDuration(f.Get("soak"), &r.Soak, 0, maxWait)
	readDuration(f.Get("region_gap"), &r.RegionGap, 0, maxWait)
	readDuration(f.Get("watch"), &r.Watch, 0, maxWait)
	if word, ok := f.Get("approval").Choice("true", "false", "yes", "no"); ok {
		r.Approval = word == "true" || word == "yes"
	}
	if !f.Get("regions").Present() {
		return
	}
	r.Regions = nil
	for _, item := range readList(f.Get("regions")) {
		name, ok := item.Name()
		if !ok {
			continue
		}
		switch place, err := schema.ParsePlace(name); {
		case !item.Check(err):
		case strings.Contains(name, "/"):
			item.Problemf("%q is a zone; rules are promoted a region at a time, so write %s", name, schema.Zone(place).Region())
		case slices.Contains(r.Regions, string(place)):
			item.Problemf("%s is listed twice", place)
		default:
			r.Regions = append(r.Regions, string(place))
		}
	}
}

// fitKind refuses keys that the policy's kind would ignore, and drops the
// defaults that are meant for other kinds.
func (d *draft) fitKind(f yamlfile.Fields) {
	s := &d.Limits
	readLimit(f.Get("quota"), &s.Quota)
	if d.unsure {
		return
	}
	if !s.Schedules() {
		s.Events = nil
		for _, key := range []string{"events", "time_zone"} {
			refuse(f, key)("a %s policy has no schedule to put events in; use kind: forecast", s.Kind)
		}
	}
	if s.NeedsHistory() {
		refuse(f, "quota")("a %s policy finds its own limit; use kind: fixed, or write ceiling", s.Kind)
		return
	}
	for _, key := range []string{"window", "min_history", "headroom", "floor", "ceiling", "max_fall", "min_change"} {
		refuse(f, key)("the limit of a %s policy is its quota, so this would do nothing", s.Kind)
	}
	f.Need("quota")
	// No default of the fleet may change a contract, or whom it is with.
	s.Floor, s.Ceiling = limits.Defaults().Floor, 0
	if !f.Get("generate").Present() {
		d.Generate = []Target{d.named()}
	}
}

// named returns the target that has just the kinds of names that the policy lists.
func (d *draft) named() Target {
	switch callers, procedures := len(d.Callers) > 0, len(d.Procedures) > 0; {
	case callers && procedures:
		return Pair
	case callers:
		return Caller
	case procedures:
		return Procedure
	}
	return Service
}

func (d *draft) checkTargets(f yamlfile.Fields) {
	if d.unsure {
		return
	}
	if !slices.ContainsFunc(d.Generate, Target.NamesCaller) {
		refuse(f, "callers")("this chooses among rules for one caller, and the policy generates none; add caller or pair to generate")
	}
	if !slices.ContainsFunc(d.Generate, Target.NamesProcedure) {
		refuse(f, "procedures")("this chooses among rules for one procedure, and the policy generates none; add procedure or pair to generate")
	}
	if d.Shed == schema.ShedFair && !slices.Contains(d.Generate, Service) && !slices.Contains(d.Generate, Procedure) {
		d.Shed = schema.ShedEqual
		refuse(f, "shed")("fair divides a limit among callers, and each of these rules has one; add service or procedure to generate")
	}
}
