// Package resend sends recorded traffic to a server, as real requests.
package resend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/loadtest/replay"
	"github.com/grl/grl/schema/wire"
)

// The bounds of Config.Speed.
const (
	minSpeed = 0.001
	maxSpeed = 1_000_000
)

// Config says where to send, and how fast.
type Config struct {
	Target load.Target
	// AllowWrites sends the methods that may change things too.
	AllowWrites bool
	// Speed is how many recorded seconds pass in a real one.
	Speed float64
}

// A Report is what came back.
type Report struct {
	// Offered was recorded, and is Sent + Skipped + Withheld unless the run was cut short.
	Offered         uint64 `json:"offered"`
	RecordedDropped uint64 `json:"recorded_dropped,omitempty"`
	// Admitted is OK, under the name that a replay in virtual time gives it.
	Admitted int `json:"admitted"`
	load.Tally
	// Withheld have a method that may change things, and were not sent.
	Withheld uint64 `json:"withheld"`
	// Seconds were sent, and MissingSeconds between them had no data.
	Seconds        int64 `json:"seconds"`
	MissingSeconds int64 `json:"missing_seconds"`
	SkippedRecords int   `json:"unusable_records"`
}

// Send makes each recorded request again, and does not wait through gaps. With an
// error it reports what it had sent.
func Send(ctx context.Context, source replay.Source, cfg Config) (report Report, err error) {
	if !(cfg.Speed >= minSpeed && cfg.Speed <= maxSpeed) {
		return report, fmt.Errorf("speed %v: want from %v to %d", cfg.Speed, minSpeed, maxSpeed)
	}
	s := script{Config: cfg, phases: rand.New(rand.NewPCG(1, 1)), report: &report}
	tally, err := load.Play(ctx, cfg.Target, func(yield func(load.Request, error) bool) {
		if err := s.read(ctx, source, func(r load.Request) bool { return yield(r, nil) }); err != nil {
			yield(load.Request{}, err)
		}
	})
	report.Tally, report.Admitted = tally, tally.OK
	if err == nil && report.Seconds == 0 {
		err = replay.ErrNoData
	}
	return report, err
}

type script struct {
	Config
	phases *rand.Rand
	report *Report
}

func (s *script) read(ctx context.Context, source replay.Source, yield func(load.Request) bool) error {
	var last time.Time
	var played float64 // seconds since the first that had requests
	for second, err := range source.Seconds(ctx) {
		if _, ok := errors.AsType[*replay.SkippedRecord](err); ok {
			s.report.SkippedRecords++
			continue
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		} else if second.LeadIn {
			continue
		}
		requests, err := s.spread(second, played)
		if err != nil {
			return err
		}
		if s.report.Seconds++; s.report.Seconds > 1 {
			s.report.MissingSeconds += second.Time.Unix() - last.Unix() - 1
		}
		last = second.Time
		if s.report.Offered > 0 {
			played++
		}
		for _, r := range requests {
			if !yield(r) {
				return nil
			}
		}
	}
	return nil
}

// spread spaces each bucket's requests evenly, at a phase of its own.
func (s *script) spread(second replay.Second, start float64) ([]load.Request, error) {
	var offered, dropped uint64
	// An extra bucket repeats the requests of another.
	counts := slices.DeleteFunc(slices.Clone(second.Counts), func(c replay.Count) bool { return wire.ParseKey(c.Caller, c.Procedure).IsExtra() })
	for _, c := range counts {
		offered, dropped = offered+c.Offered, dropped+c.Dropped
	}
	if rate := float64(offered) * math.Max(s.Speed, 1); rate > load.MaxRate {
		return nil, fmt.Errorf("%s: %.0f requests a second, and at most %d can be sent; lower the speed or the scale",
			second.Time.UTC().Format(time.RFC3339), rate, load.MaxRate)
	}
	s.report.Offered += offered
	s.report.RecordedDropped += dropped

	requests := make([]load.Request, 0, offered)
	for _, c := range counts {
		request, phase := requestFor(c), s.phases.Float64()
		if !s.AllowWrites && !onlyReads(request.Method) {
			s.report.Withheld += c.Offered
			continue
		}
		for i := range c.Offered {
			at := (start + (float64(i)+phase)/float64(c.Offered)) / s.Speed
			request.Due = time.Duration(at * float64(time.Second))
			requests = append(requests, request)
		}
	}
	slices.SortFunc(requests, func(a, b load.Request) int { return cmp.Compare(a.Due, b.Due) })
	return requests, nil
}
