package sim

import (
	"context"
	"time"
)

// A Comparison is one scenario under several laws, on the same seeds.
type Comparison struct {
	Scenario string  `json:"scenario"`
	About    string  `json:"about,omitempty"`
	Limit    float64 `json:"limit"`
	Clients  int     `json:"clients"`
	// Seconds are those that were scored, after the warm-up.
	Seconds int       `json:"seconds"`
	Seed    uint64    `json:"seed"`
	Seeds   int       `json:"seeds"`
	Notes   []string  `json:"notes,omitempty"`
	Laws    []Summary `json:"laws"`
}

// A Summary is the mean of one law's Results.
type Summary struct {
	Law       Law     `json:"law"`
	Excess    float64 `json:"excess"`
	Shortfall float64 `json:"shortfall"`
	Settle    float64 `json:"settle_seconds"`
	Swings    float64 `json:"swings"`
	// LeastSecond and MostSecond are the extremes of all the Results, not means.
	LeastSecond uint64 `json:"least_second"`
	MostSecond  uint64 `json:"most_second"`
	Flow
	Messages MeanMessages `json:"messages"`
	Streams  []StreamFlow `json:"streams"`

	// Bins are those of the first seed, its warm-up included.
	Bins []Tally `json:"-"`
}

// A Flow is a Tally as mean rates. Admitted includes ShadowDropped.
type Flow struct {
	Offered       float64 `json:"offered_per_second"`
	Admitted      float64 `json:"admitted_per_second"`
	ShadowDropped float64 `json:"shadow_dropped_per_second"`
	DroppedShare  float64 `json:"dropped_share"`
}

// A StreamFlow is one stream's part of a Summary.
type StreamFlow struct {
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
	Flow
}

// MeanMessages counts what a run sent.
type MeanMessages struct {
	ReportRate      float64 `json:"reports_per_client_second"`
	Reports         float64 `json:"reports"`
	Totals          float64 `json:"totals"`
	Ratios          float64 `json:"ratios"`
	RatioDeliveries float64 `json:"ratio_deliveries"`
}

// Compare runs s under each law, on one or more seeds that count up from seed.
func Compare(ctx context.Context, s *Scenario, laws []Law, seed uint64, seeds int) (*Comparison, error) {
	c := &Comparison{
		Scenario: s.Name, About: s.About, Limit: s.Limit, Clients: s.Clients(),
		Seconds: int((s.Duration - s.Warmup) / time.Second), Seed: seed, Seeds: seeds, Notes: s.Notes,
	}
	for _, law := range laws {
		results := make([]*Result, seeds)
		for i := range results {
			r, err := Run(ctx, s, law, seed+uint64(i))
			if err != nil {
				return nil, err
			}
			results[i] = r
			if i > 0 {
				r.Bins = nil
			}
		}
		c.Laws = append(c.Laws, summarise(results))
	}
	return c, nil
}

func summarise(results []*Result) Summary {
	mean := func(of func(*Result) float64) (sum float64) {
		for _, r := range results {
			sum += of(r)
		}
		return sum / float64(len(results))
	}
	first := results[0]
	flow := func(of func(*Result) Tally) Flow {
		var t Tally
		for _, r := range results {
			t = Sum([]Tally{t, of(r)})
		}
		seconds := float64(first.Seconds * len(results))
		return Flow{
			Offered: float64(t.Offered) / seconds, Admitted: float64(t.Admitted) / seconds,
			ShadowDropped: float64(t.ShadowDropped) / seconds, DroppedShare: float64(t.Dropped) / float64(max(t.Offered, 1)),
		}
	}
	s := Summary{
		Law:       first.Law,
		Excess:    mean(func(r *Result) float64 { return r.Excess }),
		Shortfall: mean(func(r *Result) float64 { return r.Shortfall }),
		Settle:    mean(func(r *Result) float64 { return r.Settle }),
		Swings:    mean(func(r *Result) float64 { return float64(r.Swings) }),
		Flow:      flow(func(r *Result) Tally { return r.Tally }),
		Messages: MeanMessages{
			ReportRate:      mean((*Result).ReportRate),
			Reports:         mean(func(r *Result) float64 { return float64(r.Messages.Reports) }),
			Totals:          mean(func(r *Result) float64 { return float64(r.Messages.Totals) }),
			Ratios:          mean(func(r *Result) float64 { return float64(r.Messages.Ratios) }),
			RatioDeliveries: mean(func(r *Result) float64 { return float64(r.Messages.RatioDeliveries) }),
		},
		Bins: first.Bins,
	}
	s.LeastSecond = first.LeastSecond
	for _, r := range results {
		s.LeastSecond, s.MostSecond = min(s.LeastSecond, r.LeastSecond), max(s.MostSecond, r.MostSecond)
	}
	for i, stream := range first.Streams {
		s.Streams = append(s.Streams, StreamFlow{stream.Caller, stream.Procedure, flow(func(r *Result) Tally { return r.Streams[i].Tally })})
	}
	return s
}

// Title returns the scenario's name, and what it is about.
func (c *Comparison) Title() string {
	if c.About == "" {
		return c.Scenario
	}
	return c.Scenario + ": " + c.About
}
