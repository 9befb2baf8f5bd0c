package live

import (
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const (
	// A service that has left a zone is shown as stale for this long.
	memory = time.Minute
	// Past this, new names are not shown.
	maxStreams = 100_000
)

// A state is the pure part of a View. The zero value is empty.
type state struct {
	services map[string]map[schema.Zone]*stream
	streams  int
	lags     pace.Lags
	swept    time.Duration
}

// A stream is one service in one zone.
type stream struct {
	totals wire.Replicas
	// ratios is the last message of the controller that is followed.
	ratios *schema.Ratios
	sender pace.Sender
	// totalled is when the last totals came, or Never.
	totalled time.Duration
	// asking is when they began to ask for ratios that have not come, or Never,
	// and asked is when they last did.
	asking, asked time.Duration
}

func (st *state) hearTotals(now time.Duration, t *wire.Totals) {
	if st.lags.Late(now, t.Stamp.Source, t.Stamp.UptimeMs) {
		return
	}
	s := st.stream(t.Service, schema.Zone(t.Zone))
	if s == nil || !s.totals.Add(now, t) {
		return
	}
	s.totalled = now
	if t.Clients > 0 && t.WantsRatios {
		if s.asking == Never || now-s.asked > pace.Hold {
			s.asking = now
		}
		s.asked = now
	}
}

func (st *state) hearRatios(now time.Duration, m *schema.Ratios) {
	if m.Source != "" && st.lags.Late(now, m.Source, m.UptimeMillis) {
		return
	}
	s := st.stream(m.Service, m.Zone)
	if s == nil {
		return
	}
	s.asking = Never
	if s.sender.Accept(now, m.Source, m.Seq) {
		s.ratios = m
	}
}

func (st *state) stream(service string, zone schema.Zone) *stream {
	s := st.services[service][zone]
	if s != nil || st.streams >= maxStreams {
		return s
	}
	if st.services == nil {
		st.services = map[string]map[schema.Zone]*stream{}
	}
	if st.services[service] == nil {
		st.services[service] = map[schema.Zone]*stream{}
	}
	s = &stream{totalled: Never, asking: Never}
	st.services[service][zone] = s
	st.streams++
	return s
}

// sweep forgets what has been silent, at most once an interval.
func (st *state) sweep(now time.Duration) {
	if now-st.swept < pace.Interval {
		return
	}
	st.swept, st.streams = now, 0
	st.lags.Sweep(now)
	maps.DeleteFunc(st.services, func(_ string, zones map[schema.Zone]*stream) bool {
		maps.DeleteFunc(zones, func(_ schema.Zone, s *stream) bool {
			s.choose(now)
			return now-max(s.totalled, s.sender.Heard) > memory
		})
		st.streams += len(zones)
		return len(zones) == 0
	})
}

func (s *stream) choose(now time.Duration) {
	s.totals.Choose(now)
	if s.totals.Clients() == 0 {
		s.asking = Never
	}
}

func (st *state) service(now time.Duration, name string) Service {
	service, zones := Service{Name: name}, st.services[name]
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		service.Zones = append(service.Zones, zones[zone].describe(now, zone))
	}
	return service
}

func (s *stream) describe(now time.Duration, name schema.Zone) Zone {
	s.choose(now)
	z := Zone{Name: name, Clients: s.totals.Clients(), TotalsAge: Never, RatiosAge: Never, Ratios: s.ratios}
	if s.totalled != Never {
		z.TotalsAge = now - s.totalled
	}
	// One request proves nothing: its answer may have overtaken it.
	if s.asking != Never && s.asked-s.asking > pace.Interval/2 && now-s.asked <= pace.Hold {
		z.Unanswered = now - s.asking
	}
	if z.Ratios != nil {
		z.RatiosAge = now - s.sender.Heard
	}

	sums := map[wire.Key]Bucket{}
	for r := range s.totals.Followed {
		z.Shards |= r.Totals.Shards
		for _, b := range r.Totals.Buckets {
			key := b.Key()
			sum := sums[key]
			sum.add(b)
			sums[key] = sum
		}
	}

	var ratios wire.RatioIndex
	if z.InForce() {
		ratios = wire.IndexRatios(z.Ratios.Ratios)
	}
	z.Buckets = make([]Bucket, 0, len(sums))
	for _, key := range slices.SortedFunc(maps.Keys(sums), wire.Key.Compare) {
		b := sums[key]
		b.Key, b.Ratio = key, ratios.Lookup(key)
		z.Buckets = append(z.Buckets, b)
		if !key.IsExtra() {
			z.Traffic = z.Plus(b.Traffic)
		}
	}
	return z
}

// add takes shares from the whole counts and applies them to the rate. The
// counts themselves jump when a report slips from one interval into the next.
func (b *Bucket) add(total *wire.BucketTotal) {
	share := func(n uint64) float64 { return float64(total.Rate) * float64(n) / float64(max(total.Offered, 1)) }
	b.Traffic = b.Plus(Traffic{float64(total.Rate), share(total.Dropped), share(total.ShadowDropped)})
	for _, counted := range total.Rules {
		i := slices.IndexFunc(b.Rules, func(r RuleDrops) bool { return r.Rule == counted.Rule })
		if i < 0 {
			i, b.Rules = len(b.Rules), append(b.Rules, RuleDrops{Rule: counted.Rule})
		}
		b.Rules[i].Dropped += share(counted.Dropped)
		b.Rules[i].ShadowDropped += share(counted.ShadowDropped)
	}
}
