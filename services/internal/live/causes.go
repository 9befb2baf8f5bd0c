package live

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema"
)

// RuleDrops is what clients counted one rule as dropping from a bucket, in requests a second.
type RuleDrops struct {
	Rule                   string
	Dropped, ShadowDropped float64
	// Quota is set by Service.MarkQuotas.
	Quota bool
}

// A Cause is a rule that drops some of a bucket, or in shadow would.
type Cause struct {
	Rule   string `json:"rule"`
	Quota  bool   `json:"quota,omitempty"`
	Shadow bool   `json:"shadow,omitempty"`
	// Ratio is the share that the rule dropped or, if it is the only limit that
	// drops, the share that clients are told to.
	Ratio   float64 `json:"ratio"`
	Dropped float64 `json:"dropped"`
}

// RulesOf names the enforced rule of a ratio, and its shadow rule. Each is empty if there is none.
func RulesOf(r schema.Ratio) (enforced, shadow string) {
	if r.Drop > 0 {
		enforced = r.Rule
	}
	if r.ShadowDrop > 0 {
		shadow = cmp.Or(r.ShadowRule, r.Rule)
	}
	return enforced, shadow
}

// Causes lists the rules that drop the bucket, and then those that would.
func (b *Bucket) Causes() []Cause {
	enforced, shadow := RulesOf(b.Ratio)
	return append(
		b.causes(Cause{Rule: enforced, Ratio: b.Ratio.Drop, Dropped: b.Dropped}),
		b.causes(Cause{Rule: shadow, Shadow: true, Ratio: b.Ratio.ShadowDrop, Dropped: b.ShadowDropped})...)
}

// causes shares out the drops that told has. The ratio's rule stands in where none
// was counted: by a client of the first release, or in a surge's first second.
func (b *Bucket) causes(told Cause) []Cause {
	var quotas, limits []Cause
	for _, r := range b.Rules {
		c := Cause{Rule: r.Rule, Quota: r.Quota, Shadow: told.Shadow, Dropped: r.Dropped}
		if told.Shadow {
			c.Dropped = r.ShadowDropped
		}
		told.Dropped -= c.Dropped
		switch {
		case c.Dropped == 0:
		case c.Quota:
			c.Ratio = c.Dropped / b.Rate
			quotas = append(quotas, c)
		default:
			limits = append(limits, c)
		}
	}
	const rounding = 1e-6
	if i := slices.IndexFunc(limits, func(c Cause) bool { return c.Rule == told.Rule }); i >= 0 && told.Dropped > rounding {
		limits[i].Dropped += told.Dropped
	} else if told.Rule != "" && (len(limits) == 0 || told.Dropped > rounding) {
		told.Dropped = max(0, told.Dropped)
		limits = append(limits, told)
	}
	if len(limits) == 1 && limits[0].Rule == told.Rule {
		limits[0].Ratio = told.Ratio
	} else {
		for i := range limits {
			limits[i].Ratio = limits[i].Dropped / max(b.OfLimits().Rate, limits[i].Dropped)
		}
	}
	return append(limits, quotas...)
}

// MarkQuotas returns a copy whose buckets say which of their rules are quotas.
func (s Service) MarkQuotas(rules []schema.Rule) Service {
	quotas := map[string]bool{}
	for i := range rules {
		if rules[i].Quota != nil {
			quotas[rules[i].Name] = true
		}
	}
	if len(quotas) == 0 {
		return s
	}
	s.Zones = slices.Clone(s.Zones)
	for i := range s.Zones {
		z := &s.Zones[i]
		z.Buckets = slices.Clone(z.Buckets)
		for j := range z.Buckets {
			b := &z.Buckets[j]
			b.Rules = slices.Clone(b.Rules)
			for k := range b.Rules {
				b.Rules[k].Quota = quotas[b.Rules[k].Rule]
			}
		}
	}
	return s
}

// OfLimits returns the bucket's traffic without what quotas drop, since a key that
// is known to be used up is refused before any limit.
func (b *Bucket) OfLimits() Traffic {
	t := b.Traffic
	for _, r := range b.Rules {
		if r.Quota {
			t = Traffic{max(0, t.Rate-r.Dropped), max(0, t.Dropped-r.Dropped), max(0, t.ShadowDropped-r.ShadowDropped)}
		}
	}
	return t
}

// Under returns the bucket's traffic, with only the drops of one rule.
func (b *Bucket) Under(rule string) Traffic {
	for _, r := range b.Rules {
		if r.Rule == rule {
			return Traffic{b.Rate, r.Dropped, r.ShadowDropped}
		}
	}
	return Traffic{Rate: b.Rate}
}
