package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/grl/grl/enforcement/httprpc"
)

// A Run is a plan being sent.
type Run struct {
	// Started is the moment that the report's seconds count from.
	Started time.Time

	plan      Plan
	transport *http.Transport
	inFlight  chan struct{}
	working   sync.WaitGroup

	mu     sync.Mutex
	report Report
}

// Start begins to send. Cancelling ctx ends the run early; requests already
// sent are still awaited, so that stopping is never counted as failure.
func Start(ctx context.Context, plan Plan) (*Run, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	r := newRun(plan)
	urls := make([][]string, len(plan.Streams))
	for i, s := range plan.Streams {
		var err error
		if urls[i], err = s.urls(plan.AllowRemote); err != nil {
			return nil, err
		}
		r.report.Streams[i].Stream = s
	}
	r.Started = time.Now()
	for i := range plan.Streams {
		r.working.Go(func() { r.pace(ctx, i, urls[i]) })
	}
	return r, nil
}

func newRun(plan Plan) *Run {
	plan.CallerHeader = cmp.Or(plan.CallerHeader, httprpc.DefaultCallerHeader)
	plan.MaxInFlight = cmp.Or(plan.MaxInFlight, defaultMaxInFlight)
	plan.Timeout = cmp.Or(plan.Timeout, defaultTimeout)

	return &Run{
		plan: plan,
		// A bare transport uses no proxy and follows no redirect away from the target.
		transport: &http.Transport{MaxIdleConnsPerHost: plan.MaxInFlight, MaxConnsPerHost: plan.MaxConns, DisableCompression: true},
		inFlight:  make(chan struct{}, plan.MaxInFlight),
		report:    Report{Streams: make([]StreamReport, len(plan.Streams))},
	}
}

// Wait returns the report once every request has its outcome: at the latest,
// two timeouts after the plan's end.
func (r *Run) Wait() Report {
	r.working.Wait()
	r.transport.CloseIdleConnections()
	return r.report
}

// Series is Report.Series for the requests that have an outcome so far.
func (r *Run) Series(names ...string) Series {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report.Series(names...)
}

func (r *Run) pace(ctx context.Context, stream int, urls []string) {
	record := func(res result) { r.record(stream, res) }
	turn := 0
	for due := range r.plan.arrivals(stream) {
		if !r.sleepUntil(ctx, due) {
			return
		}
		r.launch(ctx, due, http.MethodGet, urls[turn%len(urls)], r.plan.Streams[stream].Caller, record)
		turn++
	}
	r.sleepUntil(ctx, r.plan.Streams[stream].duration())
}

// sleepUntil reports whether the run is still on.
func (r *Run) sleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - time.Since(r.Started); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// launch sends a request that is due, and does not wait for its answer.
func (r *Run) launch(ctx context.Context, due time.Duration, method, url, caller string, record func(result)) {
	// Giving up on a hopelessly late request is what bounds the run in time.
	if time.Since(r.Started)-due > r.plan.Timeout || !r.acquire() {
		record(result{due: due, skipped: true})
		return
	}
	r.working.Go(func() {
		defer func() { <-r.inFlight }()
		res := result{due: due, sent: time.Since(r.Started)}
		res.dropped, res.err = r.send(context.WithoutCancel(ctx), method, url, caller)
		res.answered = time.Since(r.Started)
		record(res)
	})
}

func (r *Run) acquire() bool {
	select {
	case r.inFlight <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r *Run) send(ctx context.Context, method, url, caller string) (dropped bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.plan.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return false, err
	}
	if caller != "" {
		req.Header.Set(r.plan.CallerHeader, caller)
	}
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return false, err
	}
	dropped = resp.StatusCode == http.StatusTooManyRequests
	if !dropped && resp.StatusCode >= http.StatusBadRequest {
		return false, fmt.Errorf("status %d", resp.StatusCode)
	}
	return dropped, nil
}

func (r *Run) record(stream int, res result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.report.Streams[stream]
	second := int(res.due / time.Second)
	s.Seconds = s.Seconds.extended(second + 1)
	s.Seconds[second].count(res)
}
