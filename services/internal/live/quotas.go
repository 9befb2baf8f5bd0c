package live

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

// QuotaDrops is the part of a bucket's drops that is put down to quotas.
type QuotaDrops struct {
	// Rate is in requests a second.
	Rate float64
	// Rules are the quotas that may be the cause. Counts do not say which it is.
	Rules []string
}

// WithQuotas returns a copy whose buckets say what the quotas among rules drop.
// Clients count those drops with the limits', but no ratio calls for them.
func (s Service) WithQuotas(rules []schema.Rule, now time.Time) Service {
	quotas := slices.DeleteFunc(slices.Clone(rules), func(r schema.Rule) bool { return r.Quota == nil || r.Expired(now) })
	if len(quotas) == 0 {
		return s
	}
	s.Zones = slices.Clone(s.Zones)
	for i := range s.Zones {
		z := &s.Zones[i]
		z.Buckets = slices.Clone(z.Buckets)
		for j := range z.Buckets {
			if b := &z.Buckets[j]; b.Dropped+b.ShadowDropped > 0 {
				b.findQuotas(quotas, z.Name)
			}
		}
	}
	return s
}

func (b *Bucket) findQuotas(quotas []schema.Rule, zone schema.Zone) {
	var enforced, shadow []string
	for i := range quotas {
		switch q := &quotas[i]; {
		case !q.Where.Contains(zone) || !match.MayCount(q, b.Key):
		case match.Enforced(q, zone):
			enforced = append(enforced, q.Name)
		default:
			shadow = append(shadow, q.Name)
		}
	}
	b.Quota = beyondRatio(b.Rate, b.Dropped, b.Ratio.Drop, enforced)
	b.ShadowQuota = beyondRatio(b.Rate-b.Quota.Rate, b.ShadowDropped, b.Ratio.ShadowDrop, shadow)
}

// beyondRatio finds the drops that a ratio does not explain. The ratio acts on what
// is left, since a key that is known to be used up is refused before any limit.
func beyondRatio(offered, dropped, ratio float64, quotas []string) QuotaDrops {
	noise := 2 * math.Sqrt(offered*ratio)
	if excess := dropped - ratio*offered; len(quotas) > 0 && ratio < 1 && excess > noise {
		return QuotaDrops{min(dropped, excess/(1-ratio)), quotas}
	}
	return QuotaDrops{}
}

// OfLimits returns the bucket's traffic without what quotas drop.
func (b *Bucket) OfLimits() Traffic {
	return Traffic{b.Rate - b.Quota.Rate, b.Dropped - b.Quota.Rate, b.ShadowDropped - b.ShadowQuota.Rate}
}
