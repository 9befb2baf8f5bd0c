//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/streams/polltest"
)

// A client sends single requests, for traffic that a steady stream cannot make.
type client struct {
	t      *testing.T
	http   *http.Client
	failed sync.Once
}

func newClient(t *testing.T) *client {
	// It keeps the connections of the largest batch, so that the next arrives at once.
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &client{t: t, http: &http.Client{Transport: transport, Timeout: 5 * time.Second}}
}

type answer struct {
	passed     bool
	retryAfter time.Duration
}

// ask fails the test unless the request is served or refused with 429.
func (c *client) ask(url, caller string) answer {
	got, err := c.try(url, caller)
	if err != nil {
		c.failed.Do(func() { c.t.Errorf(noExcuse+"a request failed: %v", err) })
	}
	return got
}

func (c *client) try(url, caller string) (answer, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Rpc-Caller", caller)
	resp, err := c.http.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return answer{}, err
	}
	switch resp.StatusCode {
	case http.StatusOK:
		return answer{passed: true}, nil
	case http.StatusTooManyRequests:
		seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
		if err != nil {
			return answer{}, fmt.Errorf("%s: Retry-After: %w", url, err)
		}
		return answer{retryAfter: time.Duration(seconds) * time.Second}, nil
	default:
		return answer{}, fmt.Errorf("%s: %s", url, resp.Status)
	}
}

// inARow sends each request once the last is answered, and returns how many passed.
func (c *client) inARow(url, caller string, requests int) (passed int) {
	for range requests {
		if c.ask(url, caller).passed {
			passed++
		}
	}
	return passed
}

// waitBlocked waits until a rule has reached whatever serves the URL.
func (c *client) waitBlocked(url, caller string) {
	c.t.Helper()
	polltest.Within(c.t, patience, func() error {
		if c.ask(url, caller).passed {
			return fmt.Errorf("%s still admits %s", url, caller)
		}
		return nil
	})
}
