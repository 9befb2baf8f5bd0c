package main

import (
	"math"
	"slices"
	"time"

	"github.com/grl/grl/loadtest/peers/caller"
)

// A score says how well a limit was held, over whole seconds.
type score struct {
	// excess and shortfall are in limit-seconds.
	excess, shortfall float64
	// unevenness is a second's busiest tenth over its mean tenth, averaged over
	// the seconds in which more than the limit was offered. 1 is even.
	unevenness float64
}

// scoreOf puts each request in the second when it was due.
func scoreOf(outcomes []caller.Outcome, limit float64) (s score) {
	type second struct {
		offered, admitted float64
		tenths            [10]float64
	}
	var seconds []second
	for _, o := range outcomes {
		for int(o.Due/time.Second) >= len(seconds) {
			seconds = append(seconds, second{})
		}
		in := &seconds[o.Due/time.Second]
		in.offered++
		if o.Allowed {
			in.admitted++
			in.tenths[o.Due%time.Second/(time.Second/10)]++
		}
	}
	overloaded := 0.0
	for _, in := range seconds {
		s.excess += max(0, in.admitted-limit) / limit
		s.shortfall += max(0, min(in.offered, limit)-in.admitted) / limit
		if in.offered > limit && in.admitted > 0 {
			s.unevenness += slices.Max(in.tenths[:]) / (in.admitted / 10)
			overloaded++
		}
	}
	s.unevenness /= max(overloaded, 1)
	return s
}

// between returns the requests that were due from one time until another.
func between(outcomes []caller.Outcome, from, until time.Duration) []caller.Outcome {
	return slices.DeleteFunc(slices.Clone(outcomes), func(o caller.Outcome) bool { return o.Due < from || o.Due >= until })
}

func admittedShare(outcomes []caller.Outcome) float64 {
	admitted := 0
	for _, o := range outcomes {
		if o.Allowed {
			admitted++
		}
	}
	return float64(admitted) / float64(len(outcomes))
}

// latency returns the milliseconds that a share q of the requests did not exceed.
func latency(outcomes []caller.Outcome, q float64) float64 {
	return quantile(outcomes, q, func(o caller.Outcome) float64 { return o.Took.Seconds() * 1000 })
}

func quantile[T any](items []T, q float64, value func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}
