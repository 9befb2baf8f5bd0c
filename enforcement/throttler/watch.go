package throttler

import (
	"math"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// tolerance is how many times its usual latency a healthy instance may take.
	tolerance = 3
	// jitter is added to every latency, so that 1 ms after 0.1 ms is no alarm.
	jitter = 10 * time.Millisecond
	// patience outlasts a burst or a garbage collection. Its price is the queue
	// that builds meanwhile when the trouble is real.
	patience = time.Second
	// warmUp is the work that a cold instance does unjudged.
	warmUp = 3 * time.Second
	// draining is the share of its peak below which a queue is left to clear.
	draining = 0.95

	kinds        = 512
	firstAnswers = 10
	memory       = 30 * time.Second
)

// A watch tells a standing queue from one that will clear by itself.
type watch struct {
	answers mean // the slowness of this tick's

	age          time.Duration
	slowFor      time.Duration
	peak         int // in flight, while slow
	calmInFlight int // just before
}

// tick reports whether a queue stands.
func (w *watch) tick(elapsed time.Duration, inFlight int, slowness float64) bool {
	w.answers = mean{}
	// A long gap is idleness or a pause of this process, and shows nothing.
	elapsed = min(elapsed, 2*tick)
	if w.age > 0 || inFlight > 0 {
		w.age += elapsed
	}
	if slowness < math.Log(tolerance) || inFlight <= 2*leastBound {
		w.slowFor, w.peak, w.calmInFlight = 0, 0, inFlight
		return false
	}
	w.slowFor += elapsed
	w.peak = max(w.peak, inFlight)
	if float64(inFlight) < draining*float64(w.peak) {
		w.slowFor, w.peak = 0, inFlight
	}
	return w.slowFor >= patience && w.age >= warmUp
}

type mean struct{ sum, count float64 }

func (m *mean) add(x float64) { m.sum, m.count = m.sum+x, m.count+1 }
func (m mean) value() float64 { return m.sum / max(m.count, 1) }

// A kind stands for a procedure. Each is compared with its own past, so a turn
// towards slow procedures is not taken for a slow instance. Hashing bounds the
// memory; two procedures that collide only share a baseline.
type kind uint16

// kindOf skips what looks like an id, so that /users/17 and /users/42 are alike.
func kindOf(procedure string) kind {
	const digits = "0123456789"
	var hash uint64
	for segment := range strings.SplitSeq(procedure, "/") {
		if strings.IndexAny(segment, digits) == strings.LastIndexAny(segment, digits) {
			hash = 31*hash + xxhash.Sum64String(segment)
		}
	}
	return kind(hash % kinds)
}

type baselines [kinds]baseline

// A baseline is a procedure's usual latency, as a mean of logarithms, which a
// rare slow answer barely moves.
type baseline struct {
	level   float64
	answers int
	last    time.Duration
}

func (b *baseline) known() bool { return b.answers >= firstAnswers }

// slowness is the logarithm of latency over the usual.
func (b *baseline) slowness(latency time.Duration) float64 {
	return math.Log((latency + jitter).Seconds()) - b.level
}

// learn forgets by time, not by count, so that a busy instance does not get used
// to a queue before the watch has seen it.
func (b *baseline) learn(now, latency time.Duration) {
	weight := min(float64(now-b.last)/float64(memory), 1.0/firstAnswers)
	if !b.known() {
		b.answers++
		weight = 1 / float64(b.answers)
	}
	b.level += weight * b.slowness(latency)
	b.last = now
}
