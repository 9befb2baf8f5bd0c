package throttler_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

// A scenario is Poisson traffic to a pool of workers with a queue, in virtual time.
type scenario struct {
	name    string
	length  time.Duration
	workers int
	flows   []flow
	// slowdown multiplies the work of a request that starts at a time.
	slowdown func(time.Duration) float64
	// pause stops all answers for this long, every 7 s.
	pause time.Duration
	// timeout, if set, is when clients give up.
	timeout time.Duration
}

type flow struct {
	procedure string
	rate      float64
	work      time.Duration // on average; from half to one and a half times this
	from      time.Duration
	burst     int     // requests that arrive together
	rareSlow  float64 // share that takes a second
	noWorker  bool    // waits for something else, or is served from a cache
}

type outcome struct {
	at, latency time.Duration
	served      bool
	refused     bool
}

type admitFunc func(ctx context.Context, procedure string) (done func(), ok bool)

func slowBetween(from, to time.Duration, factor float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if at >= from && at < to {
			return factor
		}
		return 1
	}
}

func (s scenario) run(t *testing.T, guard func() admitFunc) (all outcomes) {
	synctest.Test(t, func(*testing.T) {
		admit, start, pool := guard(), time.Now(), make(chan struct{}, s.workers)
		var mu sync.Mutex
		var running sync.WaitGroup
		send := func(f flow, work time.Duration) {
			ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(s.timeout, time.Hour))
			defer cancel()
			o := outcome{at: time.Since(start), refused: true}
			if done, ok := admit(ctx, f.procedure); ok {
				s.serve(ctx, start, pool, f, work)
				done()
				o = outcome{at: o.at, latency: time.Since(start) - o.at, served: ctx.Err() == nil}
			}
			mu.Lock()
			defer mu.Unlock()
			all = append(all, o)
		}
		for i, f := range s.flows {
			running.Go(func() {
				random, burst := rand.New(rand.NewPCG(seed, uint64(i))), max(f.burst, 1)
				for time.Sleep(f.from); time.Since(start) < s.length; {
					for range burst {
						work := time.Duration((0.5 + random.Float64()) * float64(f.work))
						if random.Float64() < f.rareSlow {
							work = sec
						}
						running.Go(func() { send(f, work) })
					}
					gap := float64(burst) / f.rate
					if burst == 1 {
						gap *= random.ExpFloat64()
					}
					time.Sleep(time.Duration(gap * float64(sec)))
				}
			})
		}
		running.Wait()
	})
	return all
}

const seed = 1

func (s scenario) serve(ctx context.Context, start time.Time, pool chan struct{}, f flow, work time.Duration) {
	if !f.noWorker {
		select {
		case pool <- struct{}{}:
			defer func() { <-pool }()
		case <-ctx.Done():
			return
		}
		if s.slowdown != nil {
			work = time.Duration(float64(work) * s.slowdown(time.Since(start)))
		}
	}
	time.Sleep(work)
	const period = 7 * sec
	if left := period - time.Since(start)%period; left < s.pause {
		time.Sleep(left)
	}
}

type outcomes []outcome

// A summary describes the requests that arrived in some period.
type summary struct {
	refused         int
	rate            float64 // served
	p50, p99, worst time.Duration
}

func (all outcomes) between(from, to time.Duration) (s summary) {
	var latencies []time.Duration
	for _, o := range all {
		switch {
		case o.at < from || o.at >= to:
		case o.refused:
			s.refused++
		case o.served:
			latencies = append(latencies, o.latency.Round(ms))
		}
	}
	if n := len(latencies); n > 0 {
		slices.Sort(latencies)
		s.rate, s.p50, s.p99, s.worst = float64(n)/(to-from).Seconds(), latencies[n/2], latencies[n*99/100], latencies[n-1]
	}
	return s
}
