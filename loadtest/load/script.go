package load

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"
)

// A Request is one GET of a script.
type Request struct {
	// Due counts from the moment that the script yields its first request.
	Due    time.Duration
	Caller string
	// Path is not escaped.
	Path string
}

// Play sends a script's requests, which come in order, and keeps only their
// total. If the script fails or ctx ends, it returns the total so far as well.
func Play(ctx context.Context, target, callerHeader string, script iter.Seq2[Request, error]) (Tally, error) {
	base, err := parseTarget(target)
	if err = errors.Join(err, checkHeader(callerHeader)); err != nil {
		return Tally{}, err
	}
	r := newRun(Plan{CallerHeader: callerHeader})
	var total Tally
	record := func(res result) {
		r.mu.Lock()
		defer r.mu.Unlock()
		total.count(res)
	}
	for req, failure := range script {
		if r.Started.IsZero() {
			r.Started = time.Now()
		}
		if err = failure; err != nil || !r.sleepUntil(ctx, req.Due) {
			break
		}
		u := *base
		u.Path = strings.TrimSuffix(base.Path, "/") + "/" + strings.TrimPrefix(req.Path, "/")
		r.launch(ctx, req.Due, u.String(), req.Caller, record)
	}
	r.Wait()
	if err == nil {
		err = ctx.Err()
	}
	return total, err
}
