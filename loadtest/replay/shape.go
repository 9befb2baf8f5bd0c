package replay

import "math"

// A shape says how a second's requests are spread inside it: at one rate until
// the fraction at, and at another from then on.
type shape struct{ before, at, after float64 }

// shapeOf spreads the middle one of five counts. That is evenly, unless it lies
// between two plateaus. Then traffic stepped during the second, and the count
// tells when. Spreading it would hide the part that was over a limit.
func shapeOf(earlier, previous, count, next, later float64) shape {
	step := next - previous
	between := (count-previous)*(next-count) > 0
	if between && max(math.Abs(previous-earlier), math.Abs(later-next)) < math.Abs(step)/4 {
		return shape{previous, (next - count) / step, next}
	}
	return shape{after: count}
}

// arrived returns how many requests have come by a fraction of the second.
func (s shape) arrived(fraction float64) float64 {
	if fraction < s.at {
		return s.before * fraction
	}
	return s.before*s.at + s.after*(fraction-s.at)
}
