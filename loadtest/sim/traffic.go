package sim

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

const never = time.Duration(math.MaxInt64)

// traffic merges the streams' requests into one order of time.
type traffic struct {
	sources byNextRequest
	// delay shifts the shapes; see Scenario.Unaligned.
	delay time.Duration
}

func newTraffic(s *Scenario, seed uint64, clients []*client) *traffic {
	t := &traffic{}
	if s.Unaligned {
		t.delay = time.Duration(rand.New(rand.NewPCG(seed, 2)).Int64N(int64(time.Second/rateStep))) * rateStep
	}
	for i, stream := range s.Traffic {
		t.sources = append(t.sources, newSource(stream, i, seed, t.delay, clients))
	}
	return t
}

// play puts one second's requests to serve, earliest first.
func (t *traffic) play(start time.Duration, serve func(*source, request)) {
	for _, src := range t.sources {
		src.generate(start)
		src.findNext()
	}
	heap.Init(&t.sources)
	for len(t.sources) > 0 && t.sources[0].nextAt < start+time.Second {
		src := t.sources[0]
		serve(src, src.next.pop())
		src.findNext()
		if len(t.sources) > 1 {
			heap.Fix(&t.sources, 0)
		}
	}
}

// findLiving must be called after clients have died or come back.
func (t *traffic) findLiving() {
	for _, src := range t.sources {
		src.route.findLiving()
	}
}

// byNextRequest is a heap whose members never change.
type byNextRequest []*source

func (h byNextRequest) Len() int      { return len(h) }
func (h byNextRequest) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (byNextRequest) Push(any)        { panic("a stream was added during a run") }
func (byNextRequest) Pop() any        { panic("a stream was removed during a run") }

func (h byNextRequest) Less(i, j int) bool {
	return h[i].nextAt < h[j].nextAt || h[i].nextAt == h[j].nextAt && h[i].index < h[j].index
}

type request struct {
	at     time.Duration
	client *client
	// Indexes of the stream's names.
	caller, procedure uint16
	// sent counts the earlier tries of a retry, or the earlier requests of a
	// short-lived client.
	sent int32
}

// A queue holds requests that were pushed in order of time.
type queue struct {
	requests []request
	first    int
}

func (q *queue) push(r request) { q.requests = append(q.requests, r) }

func (q *queue) nextAt() time.Duration {
	if q.first == len(q.requests) {
		return never
	}
	return q.requests[q.first].at
}

func (q *queue) pop() request {
	q.first++
	return q.requests[q.first-1]
}

// compact reuses the room of the requests that have been popped.
func (q *queue) compact() {
	q.requests, q.first = append(q.requests[:0], q.requests[q.first:]...), 0
}
