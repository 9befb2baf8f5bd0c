package pace

import "math"

// Deviations returns how many standard deviations a Poisson count lies above
// the expected one. Square roots give such counts a constant spread, and the
// offset (Anscombe's) keeps that true for small ones.
func Deviations(count, expected float64) float64 {
	const offset = 3.0 / 8
	return 2 * (math.Sqrt(count+offset) - math.Sqrt(expected+offset))
}

// Apart reports whether a and b differ by more than share of the smaller.
func Apart(a, b, share float64) bool { return math.Abs(a-b) > share*min(a, b) }

// Moved reports whether two rates, each counted over about a second, differ by
// more than share and by more than the given number of deviations.
func Moved(a, b, share, deviations float64) bool {
	return Apart(a, b, share) && math.Abs(Deviations(a, b)) > deviations*math.Sqrt2
}
