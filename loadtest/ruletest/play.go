package ruletest

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/enforcement/serverless"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

const (
	// A new fleet runs this long before its first request, to fetch the rules.
	warmup = 5 * time.Second
	// After so long a silence no limit remembers anything. The rest of the silence is
	// skipped by starting a new fleet, so that a test can wait for a month's window.
	forgotten = pace.LongestDebt + time.Minute
)

// A player sends a test's requests to one client in each zone.
type player struct {
	*Test
	zones   []schema.Zone
	quotas  *serverless.Judge
	tallies []tally

	world *virtual.World
	fleet *virtual.Fleet
	began time.Duration // of the world, in the test's time
}

func (t *Test) play(ctx context.Context) ([]tally, error) {
	p := &player{Test: t, tallies: make([]tally, len(t.sends))}
	var order []int
	for i, s := range t.sends {
		order = append(order, i)
		if !slices.Contains(p.zones, s.zone) {
			p.zones = append(p.zones, s.zone)
		}
	}
	p.quotas = serverless.New(t.rules, p.zones)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(t.sends[a].at, t.sends[b].at) })
	var end time.Duration
	for _, i := range order {
		s := &t.sends[i]
		if p.world == nil || s.at > end+forgotten {
			p.runThrough(ctx, end)
			p.boot(s.at - warmup)
		}
		p.schedule(ctx, i)
		end = max(end, s.at+s.lasts)
	}
	p.runThrough(ctx, end)
	return p.tallies, ctx.Err()
}

func (p *player) boot(at time.Duration) {
	var layout virtual.Layout
	for _, z := range p.zones {
		layout.Zones = append(layout.Zones, virtual.Zone{Name: z, Clients: 1})
	}
	p.began, p.world = at, virtual.NewWorld(1, p.start.Add(at), virtual.HealthyNetwork)
	p.fleet = virtual.NewFleet(p.world, virtual.FleetConfig{Layout: layout, Rules: []schema.RuleSet{p.rules}, Services: []string{p.rules.Service}})
}

func (p *player) runThrough(ctx context.Context, end time.Duration) {
	for p.world != nil && p.began+p.world.Now() < end && ctx.Err() == nil {
		p.world.RunThrough(min(end-p.began, p.world.Now()+time.Second))
	}
}

// schedule gives each request a random moment in its own slice of the time. At even
// steps, one of two equal senders would always be first to a limit that they share.
func (p *player) schedule(ctx context.Context, i int) {
	s, draws := &p.sends[i], rand.New(rand.NewPCG(1, uint64(i)))
	zone, sent := slices.Index(p.zones, s.zone), 0
	due := func() time.Duration {
		return s.at - p.began + time.Duration((float64(sent)+draws.Float64())/float64(s.requests)*float64(s.lasts))
	}
	var next func()
	next = func() {
		for now := p.began + p.world.Now(); sent < s.requests; {
			outcome, rules := p.quotas.Check(ctx, p.fleet.Meter(zone), zone, &s.request, s.cost, p.start.Add(now))
			p.tallies[i].add(outcome, rules, now-s.at >= settling)
			if sent++; s.lasts > 0 && sent < s.requests {
				p.world.At(due(), next)
				return
			}
		}
	}
	p.world.At(due(), next)
}

// A tally is what became of a send's requests.
type tally struct {
	all, settled counts
	by           []string
}

// counts are by fate.
type counts [len(fateKeys)]int

func (t *tally) add(outcome core.Outcome, rules []string, settled bool) {
	t.all.add(outcome)
	if settled {
		t.settled.add(outcome)
	}
	for _, rule := range rules {
		if at, found := slices.BinarySearch(t.by, rule); !found {
			t.by = slices.Insert(t.by, at, rule)
		}
	}
}

func (c *counts) add(outcome core.Outcome) {
	if outcome == core.Dropped {
		c[dropped]++
		return
	}
	c[admitted]++
	if outcome == core.ShadowDropped {
		c[shadowDropped]++
	}
}
