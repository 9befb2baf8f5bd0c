// Package preview works out what a change of rules would do to current
// traffic, by the controller's own allocation.
package preview

import (
	"cmp"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/services/controller"
	"github.com/grl/grl/services/internal/live"
)

// An Impact is in requests a second, summed over all zones.
type Impact struct {
	Effect
	// Buckets lists those with drops before or after, the largest change first.
	Buckets []Bucket `json:"buckets"`
	// Idle names the rules, after the change, that count none of the traffic.
	Idle []string `json:"idle_rules"`
}

// A Bucket is the effect on one caller and procedure.
type Bucket struct {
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

func (e *Effect) add(rate float64, before, after schema.Ratio) {
	e.Offered += rate
	e.Before = Drops{e.Before.Dropped + rate*before.Drop, e.Before.ShadowDropped + rate*before.ShadowDrop}
	e.After = Drops{e.After.Dropped + rate*after.Drop, e.After.ShadowDropped + rate*after.ShadowDrop}
}

func (e Effect) moved() float64 {
	enforced, shadow := e.After.Dropped-e.Before.Dropped, e.After.ShadowDropped-e.Before.ShadowDropped
	return max(enforced, -enforced) + max(shadow, -shadow)
}

// Compare returns what each of a service's two lists of rules would drop if its
// traffic stayed as it is.
func Compare(now time.Time, traffic live.Service, before, after []schema.Rule) Impact {
	was, will := settle(now, traffic, before), settle(now, traffic, after)
	impact := Impact{Buckets: []Bucket{}, Idle: []string{}}
	buckets := map[wire.Key]Bucket{}
	for _, z := range traffic.Zones {
		for _, b := range z.Buckets {
			key := wire.Key{Caller: b.Caller, Procedure: b.Procedure}
			from, to := lookup(was[z.Name], key), lookup(will[z.Name], key)
			sum := buckets[key]
			sum.add(b.Rate, from, to)
			sum.Rules = append(sum.Rules, to.Rule, to.ShadowRule)
			buckets[key] = sum
			if !wire.IsExtra(b.Caller) {
				impact.add(b.Rate, from, to)
			}
		}
	}
	for key, b := range buckets {
		if b.Before != (Drops{}) || b.After != (Drops{}) {
			slices.Sort(b.Rules)
			b.Rules = slices.DeleteFunc(slices.Compact(b.Rules), func(name string) bool { return name == "" })
			b.Caller, b.Procedure = key.Caller, key.Procedure
			impact.Buckets = append(impact.Buckets, b)
		}
	}
	slices.SortFunc(impact.Buckets, func(a, b Bucket) int {
		return cmp.Or(cmp.Compare(b.moved(), a.moved()), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Procedure, b.Procedure))
	})
	for _, r := range after {
		if !slices.ContainsFunc(traffic.Zones, func(z live.Zone) bool { return Counted(&r, z, "", "") > 0 }) {
			impact.Idle = append(impact.Idle, r.Name)
		}
	}
	return impact
}

// Counted returns the offered rate that a rule matches in one zone. Of a rule
// with a budget for each caller or procedure, a name that is given picks one.
func Counted(r *schema.Rule, z live.Zone, caller, procedure string) (rate float64) {
	if !r.Where.Contains(z.Name) {
		return 0
	}
	for _, b := range z.Buckets {
		key, counted := wire.Key{Caller: b.Caller, Procedure: b.Procedure}.Under(r)
		other := r.Per == schema.PerCaller && caller != "" && caller != key.Caller ||
			r.Per == schema.PerProcedure && procedure != "" && procedure != key.Procedure
		if counted && !other {
			rate += b.Rate
		}
	}
	return rate
}

func settle(now time.Time, traffic live.Service, rules []schema.Rule) map[schema.Zone]schema.Ratios {
	var zones []*wire.Totals
	for _, z := range traffic.Zones {
		t := &wire.Totals{Zone: string(z.Name), Shards: z.Shards}
		for _, b := range z.Buckets {
			rate := float32(b.Rate)
			t.Buckets = append(t.Buckets, &wire.BucketTotal{Caller: b.Caller, Procedure: b.Procedure, Rate: rate, LastSecond: rate})
		}
		zones = append(zones, t)
	}
	return controller.SteadyRatios(now, rules, zones)
}

func lookup(m schema.Ratios, key wire.Key) schema.Ratio {
	if r := m.Lookup(key.Caller, key.Procedure); !r.Pattern || !wire.IsExtra(key.Caller) {
		return r
	}
	return schema.Ratio{}
}
