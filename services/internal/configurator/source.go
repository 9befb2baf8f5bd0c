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

// placePoints is one place's part of a target's traffic.
type placePoints struct {
	place  schema.Place
	points []usage.Point
}

// A request is some series, and what to do with their points.
type request struct {
	span
	series []usage.Series
	use    func([]placePoints)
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

// read answers each request once. Those of one span share queries, and only one
// batch of points is held at a time.
func (s *source) read(ctx context.Context, requests []request) {
	bySpan := map[span][]request{}
	for _, req := range requests {
		bySpan[req.span] = append(bySpan[req.span], req)
	}
	for within, requests := range bySpan {
		steps := int(within.to.Sub(within.from)/within.step) + 2
		most := min(max(batchPoints/max(steps, 1), 1), usage.MaxSeries)
		for len(requests) > 0 {
			var series []usage.Series
			n := 0
			for ; n < len(requests) && len(series) < most; n++ {
				series = append(series, requests[n].series...)
			}
			answer := s.points(ctx, within, series, most)
			for _, req := range requests[:n] {
				places := make([]placePoints, len(req.series))
				for i := range places {
					places[i] = placePoints{req.series[i].Place, answer[i]}
				}
				answer = answer[len(places):]
				req.use(places)
			}
			requests = requests[n:]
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
