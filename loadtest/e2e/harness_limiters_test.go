//go:build e2e

package e2e

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
)

// newLimiter joins the fleet from this process, as a service in Go would.
func (f *fleet) newLimiter(zone schema.Zone, services ...string) (*enforcement.Limiter, error) {
	return enforcement.New(enforcement.Config{NATS: f.nats, Zone: string(zone), Services: services, Logger: slog.New(slog.DiscardHandler)})
}

// liveLimiters starts one for each zone given, and waits until they hear a controller.
func (f *fleet) liveLimiters(t *testing.T, service string, zones ...schema.Zone) (limiters []*enforcement.Limiter) {
	t.Helper()
	for _, zone := range zones {
		l, err := f.newLimiter(zone, service)
		must(t, err)
		t.Cleanup(func() { must(t, l.Close()) })
		limiters = append(limiters, l)
	}
	waitLimitersFailingOpen(t, limiters, false)
	return limiters
}

func waitLimitersFailingOpen(t *testing.T, limiters []*enforcement.Limiter, want bool) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		for i, l := range limiters {
			if l.FailingOpen() != want {
				return fmt.Errorf("limiter %d: failing open is not %v", i, want)
			}
		}
		return nil
	})
}
