package replay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/loadtest/internal/virtual"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A player sees a window of seconds. Those before the current one warm up a new
// fleet, and the two after it help to give it a shape.
const (
	current = 8
	newest  = current + 2
)

// maxZones is as many as a controller holds for one service.
const maxZones = 256

// A record does not say which client counted what. Traffic in one zone goes to one
// client, which is exact. That of several zones is a fleet's, where no client's own
// ceiling does the work, so each zone's is dealt out among this many.
const fleetClients = 4

// A player runs one service's traffic through a fleet of its own, since no rule
// looks across two.
type player struct {
	set     schema.RuleSet
	rules   map[string]*ruleResult
	summary *summary

	window [newest + 1]moment
	visits [newest + 1][]visit // of the reported seconds
	lanes  []*lane
	byKey  map[laneKey]*lane

	zones  []virtual.Zone
	byZone [][]*lane
	world  *virtual.World // nil when the zones have changed
	fleet  *virtual.Fleet
	draws  *rand.PCG
	began  time.Duration // the second being played, in the world's time
	scored bool
}

type moment struct {
	time     time.Time
	reported bool
}

type laneKey struct {
	zone   schema.Zone
	bucket core.Name
}

// A visit is one count of a lane. Quotas judge them in the order that they came.
type visit struct {
	lane     *lane
	recorded wire.Counts
	request  *Request
}

// A lane is one bucket in one zone.
type lane struct {
	laneKey
	index  int           // of its zone
	rules  []*ruleResult // that match it
	window [newest + 1]wire.Counts

	// Of the second being played.
	shape   shape
	phase   float64 // keeps thin lanes from all arriving at once
	offered uint64
	judged  wire.Counts
	visited uint64
	served  [fleetClients]uint64 // by client
}

// newPlayer returns a player that had no traffic before first.
func newPlayer(rules []*ruleResult, first time.Time, summary *summary) *player {
	p := &player{summary: summary, rules: map[string]*ruleResult{}, byKey: map[laneKey]*lane{}, draws: rand.NewPCG(1, 1)}
	for _, t := range rules {
		p.set.Service, p.set.Rules = t.row.Service, append(p.set.Rules, t.rule)
		p.rules[t.rule.Name] = t
	}
	for i := range p.window {
		p.window[i].time = first.Add(time.Duration(i-newest) * time.Second)
	}
	return p
}

func (p *player) addLane(key laneKey, rules []*ruleResult) (*lane, error) {
	index := slices.IndexFunc(p.zones, func(z virtual.Zone) bool { return z.Name == key.zone })
	if index < 0 {
		if zone, err := schema.ParseZone(string(key.zone)); err != nil {
			return nil, err
		} else if zone != key.zone {
			return nil, fmt.Errorf("zone %q: write it as %s", key.zone, zone)
		} else if len(p.zones) == maxZones {
			return nil, fmt.Errorf("service %q is in more than %d zones", p.set.Service, maxZones)
		}
		index, p.world = len(p.zones), nil
		p.zones, p.byZone = append(p.zones, virtual.Zone{Name: key.zone}), append(p.byZone, nil)
	}
	l := &lane{laneKey: key, index: index, rules: rules}
	p.byKey[key], p.lanes, p.byZone[index] = l, append(p.lanes, l), append(p.byZone[index], l)
	return l, nil
}

// advance takes the newest second, whose counts are in the lanes, and plays the
// current one.
func (p *player) advance(m moment) {
	p.window[newest] = m
	if p.world == nil {
		p.boot()
	}
	p.play(current, p.window[current].reported)

	copy(p.window[:], p.window[1:])
	spare := p.visits[current]
	clear(spare)
	copy(p.visits[current:], p.visits[current+1:])
	p.visits[newest] = spare[:0]
	lanes := len(p.lanes)
	p.lanes = slices.DeleteFunc(p.lanes, func(l *lane) bool {
		copy(l.window[:], l.window[1:])
		l.window[newest] = wire.Counts{}
		if !l.idle() {
			return false
		}
		delete(p.byKey, l.laneKey)
		return true
	})
	if len(p.lanes) < lanes {
		for i := range p.byZone {
			p.byZone[i] = slices.DeleteFunc(p.byZone[i], (*lane).idle)
		}
	}
}

