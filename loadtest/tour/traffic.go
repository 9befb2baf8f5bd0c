package tour

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// A caller's rates are in requests a second.
type caller struct {
	name, procedure string
	busiest         float64
	// attacked traffic has one hour at attackFactor times the usual.
	attacked bool
}

const (
	day          = 24 * time.Hour
	attackFactor = 15
	attackAgo    = 10 * day
)

// fourWeeks returns a trace that ends now, with a daily tide and some noise.
func (c caller) fourWeeks(now time.Time) []byte {
	const (
		row      = 10 * time.Minute
		peakHour = 18 * time.Hour
	)
	noise := rand.New(rand.NewPCG(uint64(c.busiest), 0))
	attack := now.Add(-attackAgo).Truncate(day).Add(peakHour)
	trace := bytes.NewBufferString("time,requests\n")
	for t := now.Add(-28 * day).Truncate(row); !t.Add(row).After(now); t = t.Add(row) {
		turn := float64(t.Sub(t.Truncate(day))-peakHour) / float64(day)
		rate := c.busiest * (0.6 + 0.4*math.Cos(2*math.Pi*turn)) * (1 - 0.1*noise.Float64())
		if c.attacked && t.Truncate(time.Hour).Equal(attack) {
			rate *= attackFactor
		}
		fmt.Fprintf(trace, "%s,%.0f\n", t.UTC().Format(time.RFC3339), rate*row.Seconds())
	}
	return trace.Bytes()
}
