package demo

import (
	"cmp"
	"slices"
	"time"
)

const (
	samplesPerSecond = 20
	sampleEvery      = time.Second / samplesPerSecond
)

// Counts are decisions: how many were asked for, and how many said yes.
type Counts struct {
	Offered  int `json:"offered"`
	Admitted int `json:"admitted"`
}

func (c *Counts) add(o Counts) {
	c.Offered += o.Offered
	c.Admitted += o.Admitted
}

func (c Counts) dropped() int { return c.Offered - c.Admitted }

func (c Counts) dropRatio() float64 { return float64(c.dropped()) / float64(max(c.Offered, 1)) }

// A Sample is the decisions of a short time. Times are from the script's start.
type Sample struct {
	Counts
	End time.Duration
	// Phase and FailingOpen, a number of limiters, are as they stood at End.
	Phase       string
	FailingOpen int

	firstDrop, lastDrop time.Duration // zero if nothing was dropped
}

func (s *Sample) count(now time.Duration, c Counts) {
	s.add(c)
	if c.dropped() > 0 {
		s.firstDrop, s.lastDrop = cmp.Or(s.firstDrop, now), now
	}
}

// merge joins consecutive samples into one.
func merge(samples []Sample) Sample {
	var sum Sample
	for _, s := range samples {
		sum.add(s.Counts)
		sum.End, sum.Phase, sum.FailingOpen = s.End, s.Phase, s.FailingOpen
		sum.firstDrop, sum.lastDrop = cmp.Or(sum.firstDrop, s.firstDrop), max(sum.lastDrop, s.lastDrop)
	}
	return sum
}

// coarsen merges each n samples, and leaves out an incomplete group at the end.
func coarsen(samples []Sample, n int) []Sample {
	var merged []Sample
	for group := range slices.Chunk(samples[:len(samples)-len(samples)%n], n) {
		merged = append(merged, merge(group))
	}
	return merged
}
