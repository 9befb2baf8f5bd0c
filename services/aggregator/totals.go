package aggregator

import (
	"time"

	"github.com/grl/grl/schema/wire"
)

// totals describes the stream, and notes that it has been told.
func (s *stream) totals(now time.Duration, regular bool) *wire.Totals {
	t := &wire.Totals{
		Zone: s.key.zone, Service: s.key.service,
		Clients: uint32(len(s.shares)),
		Early:   s.moved,
		// The aggregator needs the ratios too, for the patterns in them.
		WantsRatios: s.prompted || s.folder == nil,
	}
	if !regular && s.moved {
		s.early.Spend(now, earlyCost)
	}
	if s.prompted {
		s.prompts = now
	}
	s.moved, s.prompted, s.sent = false, false, now
	s.whole.told = s.whole.perSecond()
	for _, b := range s.buckets {
		b.told = b.best().perSecond()
	}

	buckets := s.folded()
	entries := make([]wire.BucketTotal, len(buckets))
	t.Buckets = make([]*wire.BucketTotal, len(buckets))
	for i, b := range buckets {
		e, best := &entries[i], b.best()
		e.Caller, e.Procedure = b.key.Caller, b.key.Procedure
		e.Rate = float32(min(best.perSecond(), wire.MaxRate))
		e.LastSecond = float32(min(best.lastSecond(now), wire.MaxRate))
		e.Variance = float32(max(0, best.variance)) / 1e3
		e.Offered, e.Dropped, e.ShadowDropped = b.arrived.Offered, b.arrived.Dropped, b.arrived.ShadowDropped
		t.Buckets[i] = e
	}
	return t
}

// folded returns at most wire.MaxBuckets buckets with the same sum.
func (s *stream) folded() []*bucket {
	if len(s.buckets) <= wire.MaxBuckets {
		return s.buckets
	}
	keys := make([]wire.Key, len(s.buckets))
	for i, b := range s.buckets {
		keys[i] = b.key
	}
	var out []*bucket
	byKey := make(map[wire.Key]*bucket, wire.MaxBuckets)
	for i, key := range s.folder.Fold(keys, func(i int) float64 { return s.buckets[i].best().perSecond() }) {
		into := byKey[key]
		if into == nil {
			into = &bucket{key: key}
			byKey[key] = into
			out = append(out, into)
		}
		into.add(*s.buckets[i].best())
		into.arrived = into.arrived.Plus(s.buckets[i].arrived)
	}
	return out
}
