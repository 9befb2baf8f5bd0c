package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
)

// A shape's rate is taken as constant for this long.
const rateStep = time.Millisecond

// traffic makes the requests. Arrivals come from a generator of their own, so
// every law meets exactly the same ones.
type traffic struct {
	streams []*source
	// lanes holds, for each client, the requests still to come from each stream.
	lanes [][]*lane
	// delay shifts the shapes; see Scenario.Unaligned.
	delay time.Duration
}

type source struct {
	Stream
	index  int
	bucket schema.Bucket
	rng    *rand.Rand
	lanes  []*lane
	// gap is how many expected requests remain until the next one.
	gap float64
}

type lane struct {
	source   *source
	arrivals []time.Duration
	next     int
	retries  []request
}

type request struct {
	at      time.Duration
	attempt int // 0 unless it is a retry
}

func newTraffic(s *Scenario, seed uint64) *traffic {
	zones := s.Layout.ClientZones()
	t := &traffic{lanes: make([][]*lane, len(zones))}
	if s.Unaligned {
		t.delay = time.Duration(rand.New(rand.NewPCG(seed, 2)).Int64N(int64(time.Second/rateStep))) * rateStep
	}
	for i, stream := range s.Traffic {
		src := &source{
			Stream: stream, index: i, rng: rand.New(rand.NewPCG(seed, uint64(100+i))),
			bucket: schema.Bucket{Service: service, Caller: stream.Caller, Procedure: stream.Procedure},
		}
		src.gap = src.rng.ExpFloat64()
		for client, zone := range zones {
			if stream.Where.Contains(zone) {
				l := &lane{source: src}
				src.lanes, t.lanes[client] = append(src.lanes, l), append(t.lanes[client], l)
			}
		}
		t.streams = append(t.streams, src)
	}
	return t
}

// generate queues one second's arrivals. The second before must have been served.
func (t *traffic) generate(second int) {
	start := time.Duration(second) * time.Second
	for _, src := range t.streams {
		for _, l := range src.lanes {
			l.arrivals, l.next = l.arrivals[:0], 0
		}
		if src.Counts == nil {
			src.follow(start, t.delay)
		} else if second < len(src.Counts) {
			src.scatter(start, src.Counts[second])
		}
	}
}

func (s *source) follow(start, delay time.Duration) {
	for at := start; at < start+time.Second; at += rateStep {
		expected := s.rate(max(0, at-delay)) * rateStep.Seconds()
		for ; s.gap < expected; s.gap += s.rng.ExpFloat64() {
			s.arrive(at + time.Duration(s.gap/expected*float64(rateStep)))
		}
		s.gap -= expected
	}
}

func (s *source) scatter(start time.Duration, count uint64) {
	for range count {
		s.arrive(start + time.Duration(s.rng.Int64N(int64(time.Second))))
	}
	for _, l := range s.lanes {
		slices.Sort(l.arrivals)
	}
}

func (s *source) arrive(at time.Duration) {
	i := s.rng.IntN(len(s.lanes))
	if s.InTurn > 0 {
		i = int(at/s.InTurn) % len(s.lanes)
	}
	s.lanes[i].arrivals = append(s.lanes[i].arrivals, at)
}

// serve puts to decide, in order, a client's requests that arrive before now.
func serve(lanes []*lane, now time.Duration, decide func(*source, request) core.Outcome) {
	for {
		var first *lane
		next := request{at: now}
		for _, l := range lanes {
			if l.next < len(l.arrivals) && l.arrivals[l.next] < next.at {
				first, next = l, request{at: l.arrivals[l.next]}
			}
			if len(l.retries) > 0 && l.retries[0].at < next.at {
				first, next = l, l.retries[0]
			}
		}
		switch {
		case first == nil:
			return
		case next.attempt > 0:
			first.retries = first.retries[1:]
		default:
			first.next++
		}
		if src := first.source; decide(src, next) == core.Dropped && next.attempt < src.Retries {
			first.retries = append(first.retries, request{next.at + src.Backoff, next.attempt + 1})
		}
	}
}