func (l *lane) idle() bool { return l.window == [newest + 1]wire.Counts{} }

// drain plays the seconds that are still ahead, as if the last one went on.
func (p *player) drain() {
	for range newest - current {
		for _, l := range p.lanes {
			l.window[newest] = l.window[newest-1]
		}
		p.advance(moment{})
	}
}

// boot starts a fleet and brings it up to the current second. So a new zone
// finds its aggregator warm, as it would in production.
func (p *player) boot() {
	for i := range p.zones {
		p.zones[i].Clients = p.clientsPerZone()
	}
	p.world = virtual.NewWorld(1, p.window[0].time, virtual.HealthyNetwork)
	p.fleet = virtual.NewFleet(p.world, virtual.FleetConfig{
		Layout:   virtual.Layout{Zones: p.zones},
		Rules:    []schema.RuleSet{p.set},
		Services: []string{p.set.Service},
		CatchUp:  p.catchUp,
	})
	for i := range current {
		p.play(i, false)
	}
}

func (p *player) clientsPerZone() int {
	if len(p.zones) == 1 {
		return 1
	}
	return fleetClients
}

func (p *player) play(i int, scored bool) {
	p.began, p.scored = p.world.Now(), scored
	p.world.Start = p.window[i].time.Add(-p.began) // the wall clock jumps over gaps
	for _, l := range p.lanes {
		count := func(ahead int) float64 { return float64(l.window[max(0, i+ahead)].Offered) }
		l.shape = shapeOf(count(-2), count(-1), count(0), count(1), count(2))
		l.phase = float64(p.draws.Uint64()>>11) / (1 << 53)
		l.offered, l.judged, l.visited, l.served = l.window[i].Offered, wire.Counts{}, 0, [fleetClients]uint64{}
	}
	p.world.RunUntil(p.began + time.Second)
	for _, l := range p.lanes {
		for client := range p.clientsPerZone() {
			p.serve(l, client, l.offered)
		}
	}
	if scored {
		for _, v := range p.visits[i] {
			p.score(v, p.window[i].time)
		}
	}
}

// score gives a visit its part of what the limits did to its lane, and then puts it to the quotas.
func (p *player) score(v visit, now time.Time) {
	l, counts := v.lane, unjudged(v.recorded)
	limited := portion(wire.Counts{Offered: l.offered, Dropped: l.judged.Dropped, ShadowDropped: l.judged.ShadowDropped}, l.visited, l.visited+counts.Offered)
	counts.Admitted, counts.Dropped, counts.ShadowDropped = limited.Admitted(), limited.Dropped, limited.ShadowDropped
	l.visited += counts.Offered

	met := v.judgeByQuotas(&counts, now)
	p.summary.add(&l.bucket, counts)
	for _, t := range met {
		t.row.add(counts)
	}
}

func (p *player) catchUp(client int) {
	fraction := float64(p.world.Now()-p.began) * 1e-9
	each := p.clientsPerZone()
	for _, l := range p.byZone[client/each] {
		p.serve(l, client%each, min(l.offered, uint64(l.shape.arrived(fraction)+l.phase)))
	}
}

// serve gives one of a zone's clients its part of the requests that have arrived.
func (p *player) serve(l *lane, client int, arrived uint64) {
	each := p.clientsPerZone()
	turn := (client + int(l.phase*float64(each))) % each
	due := (arrived + uint64(turn)) / uint64(each)
	if due <= l.served[client] {
		return
	}
	l.judged = l.judged.Plus(p.fleet.DecideMany(l.index*each+client, &l.bucket, due-l.served[client], uint32(p.draws.Uint64()), p.credit))
	l.served[client] = due
}

// credit gives a rule's row the requests that it refused.
func (p *player) credit(outcome core.Outcome, rule string, n uint64) {
	if !p.scored || n == 0 {
		return // with none refused, a ratio may name no rule
	}
	row := &p.rules[rule].row
	if outcome == core.Dropped {
		row.DroppedByRule += n
	} else {
		row.ShadowDroppedByRule += n
	}
}
