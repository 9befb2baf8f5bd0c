package whatif

import (
	"context"
	"slices"
	"time"

	"github.com/grl/grl/services/internal/usage"
)

// A span is the Unix seconds from from, up to but without to.
type span struct{ from, to int64 }

// heard is the time in which history heard a service, in order. A second without
// traffic has no row, so only this tells silence from a gap. Where history is kept
// in longer steps, a step's heard seconds are put at its start.
type heard []span

// readHeard asks by the second only where a longer step was heard in part.
func readHeard(ctx context.Context, history usage.History, service string, from, to time.Time) (h heard, _ error) {
	const (
		wide      = int64(usage.LongestRow / time.Second)
		mostSteps = 60 * wide
	)
	services, err := history.Services(ctx)
	known := slices.IndexFunc(services, func(s usage.Service) bool { return s.Name == service })
	if err != nil || known < 0 {
		return nil, err
	}
	all := span{max(from.Unix(), services[known].First.Unix()) / wide * wide, services[known].Latest.Unix() + 1}
	if !to.IsZero() {
		all.to = min(all.to, to.Unix()+1)
	}
	read := func(s span, step time.Duration) ([][]usage.Point, error) {
		return history.Read(ctx, usage.Query{Series: []usage.Series{{Service: service}}, From: time.Unix(s.from, 0), To: time.Unix(s.to, 0), Step: step})
	}
	for ; all.from < all.to; all.from += mostSteps * wide {
		steps, err := read(span{all.from, min(all.to, all.from+mostSteps*wide)}, usage.LongestRow)
		if err != nil {
			return nil, err
		}
		var asked int64 // by the second, up to here
		for _, step := range steps[0] {
			if step.Time < asked {
				continue
			} else if int64(step.Seconds) >= wide {
				h.add(step)
				continue
			}
			asked = min(step.Time+mostSteps, all.from+mostSteps*wide, (all.to+wide-1)/wide*wide)
			seconds, err := read(span{step.Time, asked}, time.Second)
			if err != nil {
				return nil, err
			}
			for _, second := range seconds[0] {
				h.add(second)
			}
		}
	}
	return h, nil
}

func (h *heard) add(p usage.Point) {
	s := span{p.Time, p.Time + int64(p.Seconds)}
	if n := len(*h) - 1; n >= 0 && s.from <= (*h)[n].to {
		(*h)[n].to = max((*h)[n].to, s.to)
	} else {
		*h = append(*h, s)
	}
}

// within returns the parts of s that were heard, and forgets what lies before s.
func (h *heard) within(s span) (parts []span) {
	for len(*h) > 0 && (*h)[0].to <= s.from {
		*h = (*h)[1:]
	}
	for _, part := range *h {
		if part.from >= s.to {
			break
		}
		parts = append(parts, span{max(part.from, s.from), min(part.to, s.to)})
	}
	return parts
}
