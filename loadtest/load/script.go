package load

import (
	"context"
	"errors"
	"iter"
	"net/url"
	"strings"
	"time"
)

// A Request is one of a script. It has no body.
type Request struct {
	// Due counts from the moment that the script yields its first request.
	Due            time.Duration
	Caller, Method string
	// Path, RawPath and Query are as in a url.URL.
	Path, RawPath, Query string
}

// A Target is where a script is sent.
type Target struct {
	URL, CallerHeader string
	// AllowRemote lets the URL be beyond loopback.
	AllowRemote bool
}

// Validate says why nothing can be sent to t. It does no I/O.
func (t Target) Validate() error {
	_, err := parseTarget(t.URL, t.AllowRemote)
	return errors.Join(err, checkHeader(t.CallerHeader))
}

// Play sends a script's requests, which come in order, and keeps only their
// total. If the script fails or ctx ends, it returns the total so far as well.
func Play(ctx context.Context, target Target, script iter.Seq2[Request, error]) (Tally, error) {
	err := target.Validate()
	if err != nil {
		return Tally{}, err
	}
	base, _ := url.Parse(target.URL)
	r := newRun(Plan{CallerHeader: target.CallerHeader})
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
		u.Path, u.RawPath = under(base.Path, req.Path), under(base.EscapedPath(), req.RawPath)
		u.RawQuery = strings.Trim(base.RawQuery+"&"+req.Query, "&")
		r.launch(ctx, req.Due, req.Method, u.String(), req.Caller, record)
	}
	r.Wait()
	if err == nil {
		err = ctx.Err()
	}
	return total, err
}

// under puts a slash between the two, which keeps a path from being read as part of the host.
func under(base, path string) string {
	return strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(path, "/")
}
