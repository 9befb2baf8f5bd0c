package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
)

// A shape's rate is taken as constant for this long.
const rateStep = time.Millisecond

// A source makes one stream's requests. It has a generator of its own, so every
// law meets the same ones, apart from those that follow from an answer.
type source struct {
	Stream
	index               int
	rng                 *rand.Rand
	route               *route
	callers, procedures []string
	bucket              schema.Bucket
	// delay has been added to From and Until, and is still to be added to Shape.
	delay time.Duration

	// gap is how many expected requests remain until the next one.
	gap       float64
	nextBatch time.Duration

	// Each queue has one fixed delay, which keeps it in order with no sorting.
	arrivals  queue
	waiting   queue // after a refusal, or for a short-lived client's first request
	following queue // a worker's or a short-lived client's next request
	next      *queue
	nextAt    time.Duration
}

func newSource(stream Stream, index int, seed uint64, delay time.Duration, clients []*client) *source {
	s := &source{
		Stream: stream, index: index, rng: rand.New(rand.NewPCG(seed, uint64(100+index))),
		callers: numbered(stream.Caller, stream.Callers), procedures: numbered(stream.Procedure, stream.Procedures),
		bucket: schema.Bucket{Service: service, Caller: stream.Caller, Procedure: stream.Procedure},
		delay:  delay, nextBatch: stream.From + delay,
	}
	s.route = newRoute(&s.Stream, s.rng, clients)
	if s.From > 0 {
		s.From += delay
	}
	s.Until = never
	if stream.Until > 0 {
		s.Until = stream.Until + delay
	}
	// Growing the queue in steps would take a tenth of a surge's time.
	s.arrivals.requests = make([]request, 0, int(1.02*s.peakArrivals()))
	s.gap = s.drawGap()
	if s.Arrivals == EvenArrivals {
		s.gap /= 2 // so that rounding moves no request across the edge of a second
	}
	// Workers that started together would stay in step, as a batch.
	s.scatter(s.From, s.Latency, uint64(s.Workers))
	return s
}

func numbered(name string, count int) []string {
	if count == 0 {
		return []string{name}
	}
	names := make([]string, count)
	for i := range names {
		names[i] = name + strconv.Itoa(i+1)
	}
	return names
}

// generate queues the arrivals of the second that begins at start.
func (s *source) generate(start time.Duration) {
	s.arrivals.compact()
	s.waiting.compact()
	s.following.compact()
	switch second := int(start / time.Second); {
	case s.Batch > 0:
		for ; s.nextBatch < start+time.Second; s.nextBatch += s.Every {
			for range s.Batch {
				s.send(&s.arrivals, s.nextBatch)
			}
		}
	case s.Shape != nil:
		s.followShape(start)
	case second < len(s.Counts):
		s.scatter(start, time.Second, s.Counts[second])
	}
}

func (s *source) followShape(start time.Duration) {
	for at := start; at < start+time.Second; at += rateStep {
		expected := s.rate(max(0, at-s.delay)) * rateStep.Seconds()
		for ; s.gap < expected; s.gap += s.drawGap() {
			s.send(&s.arrivals, at+time.Duration(s.gap/expected*float64(rateStep)))
		}
		s.gap -= expected
	}
}

func (s *source) drawGap() float64 {
	if s.Arrivals == EvenArrivals {
		return 1
	}
	return s.rng.ExpFloat64()
}

// scatter queues exactly count arrivals within a span of time.
func (s *source) scatter(start, span time.Duration, count uint64) {
	offsets := make([]time.Duration, count)
	for i := range offsets {
		if s.Arrivals == EvenArrivals {
			offsets[i] = span * time.Duration(i) / time.Duration(count)
		} else {
			offsets[i] = time.Duration(s.rng.Int64N(int64(span)))
		}
	}
	slices.Sort(offsets)
	for _, offset := range offsets {
		s.send(&s.arrivals, start+offset)
	}
}

// send queues a new request for the client that the stream picks.
func (s *source) send(q *queue, at time.Duration) { s.sendTo(q, at, nil) }

// sendTo is send for a given client, if that is not nil.
func (s *source) sendTo(q *queue, at time.Duration, c *client) {
	if at < s.From || at >= s.Until {
		return
	}
	if c == nil {
		c = s.route.pick(at)
	}
	q.push(request{at: at, client: c, caller: s.drawName(s.callers), procedure: s.drawName(s.procedures)})
}

func (s *source) drawName(names []string) uint16 {
	if len(names) == 1 {
		return 0
	}
	return uint16(s.rng.IntN(len(names)))
}

// name returns r's bucket, which holds until the next call.
func (s *source) name(r request) *schema.Bucket {
	if s.Callers+s.Procedures > 0 {
		s.bucket.Caller, s.bucket.Procedure = s.callers[r.caller], s.procedures[r.procedure]
	}
	if s.rename != nil {
		s.rename(&s.bucket)
	}
	return &s.bucket
}

// isRetry reports whether r repeats a request that was dropped.
func (s *source) isRetry(r request) bool { return s.Retries > 0 && r.sent > 0 }

// answer queues what follows from a request's outcome.
func (s *source) answer(r request, outcome core.Outcome) {
	switch {
	case s.Workers > 0:
		q, pause := &s.following, s.Latency
		if outcome == core.Dropped {
			q, pause = &s.waiting, s.Backoff
		}
		if s.Pick == PickSticky {
			s.sendTo(q, r.at+pause, r.client)
		} else {
			s.send(q, r.at+pause)
		}
	case s.ShortLived != nil:
		r.at += s.ShortLived.Lifetime / time.Duration(s.ShortLived.Requests)
		r.sent++
		if int(r.sent) < s.ShortLived.Requests {
			s.following.push(r)
		}
	case outcome == core.Dropped && int(r.sent) < s.Retries:
		r.at += s.Backoff
		r.sent++
		s.waiting.push(r)
	}
}

func (s *source) findNext() {
	s.next, s.nextAt = &s.arrivals, s.arrivals.nextAt()
	for _, q := range [...]*queue{&s.waiting, &s.following} {
		if at := q.nextAt(); at < s.nextAt {
			s.next, s.nextAt = q, at
		}
	}
}
