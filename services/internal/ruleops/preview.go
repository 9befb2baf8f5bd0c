package ruleops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/controller"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/services/internal/output"
)

// A Preview is what a change would do to current traffic, by the controller's
// own allocation. It is in requests a second, summed over all zones.
type Preview struct {
	Effect
	// Buckets lists those with drops before or after, the largest change first.
	Buckets []BucketEffect `json:"buckets"`
	// Idle names the rules, after the change, that count none of the traffic.
	Idle []string `json:"idle_rules"`
	// QuotaDropped is what quotas drop now. It is in Offered, and in no other figure.
	QuotaDropped float64 `json:"quota_dropped,omitempty"`
	// Unpredicted names the quotas that the change adds, alters or removes.
	Unpredicted []string `json:"unpredicted_quotas,omitempty"`
}

// A BucketEffect is the effect on one caller and procedure.
type BucketEffect struct {
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	Effect
	// Rules names those that would drop it after the change, shadow or not.
	Rules []string `json:"rules"`
}

// An Effect compares the drops under two lists of rules.
type Effect struct {
	Offered float64 `json:"offered"`
	Before  Drops   `json:"before"`
	After   Drops   `json:"after"`
}

// Drops is what is dropped, and what more shadow rules would drop.
type Drops struct {
	Dropped       float64 `json:"dropped"`
	ShadowDropped float64 `json:"shadow_dropped"`
}

func (e *Effect) add(b *live.Bucket, before, after schema.Ratio) {
	e.Offered += b.Rate
	rate := b.OfLimits().Rate
	e.Before = Drops{e.Before.Dropped + rate*before.Drop, e.Before.ShadowDropped + rate*before.ShadowDrop}
	e.After = Drops{e.After.Dropped + rate*after.Drop, e.After.ShadowDropped + rate*after.ShadowDrop}
}

func (e Effect) moved() float64 {
	enforced, shadow := e.After.Dropped-e.Before.Dropped, e.After.ShadowDropped-e.Before.ShadowDropped
	return max(enforced, -enforced) + max(shadow, -shadow)
}

// compare returns what each of a service's two lists of rules would drop if its
// traffic stayed as it is.
func compare(now time.Time, traffic live.Service, before, after []schema.Rule) Preview {
	was, will := steadyRatios(now, traffic, before), steadyRatios(now, traffic, after)
	p := Preview{Buckets: []BucketEffect{}, Idle: []string{}}
	buckets := map[wire.Key]BucketEffect{}
	for _, z := range traffic.Zones {
		old, next := wire.IndexRatios(was[z.Name].Ratios), wire.IndexRatios(will[z.Name].Ratios)
		for _, b := range z.Buckets {
			from, to := old.Lookup(b.Key), next.Lookup(b.Key)
			sum := buckets[b.Key]
			sum.add(&b, from, to)
			enforced, shadow := live.RulesOf(to)
			sum.Rules = append(sum.Rules, enforced, shadow)
			buckets[b.Key] = sum
			if !b.IsExtra() {
				p.add(&b, from, to)
				p.QuotaDropped += b.Rate - b.OfLimits().Rate
			}
		}
	}
	for key, b := range buckets {
		if b.Before != (Drops{}) || b.After != (Drops{}) {
			slices.Sort(b.Rules)
			b.Rules = slices.DeleteFunc(slices.Compact(b.Rules), func(name string) bool { return name == "" })
			b.Caller, b.Procedure = key.MarkedCaller(), key.Procedure
			p.Buckets = append(p.Buckets, b)
		}
	}
	slices.SortFunc(p.Buckets, func(a, b BucketEffect) int {
		return cmp.Or(cmp.Compare(b.moved(), a.moved()), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure))
	})
	for i, budgets := range Budgets(now, after, traffic) {
		if len(budgets) == 0 {
			p.Idle = append(p.Idle, after[i].Name)
		}
	}
	return p
}

// Summary gives the preview's totals in a sentence, and says what they leave out.
func (p *Preview) Summary(service string) string {
	if p.Offered == 0 {
		return service + ": no traffic was heard, so there is nothing to drop now."
	}
	which, rest := "rules", ""
	if p.QuotaDropped > 0 {
		which, rest = "limits", fmt.Sprintf(" Quotas drop a further %s now.", output.RoughRate(p.QuotaDropped))
	}
	if len(p.Unpredicted) > 0 {
		which = "limits"
		rest += fmt.Sprintf(" The effect of the change to quota %s cannot be predicted, because it depends on what each key has used; mode: shadow tries a quota.",
			strings.Join(p.Unpredicted, ", "))
	}
	return fmt.Sprintf("%s: of %s offered now, the %s drop %s before this change and %s (%.0f%%) after it.%s", service,
		output.RoughRate(p.Offered), which, output.RoughRate(p.Before.Dropped), output.RoughRate(p.After.Dropped), 100*p.After.Dropped/p.Offered, rest)
}

// IdleWarning names the rules that miss all of the traffic, or is empty.
func (p *Preview) IdleWarning() string {
	if p.Offered == 0 || len(p.Idle) == 0 {
		return ""
	}
	return fmt.Sprintf("No current traffic matches %s; check the spelling of callers and procedures.", strings.Join(p.Idle, ", "))
}

// unenforced returns a warning if the stored rules call for drops, and there is no
// sign of any. Ratios with drops come each second, so one would have been heard.
func unenforced(traffic live.Service, due Drops) string {
	if due.Dropped < 1 || slices.ContainsFunc(traffic.Zones, func(z live.Zone) bool { return z.InForce() || z.Dropped > 0 }) {
		return ""
	}
	return fmt.Sprintf("WARNING: the rules of %s should drop %s, but no controller was heard and nothing is dropped. Run grl status.",
		traffic.Name, output.RoughRate(due.Dropped))
}

func steadyRatios(now time.Time, traffic live.Service, rules []schema.Rule) map[schema.Zone]schema.Ratios {
	var zones []*wire.Totals
	for _, z := range traffic.Zones {
		t := &wire.Totals{Zone: string(z.Name), Shards: z.Shards}
		for _, b := range z.Buckets {
			rate := float32(b.OfLimits().Rate)
			t.Buckets = append(t.Buckets, &wire.BucketTotal{Caller: b.MarkedCaller(), Procedure: b.Procedure, Rate: rate, LastSecond: rate})
		}
		zones = append(zones, t)
	}
	return controller.SteadyRatios(now, rules, zones)
}
