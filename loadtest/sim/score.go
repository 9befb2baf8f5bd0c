package sim

import (
	"math"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema/pace"
)

// Bin is the finest time that a Result resolves.
const Bin = 100 * time.Millisecond

const binsPerSecond = int(time.Second / Bin)

// A Result scores one run, from the end of its warm-up.
type Result struct {
	Scenario string  `json:"scenario"`
	Law      Law     `json:"law"`
	Seed     uint64  `json:"seed"`
	Clients  int     `json:"clients"`
	Seconds  int     `json:"seconds"`
	Limit    float64 `json:"limit"`
	Tally
	// Excess and Shortfall are in limit-seconds, summed over whole seconds.
	Excess    float64 `json:"excess"`
	Shortfall float64 `json:"shortfall"`
	// LeastSecond and MostSecond are the extremes of admitted in a whole second.
	LeastSecond uint64 `json:"least_second"`
	MostSecond  uint64 `json:"most_second"`
	// Settle is the longest time, in seconds, that admitted stayed off target.
	Settle float64 `json:"settle_seconds"`
	// Swings counts how often a second above target was followed, within five,
	// by one below it, or the reverse, with no step in demand to explain it.
	Swings   int              `json:"swings"`
	Messages virtual.Messages `json:"messages"`
	Streams  []StreamTally    `json:"streams"`

	// Bins has every Bin of the run, the warm-up included.
	Bins []Tally `json:"-"`
}

// A Tally counts requests, each by its cost. Admitted includes ShadowDropped.
type Tally struct {
	Offered       uint64 `json:"offered"`
	Admitted      uint64 `json:"admitted"`
	Dropped       uint64 `json:"dropped"`
	ShadowDropped uint64 `json:"shadow_dropped"`
}

// A StreamTally is one stream's part of a Result.
type StreamTally struct {
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	Tally
}

func (t *Tally) count(outcome core.Outcome, cost uint64) {
	t.Offered += cost
	switch outcome {
	case core.Dropped:
		t.Dropped += cost
	case core.ShadowDropped:
		t.ShadowDropped += cost
		t.Admitted += cost
	case core.Admitted:
		t.Admitted += cost
	}
}

// Sum adds tallies up.
func Sum(tallies []Tally) (sum Tally) {
	for _, t := range tallies {
		sum = Tally{sum.Offered + t.Offered, sum.Admitted + t.Admitted, sum.Dropped + t.Dropped, sum.ShadowDropped + t.ShadowDropped}
	}
	return sum
}

// Between returns the tally of a part of the run.
func (r *Result) Between(from, to time.Duration) Tally { return Sum(r.Bins[from/Bin : to/Bin]) }

// ReportRate returns the reports that each client sent a second.
func (r *Result) ReportRate() float64 {
	return float64(r.Messages.Reports) / float64(r.Clients*r.Seconds)
}

type scores struct {
	scenario *Scenario
	bins     []Tally
	streams  []StreamTally
	demand   []float64 // each second's requests, retries apart
	cost     float64   // of the dearest request, which sets the size of the noise
}

func newScores(s *Scenario) *scores {
	sc := &scores{scenario: s, bins: make([]Tally, s.Duration/Bin), demand: make([]float64, s.Duration/time.Second)}
	for _, stream := range s.Traffic {
		caller, procedure := stream.label()
		sc.streams = append(sc.streams, StreamTally{Caller: caller, Procedure: procedure})
		sc.cost = max(sc.cost, float64(stream.cost()))
	}
	return sc
}

func (sc *scores) count(src *source, r request, outcome core.Outcome) {
	sc.bins[r.at/Bin].count(outcome, src.cost())
	if !src.isRetry(r) {
		sc.demand[r.at/time.Second] += float64(src.cost())
	}
	if r.at >= sc.scenario.Warmup {
		sc.streams[src.index].count(outcome, src.cost())
	}
}

func (sc *scores) result(law Law, seed uint64, sent virtual.Messages) *Result {
	s := sc.scenario
	scored := sc.bins[s.Warmup/Bin:]
	r := &Result{
		Scenario: s.Name, Law: law, Seed: seed, Clients: s.Clients(), Seconds: len(scored) / binsPerSecond,
		Limit: s.Limit, Tally: Sum(scored), Messages: sent, Streams: sc.streams, Bins: sc.bins,
		Settle: longestOffTarget(scored, s.Limit, sc.cost).Seconds(), LeastSecond: math.MaxUint64,
	}
	const swingSeconds = 5
	demand := sc.demand[s.Warmup/time.Second:]
	lastSide, lastAt := 0, 0
	for second := range r.Seconds {
		t := Sum(scored[second*binsPerSecond:][:binsPerSecond])
		r.LeastSecond, r.MostSecond = min(r.LeastSecond, t.Admitted), max(r.MostSecond, t.Admitted)
		r.Excess += max(0, float64(t.Admitted)-s.Limit) / s.Limit
		r.Shortfall += max(0, min(float64(t.Offered), s.Limit)-float64(t.Admitted)) / s.Limit
		if second > 0 && pace.Apart(demand[second], demand[second-1], 0.5) {
			lastSide = 0
		}
		if side := sideOfTarget(t, s.Limit, sc.cost); side != 0 {
			if side == -lastSide && second-lastAt <= swingSeconds {
				r.Swings++
			}
			lastSide, lastAt = side, second
		}
	}
	return r
}

// sideOfTarget is 1 or -1 if admitted is above or below min(offered, limit) by
// more than a tenth and by more than chance explains, else 0.
func sideOfTarget(t Tally, limit, cost float64) int {
	target := min(float64(t.Offered), limit)
	miss := float64(t.Admitted) - target
	if math.Abs(miss) <= max(target/10, 3.5*math.Sqrt(target*cost)) {
		return 0
	}
	return int(math.Copysign(1, miss))
}

func longestOffTarget(bins []Tally, limit, cost float64) (longest time.Duration) {
	var run time.Duration
	for i, t := range bins {
		side := sideOfTarget(t, limit/float64(binsPerSecond), cost)
		// A burst is on target as long as its whole second is within the limit.
		if side > 0 && float64(Sum(bins[max(0, i+1-binsPerSecond):i+1]).Offered) <= limit {
			side = 0
		}
		run += Bin
		if side == 0 {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}
