package configurator

import (
	"context"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/usage"
)

// A batch of this many points takes about 20 MB.
const batchPoints = 350_000

// A source is one service's history for one plan. After a failure it keeps the
// error and answers with nothing, which lowers and promotes nothing.
type source struct {
	reader  usage.Reader
	service string
	err     error
}

type span struct {
	from, to time.Time
	step     time.Duration
}

// placed is one place's part of a target's traffic.
type placed struct {
	place  schema.Place
	points []usage.Point
}

// An ask is some series, and what to do with their points.
type ask struct {
	span
	series []usage.Series
	use    func([]placed)
}

func (s *source) list(ctx context.Context, from, to time.Time) catalogue {
	seen := catalogue{}
	if s.err != nil {
		return seen
	}
	var all []usage.Series
	all, s.err = s.reader.List(ctx, s.service, from, to)
	for _, series := range all {
		n := names{series.Caller, series.Procedure}
		seen[n] = append(seen[n], series)
	}
	return seen
}

// read answers each ask once. Those of one span share queries, and only one
// batch of points is held at a time.
func (s *source) read(ctx context.Context, asks []ask) {
	bySpan := map[span][]ask{}
	for _, a := range asks {
		bySpan[a.span] = append(bySpan[a.span], a)
	}
	for within, asks := range bySpan {
		steps := int(within.to.Sub(within.from)/within.step) + 2
		most := min(max(batchPoints/max(steps, 1), 1), usage.MaxSeries)
		for len(asks) > 0 {
			var series []usage.Series
			n := 0
			for ; n < len(asks) && len(series) < most; n++ {
				series = append(series, asks[n].series...)
			}
			answer := s.points(ctx, within, series, most)
			for _, a := range asks[:n] {
				places := make([]placed, len(a.series))
				for i := range places {
					places[i] = placed{a.series[i].Place, answer[i]}
				}
				answer = answer[len(places):]
				a.use(places)
			}
			asks = asks[n:]
		}
	}
}

// points returns a list for each series, all empty if any could not be read.
func (s *source) points(ctx context.Context, within span, series []usage.Series, most int) (answer [][]usage.Point) {
	for rest := series; len(rest) > 0 && s.err == nil && within.from.Before(within.to); {
		n := min(len(rest), most)
		var part [][]usage.Point
		part, s.err = s.reader.Read(ctx, usage.Query{Series: rest[:n], From: within.from, To: within.to, Step: within.step})
		answer, rest = append(answer, part...), rest[n:]
	}
	if len(answer) != len(series) {
		return make([][]usage.Point, len(series))
	}
	return answer
}
