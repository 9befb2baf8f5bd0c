package aggregator

import (
	"math"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

// In a large zone clients cannot all report a surge at once, and each may see
// too little of it to know. But their regular reports come at random phases, so
// those of any moment are a fair sample of the zone. A poll scales that sample
// up, and stands in for the sum until every client has been heard again.
const (
	// A round is the reports of about one look, and never fewer than this.
	smallestRound = 25

	// A round this many standard errors from the level starts a new one. The
	// errors are the sample's own, so a few busy clients prove nothing.
	shiftErrors = 3.5
	// A level is believed when it is this far from the sum, in errors and share,
	sureErrors = 5
	sureChange = 0.25
	// and has outlasted the rounds whose windows straddle the change.
	straddling = wire.SampleLooks

	// A level that was left this recently is part of a cycle of bursts, which
	// only whole seconds measure.
	cycle = pace.Interval * 3 / 2

	maxVariance = 1e15 // fits in sums
)

// A tally sums the rates that some reports gave for a bucket. Most give none.
type tally struct{ reports, sum, squares float64 }

func (t tally) mean() float64     { return t.sum / t.reports }
func (t tally) variance() float64 { return max(0, t.squares/t.reports-t.mean()*t.mean()) }

// join adds d, and fades the past so that it is worth at most memory reports.
func (t *tally) join(d tally, memory float64) {
	keep := min(1, memory/t.reports)
	*t = tally{t.reports*keep + d.reports, t.sum*keep + d.sum, t.squares*keep + d.squares}
}

// shift returns by how many standard errors d lies above t.
func (t tally) shift(d tally) float64 {
	spread := max(t.variance(), d.variance())/d.reports + t.variance()/t.reports
	if t.mean() == d.mean() {
		return 0
	}
	return (d.mean() - t.mean()) / math.Sqrt(spread)
}

// A poll follows one bucket's level: its rate since it last shifted.
type poll struct {
	round, level tally
	change       shift
	peak, trough extreme
}

type shift struct {
	rise, sure bool
	at         time.Duration
	rounds     int
	// The bucket's rate and last second when it began.
	rate, lastSecond float64
}

type extreme struct {
	rate  float64
	until time.Duration
}

// sample adds a report's recent rates to the round, and ends the round if it is full.
func (s *stream) sample(now time.Duration, parts []part, r *wire.ServiceReport) {
	clients := float64(len(s.shares))
	for i, p := range parts {
		if recent := float64(r.Buckets[i].RecentRate); recent > 0 {
			if p.bucket.poll == nil {
				p.bucket.poll = &poll{level: tally{reports: clients}}
			}
			p.bucket.poll.round.sum += recent
			p.bucket.poll.round.squares += recent * recent
		}
	}
	if s.sampled++; s.sampled < max(smallestRound, len(s.shares)/int(pace.Interval/pace.Look)) {
		return
	}
	for _, b := range s.buckets {
		if b.poll != nil {
			b.poll.round.reports = float64(s.sampled)
			b.endRound(now, clients)
			s.moved = s.moved || b.moved()
		}
	}
	s.sampled = 0
}

func (b *bucket) endRound(now time.Duration, clients float64) {
	p := b.poll
	c := &p.change
	c.rounds++
	errors := p.level.shift(p.round)
	switch rise := errors > 0; {
	case math.Abs(errors) > shiftErrors && (rise != c.rise || c.rounds > straddling+1 || c.at == 0):
		p.leave(now, clients, rise)
		was := b.best()
		*c = shift{rise: rise, at: now - pace.Look, rate: was.perSecond(), lastSecond: was.lastSecond(now)}
		p.level = p.round
	case math.Abs(errors) > shiftErrors || c.rounds <= straddling && c.at != 0:
		p.level = p.round
	default:
		p.level.join(p.round, 2*clients)
	}
	p.round = tally{}

	rate := p.level.mean() * clients
	variance := p.level.variance() / p.level.reports * clients * clients
	c.sure = now-c.at < pace.Hold && (c.sure || c.rounds >= straddling && p.proves(now, rate, variance))
	if b.polled = nil; c.sure && c.rise == (rate > b.perSecond()) {
		lastSecond := c.lastSecond + (rate-c.lastSecond)*min(1, (now-c.at).Seconds())
		b.polled = new(sumsAt(now, min(rate, wire.MaxRate), min(lastSecond, wire.MaxRate), min(variance, maxVariance)))
	}
}

// leave remembers the level that a shift ends, unless it is only a step on the
// way from a more extreme one.
func (p *poll) leave(now time.Duration, clients float64, rise bool) {
	left, known := extreme{p.level.mean() * clients, now + cycle}, &p.peak
	if rise {
		known = &p.trough
	}
	if step := rise == (left.rate > known.rate) && pace.Apart(left.rate, known.rate, sureChange); !step || now > known.until {
		*known = left
	}
}

// proves reports whether rate is clearly beyond both the sum and any recent burst.
func (p *poll) proves(now time.Duration, rate, variance float64) bool {
	from := p.change.rate
	if p.change.rise && now < p.peak.until {
		from = max(from, p.peak.rate)
	} else if !p.change.rise && now < p.trough.until {
		from = min(from, p.trough.rate)
	}
	beyond := rate - from
	if !p.change.rise {
		beyond = -beyond
	}
	return beyond > sureErrors*math.Sqrt(variance) && pace.Apart(rate, from, sureChange)
}
