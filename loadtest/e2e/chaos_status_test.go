//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/grl/grl/streams/polltest"
)

// A sign is how a fault must show: as a problem that matches, and an alert with these labels.
type sign struct{ problem, alert string }

func unwell(kind, problem string) sign {
	return sign{problem, fmt.Sprintf(`alertname="GRLFleetUnwell", kind=%q`, kind)}
}

func lostReplicas(roles ...string) (signs []sign) {
	for _, role := range roles {
		signs = append(signs, unwell("replica_lost", "^"+role+" .* was lost"))
	}
	return signs
}

// A lookout is the three ways by which people learn of a fault.
type lookout struct {
	status     []string // the arguments of grl status
	console    *process
	prometheus scraper
}

// newLookout scrapes only the console's process, or scraping would load the machine.
func newLookout(t *testing.T, console *process, status ...string) lookout {
	return lookout{append(status, "--json"), console, startPrometheus(t, []*process{console})}
}

// problems returns what grl status says, and what the console does.
func (l lookout) problems(t *testing.T) (_ [2][]string, err error) {
	var page []byte
	var asking sync.WaitGroup
	asking.Go(func() { page, err = l.console.get("/api/fleet") })
	status := command(t, binary, l.status...)
	out, _ := status.Output() // the exit status is checked below
	asking.Wait()
	var said, shown struct{ Problems []string }
	err = errors.Join(err, json.Unmarshal(out, &said), json.Unmarshal(page, &shown))
	if code := status.ProcessState.ExitCode(); code != min(len(said.Problems), 1) {
		t.Errorf("grl status exits with %d for %q", code, said.Problems)
	}
	return [2][]string{said.Problems, shown.Problems}, err
}

// alerts counts the pending too: promtool tests how long each waits.
func (l lookout) alerts(labels string) (int, error) {
	var data struct{ Result []json.RawMessage }
	err := l.prometheus.api("query?query="+url.QueryEscape("ALERTS{"+labels+"}"), &data)
	return len(data.Result), err
}

func (l lookout) wantNamed(t *testing.T, signs ...sign) {
	t.Helper()
	if len(signs) == 0 {
		return
	}
	polltest.Within(t, patience, func() error {
		problems, err := l.problems(t)
		for _, s := range signs {
			for _, said := range problems {
				if !slices.ContainsFunc(said, regexp.MustCompile(s.problem).MatchString) {
					return errors.Join(err, fmt.Errorf("grl status and the console must both say %q: %q", s.problem, problems))
				}
			}
		}
		return err
	})
	for _, s := range signs {
		polltest.Within(t, patience, func() error {
			if n, err := l.alerts(s.alert); n == 0 {
				return errors.Join(err, fmt.Errorf("no alert has %s", s.alert))
			}
			return nil
		})
	}
}

// wantWell waits out the minute for which a past event is a problem.
func (l lookout) wantWell(t *testing.T, signs ...sign) {
	t.Helper()
	polltest.Within(t, 4*patience, func() error {
		problems, err := l.problems(t)
		if len(problems[0])+len(problems[1]) > 0 {
			return fmt.Errorf("grl status and the console say %q", problems)
		}
		return err
	})
	for _, s := range append(signs, sign{alert: `alertname="GRLFleetUnwell"`}) {
		polltest.Within(t, patience, func() error {
			n, err := l.alerts(s.alert)
			if n > 0 {
				return fmt.Errorf("the alert with %s has not cleared", s.alert)
			}
			return err
		})
	}
}
