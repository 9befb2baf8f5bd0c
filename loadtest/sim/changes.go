package sim

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/grl/grl/loadtest/internal/virtual"
)

// Changes are what a command line alters in a scenario. Zero values alter nothing.
type Changes struct {
	Clients   int
	Limit     float64
	Duration  time.Duration
	Unaligned bool
	// Trace replaces the traffic and the duration. Scale multiplies its counts.
	Trace string
	Scale float64
}

// Blank returns the default fleet, with no traffic and no limit.
func Blank(name string) *Scenario {
	s := &Scenario{Name: name, Warmup: defaultWarmup, Network: virtual.HealthyNetwork}
	s.Layout = virtual.Layout{Zones: defaultZones, Replicas: 1, Shards: 1}
	s.SetClients(defaultClients)
	return s
}

// Apply makes the changes, and holds the result to the limits of a scenario file.
func (s *Scenario) Apply(c Changes) error {
	switch zones := len(s.Layout.Zones); {
	case c.Clients != 0 && (c.Clients < zones || c.Clients > MaxClients):
		return fmt.Errorf("%d clients; want from %d, one in each zone, to %d", c.Clients, zones, MaxClients)
	case c.Duration < 0 || c.Duration > MaxDuration || c.Duration%time.Second != 0:
		return fmt.Errorf("a duration of %s; want whole seconds, up to %s", c.Duration, MaxDuration)
	case c.Limit != 0 && s.Rules != nil:
		return errors.New("this scenario enforces a rule file; change the limit there")
	}
	if c.Clients != 0 {
		s.SetClients(c.Clients)
	}
	if c.Trace != "" {
		s.Notes = nil // they are about the traffic that this replaces
		counts, err := s.readTrace(c.Trace, cmp.Or(c.Scale, 1), c.Duration)
		if err != nil {
			return err
		}
		s.About = "traffic from " + filepath.Base(c.Trace)
		s.Traffic = []Stream{{Caller: "caller-1", Procedure: "/", Counts: counts}}
		s.Duration = time.Duration(len(counts)) * time.Second
	}
	s.Limit, s.Duration = cmp.Or(c.Limit, s.Limit), cmp.Or(c.Duration, s.Duration)
	s.Unaligned = s.Unaligned || c.Unaligned
	for _, f := range s.Faults {
		if f.At >= s.Duration {
			s.Notes = append(s.Notes, fmt.Sprintf("the run ends before the %s at %s", f.Kind, f.At))
		}
	}
	return s.checkSize()
}

func (s *Scenario) checkSize() error {
	if s.Duration <= s.Warmup {
		return fmt.Errorf("the run lasts %s, which leaves nothing to score after a warm-up of %s", s.Duration, s.Warmup)
	}
	if clients := s.Clients(); clients*len(s.Traffic) > maxLanes {
		return fmt.Errorf("%d streams over %d clients; their product may be at most %d", len(s.Traffic), clients, maxLanes)
	}
	return nil
}

// Clients returns the size of the fleet.
func (s *Scenario) Clients() (n int) {
	for _, z := range s.Layout.Zones {
		n += z.Clients
	}
	return n
}
