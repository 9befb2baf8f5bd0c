package counting

import (
	"context"
	"errors"
	"time"

	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/counters"
)

// change first adds all that each client wants, and then takes back what turns out
// not to fit. In between a counter reads too high, so a race can refuse a unit that
// is free, but never grant one that is not.
func (s *Service) change(ctx context.Context, changes []*wire.QuotaChange) []*wire.QuotaResult {
	now := time.Now()
	asked := make([]counters.Increment, len(changes))
	for i, c := range changes {
		asked[i] = counters.Increment{Counter: currentCounter(c, now), By: c.Owed + c.Want}
	}
	results := make([]*wire.QuotaResult, len(changes))
	var corrections []counters.Increment
	var corrected []int
	for i, sum := range s.store.Add(ctx, asked) {
		c, counter := changes[i], asked[i].Counter
		if sum.Err != nil {
			results[i] = s.failure(sum.Err)
			continue
		}
		elsewhere := s.exchange.elsewhere(counter)
		granted, value := grant(c, sum.Value-c.Want, elsewhere)
		results[i] = &wire.QuotaResult{Granted: granted, Used: used(value, elsewhere)}
		s.written(c, counter, sum.Value-asked[i].By, sum, elsewhere)
		if value != sum.Value {
			corrections, corrected = append(corrections, counters.Increment{Counter: counter, By: value - sum.Value}), append(corrected, i)
		}
	}
	for j, sum := range s.store.Add(ctx, corrections) {
		i, counter := corrected[j], corrections[j].Counter
		if sum.Err == nil {
			elsewhere := s.exchange.elsewhere(counter)
			results[i].Used = used(sum.Value, elsewhere)
			s.written(changes[i], counter, sum.Value-corrections[j].By, sum, elsewhere)
		} else if changes[i].Clear {
			results[i] = s.failure(sum.Err)
		}
	}
	for i, c := range changes {
		if c.Clear && !results[i].Failed {
			s.announceFreed(c, true)
		}
	}
	return results
}

// currentCounter keeps a client whose clock is wrong from having a window to itself.
func currentCounter(c *wire.QuotaChange, now time.Time) wire.Counter {
	counter := c.Counter.Value()
	if now.Before(time.Unix(counter.Start, 0).Add(-counters.Skew)) || now.After(counter.End().Add(counters.Skew)) {
		start, _ := counter.Window.Around(now)
		counter.Start, c.Owed = start.Unix(), max(0, c.Owed) // what it returns may be another window's
	}
	return counter
}

// grant returns the units for a change that found a count of before, and what the
// counter should then hold.
func grant(c *wire.QuotaChange, before, elsewhere int64) (granted, value int64) {
	before = max(0, before) // units were returned to a counter that had been cleared
	if c.Clear {
		return used(before, 0), 0
	}
	if granted = min(c.Want, c.Quota-elsewhere-before); granted < c.Least {
		granted = 0
	}
	return granted, before + granted
}

func used(here, elsewhere int64) int64 { return min(max(0, here)+elsewhere, wire.MaxUnits) }

// written tells of a counter's new value those who must know.
func (s *Service) written(c *wire.QuotaChange, counter wire.Counter, before int64, sum counters.Sum, elsewhere int64) {
	s.exchange.note(counter, sum)
	if before+elsewhere >= c.Quota && sum.Value+elsewhere < c.Quota {
		s.announceFreed(c, false)
	}
}

func (s *Service) announceFreed(c *wire.QuotaChange, cleared bool) {
	s.publish(bus.FreedSubject(c.Service), &wire.QuotaFreed{Version: wire.Version, Service: c.Service, Counter: c.Counter, Cleared: cleared})
}

func (s *Service) failure(err error) *wire.QuotaResult {
	full := errors.Is(err, counters.ErrFull)
	s.warn.Do(func() { s.log.Warn("a quota could not be counted, so its client keeps its own count", "error", err) })
	return &wire.QuotaResult{Full: full, Failed: !full}
}
