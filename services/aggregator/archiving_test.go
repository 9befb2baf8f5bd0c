package aggregator

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

func TestAShutdownWaitsLongEnoughForAClientThatRunsOn(t *testing.T) {
	at := func(d time.Duration) pace.Instant { return pace.Instant{Mono: d, Wall: time.Unix(1e9, 0).Add(d)} }
	counts := func(r *wire.Report) bool {
		return slices.ContainsFunc(r.Services[0].Buckets, func(b *wire.BucketReport) bool { return b.Offered > 0 })
	}
	// The slowest request comes as a second begins. Its client's name sets the phase of reports.
	for i := range 200 {
		m := core.New(core.Config{ID: fmt.Sprint("client", i), Zone: "us/a", Clock: func() time.Duration { return 0 }}, at(0))
		m.Decide("maps", "eats", "/geocode", 1)
		for now := pace.Look; !slices.ContainsFunc(m.Tick(at(now)).Reports, counts); now += pace.Look {
			if now+2*pace.Look > linger {
				t.Fatalf("client %d has not reported its request after %v", i, now)
			}
		}
	}
}
