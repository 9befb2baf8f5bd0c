package aggregator

import (
	"math"

	"github.com/grl/grl/schema/pace"
)

// A movement is how far a sum of rates has gone since it was last passed on.
type movement struct {
	told float64
	step float64 // by the report being taken
	net  float64
	// gross adds up the steps of early reports, whatever their sign. Traffic that
	// moves between clients leaves the sum alone, but changes their shares.
	gross float64
}

// settle ends a report's step, and reports whether the sum should go out early.
func (m *movement) settle(early bool) bool {
	m.net += m.step
	if early {
		m.gross += math.Abs(m.step)
	}
	m.step = 0
	return m.gross > earlyChange*m.told || math.Abs(m.net) > max(earlyChange*m.told, pace.Noise(m.told, 1))
}
