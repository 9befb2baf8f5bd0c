// Package load is an open-loop HTTP load generator. Requests leave on a
// schedule that ignores how fast answers come, as real traffic does, so a slow
// server shows as latency and never as a politely lower rate.
//
// It sends to loopback only unless it is told otherwise, and every run ends by itself.
package load

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// The limits of a plan.
const (
	MaxDuration = time.Hour
	// MaxRate is in requests a second, for one stream.
	MaxRate = 100_000
)

// The values of a plan's unset fields.
const (
	defaultMaxInFlight = 1024
	defaultTimeout     = 5 * time.Second
)

// A Plan is a set of streams that start together.
type Plan struct {
	Streams []Stream
	// Poisson spaces requests at random, from Seed. Otherwise they are even.
	Poisson bool
	Seed    uint64
	// AllowRemote lets targets be beyond loopback.
	AllowRemote bool
	// CallerHeader carries each stream's Caller.
	CallerHeader string
	// MaxInFlight bounds unanswered requests. One due past it is skipped.
	MaxInFlight int
	// MaxConns, if set, bounds the connections to each target. Requests wait for one.
	MaxConns int
	// Timeout bounds each request.
	Timeout time.Duration
}

// A Stream is one caller's GET requests to one server.
type Stream struct {
	// Name labels the stream in the report. Streams may share one.
	Name string `json:"name,omitempty"`
	// Target is a URL such as http://127.0.0.1:8080.
	Target string `json:"target"`
	// Caller may be empty, to send no caller header.
	Caller string `json:"caller,omitempty"`
	// Paths are appended to Target in turn. With none, Target is sent as it is.
	Paths []string `json:"paths,omitempty"`
	Steps []Step   `json:"-"`
}

// A Step holds a rate, in requests a second, for a time. A rate of 0 pauses.
type Step struct {
	Rate float64
	For  time.Duration
}

// Steady is a schedule of one step.
func Steady(rate float64, d time.Duration) []Step { return []Step{{Rate: rate, For: d}} }

// Validate reports everything that is wrong with the plan. It does no I/O.
func (p Plan) Validate() error {
	var errs []error
	if len(p.Streams) == 0 {
		errs = append(errs, errors.New("no target to send to"))
	}
	errs = append(errs, checkHeader(p.CallerHeader))
	if p.MaxInFlight < 0 || p.MaxConns < 0 || p.Timeout < 0 {
		errs = append(errs, errors.New("the timeout and the bounds on connections and requests in flight cannot be negative"))
	}
	for _, s := range p.Streams {
		if _, err := s.urls(p.AllowRemote); err != nil {
			errs = append(errs, err)
		}
		if !httpguts.ValidHeaderFieldValue(s.Caller) {
			errs = append(errs, fmt.Errorf("caller %q cannot be sent in a header", s.Caller))
		}
		if err := checkSteps(s.Steps); err != nil {
			errs = append(errs, fmt.Errorf("target %q: %w", s.Target, err))
		}
	}
	return errors.Join(errs...)
}

func checkHeader(name string) error {
	if name != "" && !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a header name", name)
	}
	return nil
}

func checkSteps(steps []Step) error {
	if len(steps) == 0 {
		return errors.New("no rate to send at")
	}
	left := MaxDuration
	for _, step := range steps {
		if !(step.Rate >= 0 && step.Rate <= MaxRate) { // so written to refuse NaN
			return fmt.Errorf("rate %v: want 0 to %d a second", step.Rate, MaxRate)
		}
		if step.For <= 0 || step.For > left {
			return fmt.Errorf("duration %v: want more than 0, and at most %v in all", step.For, MaxDuration)
		}
		left -= step.For
	}
	return nil
}

// urls returns what the stream requests, in turn.
func (s Stream) urls(allowRemote bool) ([]string, error) {
	if _, err := parseTarget(s.Target, allowRemote); err != nil {
		return nil, err
	}
	if len(s.Paths) == 0 {
		return []string{s.Target}, nil
	}
	urls := make([]string, len(s.Paths))
	for i, path := range s.Paths {
		urls[i] = under(s.Target, path)
		if _, err := url.Parse(urls[i]); err != nil {
			return nil, fmt.Errorf("path %q: %w", path, errors.Unwrap(err))
		}
	}
	return urls, nil
}

func parseTarget(text string, allowRemote bool) (*url.URL, error) {
	target, err := url.Parse(text)
	if err != nil || (target.Scheme != "http" && target.Scheme != "https") {
		return nil, fmt.Errorf("target %q: want a URL such as http://127.0.0.1:8080", text)
	}
	if host := target.Hostname(); !allowRemote && !loopback(host) {
		return nil, fmt.Errorf("target %q: load goes to loopback only, unless you give --allow-remote for a server of your own", text)
	} else if host == "" {
		return nil, fmt.Errorf("target %q names no host", text)
	}
	return target, nil
}

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (s Stream) duration() time.Duration {
	var d time.Duration
	for _, step := range s.Steps {
		d += step.For
	}
	return d
}

// arrivals yields when each request of stream i is due, from the start.
//
// Arrivals are laid out at a mean gap of 1 and then stretched by each step's
// rate, so nothing is gained or lost where the rate changes.
func (p Plan) arrivals(i int) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		gap := func() float64 { return 1 }
		// Even streams are staggered, or they would all fire at once.
		next := (float64(i) + 0.5) / float64(len(p.Streams))
		if p.Poisson {
			gap = rand.New(rand.NewPCG(p.Seed, uint64(i))).ExpFloat64
			next = gap()
		}
		var start time.Duration
		for _, step := range p.Streams[i].Steps {
			expected := step.Rate * step.For.Seconds()
			for ; next < expected; next += gap() {
				offset := time.Duration(next / step.Rate * float64(time.Second))
				if !yield(start + min(offset, step.For-1)) {
					return
				}
			}
			next -= expected
			start += step.For
		}
	}
}
