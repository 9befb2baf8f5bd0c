package throttler

import (
	"math"
	"time"
)

const (
	leastBound = 4

	// A round lasts until it has enough answers to compare with another.
	shortestRound = 3 * tick
	longestRound  = lease
	roundAnswers  = 40

	// Latencies, as multiples of the latency with no queue.
	queueing = 1.3
	tooLong  = 2.0
	// Halving a bound halves the latency if it is all queue, and changes nothing
	// if none is. helped lies between.
	helped = 0.75

	// The search ends after this much time without refusals. Time with refusals
	// counts back, but a lone burst does not start it again.
	relief      = 3 * time.Second
	refusalCost = 3
)

// A search keeps the bound between the instance's capacity and twice that. It
// raises the bound until latency doubles, then halves it until latency stops
// falling. The latency with no queue is thus measured afresh in every cycle,
// and cannot drift up with the queue as a moving average does.
type search struct {
	bound   int
	round   round
	floor   float64 // latency with no queue
	halving bool
	before  float64 // latency before the last halving

	refusing bool // in this tick
	relieved time.Duration
}

// A round measures one bound.
type round struct {
	length  time.Duration
	waited  float64 // request-seconds
	answers int
	work    float64 // the usual latencies of those answers, summed
	refused bool
}

// latency is by Little's law, so requests that are never answered count too. It
// is a multiple of the usual, so that the mix of procedures does not move it.
func (r round) latency() float64 {
	if r.answers == 0 {
		return math.Inf(1)
	}
	return r.waited / r.work
}

// newSearch starts from the concurrency before the trouble, and downwards, since
// that may have held a queue already.
func newSearch(inFlight int) *search {
	return &search{bound: max(inFlight, leastBound), floor: math.Inf(1), halving: true, before: math.Inf(1)}
}

func (s *search) noteRefusal() { s.refusing, s.round.refused = true, true }

func (s *search) noteAnswer(usual float64) {
	s.round.answers++
	s.round.work += usual
}

func (s *search) elapse(elapsed time.Duration, inFlight int) {
	if inFlight > s.bound { // the queue of a higher bound is still clearing
		s.round = round{}
		return
	}
	s.round.length += elapsed
	s.round.waited += elapsed.Seconds() * float64(inFlight)
}

// tick reports whether the bound is no longer needed.
func (s *search) tick(elapsed time.Duration) bool {
	if s.refusing {
		s.relieved = max(0, s.relieved-refusalCost*tick) + elapsed - tick
	} else {
		s.relieved += elapsed
	}
	s.refusing = false

	r := s.round
	if r.length >= longestRound || (r.length >= shortestRound && r.answers >= max(roundAnswers, 3*s.bound)) {
		s.round = round{}
		if r.refused { // or the bound was not what set the latency
			s.step(r.latency())
		}
	}
	return s.relieved >= relief
}

func (s *search) step(latency float64) {
	s.floor = min(s.floor, latency)
	switch {
	case s.halving && latency > helped*s.before:
		s.halving, s.floor = false, latency
		s.bound *= 2
	case s.halving || latency > tooLong*s.floor || math.IsInf(latency, 1):
		s.halving, s.before = s.bound > leastBound, latency
		if !s.halving {
			s.floor = latency
		}
		s.bound = max(s.bound/2, leastBound)
	case latency > queueing*s.floor:
		s.bound += max(s.bound/16, 1)
	default:
		s.bound += s.bound / 3
	}
}
