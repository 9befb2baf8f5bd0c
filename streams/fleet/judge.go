package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/live"
)

const (
	maxLimited = 1000
	// A controller that spares NATS may hold an answer back for an interval.
	answerWithin = pace.Warmup
)

// newStatus has empty lists, so that its JSON has no null in their place.
func newStatus(now time.Time) Status {
	return Status{
		Time: now.UTC(), Problems: []string{}, Notes: []string{},
		Zones: []Zone{}, Limited: []Limited{}, Roles: []Role{}, Archive: []Backlog{}, Servers: []Server{},
	}
}

func (s *Status) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func (s *Status) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// judge puts causes before their effects, and the loop before the archive.
func (e *evidence) judge() Status {
	s := newStatus(e.now)
	if e.refused != nil {
		s.problem("these credentials may not see the whole fleet, so what follows may be wrong: %v", e.refused)
	}
	if e.missed != nil {
		s.note("the rates may be low: %v", e.missed)
	}
	noJetStream := isNoJetStream(e.archive.err)
	if noJetStream {
		s.problem("NATS has no JetStream, so rules cannot be loaded or changed, and nothing is archived")
	}
	e.judgeZones(&s)
	e.judgeRoles(&s)
	e.judgeServers(&s)
	if !noJetStream {
		e.judgeRules(&s)
		e.judgeArchive(&s)
	}
	s.Limited = append(s.Limited, limited(e.services)...)
	return s
}

func (e *evidence) running(match func(Role) bool) bool { return slices.ContainsFunc(e.roles, match) }

// serves reports whether the role is of this kind and covers the zone.
func (r Role) serves(kind string, zone schema.Zone) bool {
	return r.Name == kind && (r.Place == "" || schema.Places{r.Place}.Contains(zone))
}

func (e *evidence) judgeRoles(s *Status) {
	s.Roles = append(s.Roles, e.roles...)
	for _, r := range e.roles {
		who := strings.TrimSpace(r.Name+" "+string(r.Place)) + " on " + r.Host
		if r.NotReady != "" {
			s.problem("%s is not ready: %s", who, oneLine(r.NotReady))
		}
		for _, trouble := range r.Troubles {
			if !strings.Contains(r.NotReady, trouble) {
				s.problem("%s: %s", who, oneLine(trouble))
			}
		}
	}
}

// zoneNames returns every zone that has a client, a message or a role of its own.
func (e *evidence) zoneNames() []schema.Zone {
	names := slices.Collect(maps.Keys(e.reporting))
	for _, r := range e.roles {
		if zone, err := schema.ParseZone(string(r.Place)); err == nil {
			names = append(names, zone)
		}
	}
	for _, service := range e.services {
		for _, z := range service.Zones {
			names = append(names, z.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// zoneFacts is a Zone, with what else is needed to judge it.
type zoneFacts struct {
	Zone
	shards     uint64
	totalled   bool     // totals are current
	controlled bool     // ratios came during the survey
	unanswered []string // services whose clients ask for ratios in vain
}

func (e *evidence) judgeZones(s *Status) {
	names := e.zoneNames()
	facts := make(map[schema.Zone]*zoneFacts, len(names))
	for _, name := range names {
		facts[name] = &zoneFacts{Zone: Zone{Name: name, Clients: e.reporting[name]}}
	}
	for _, service := range e.services {
		for _, z := range service.Zones {
			facts[z.Name].addService(service.Name, z)
		}
	}
	if len(names) == 0 {
		for _, kind := range []string{aggregator, controller} {
			if !e.running(func(r Role) bool { return r.Name == kind }) {
				s.problem("no %s is running", kind)
			}
		}
	}
	readers, uncontrolled := e.readers(), map[string]bool{}
	for _, name := range names {
		z := facts[name]
		z.addRoles(e.roles)
		if z.totalled && z.Aggregators+z.Controllers+e.reporting[name] == 0 {
			s.note("zone %s is known only by its totals, so it is left to its own region's NATS", name)
			continue
		}
		for _, r := range readers {
			if lag := r.zones[name]; z.ArchiveLag == nil || lag > *z.ArchiveLag {
				z.ArchiveLag = &lag
			}
		}
		if region := name.Region(); z.Controllers == 0 && !z.controlled && !uncontrolled[region] {
			uncontrolled[region] = true
			s.problem("region %s has no controller, so its clients admit everything once their ratios expire", region)
		}
		z.judge(s, e.reporting[name] > 0)
		s.Zones = append(s.Zones, z.Zone)
	}
}

func (z *zoneFacts) addService(service string, seen live.Zone) {
	if seen.TotalsAge != live.Never {
		newest(&z.TotalsAge, In(seen.TotalsAge))
	}
	if seen.RatiosAge != live.Never {
		newest(&z.RatiosAge, In(seen.RatiosAge))
		z.controlled = z.controlled || seen.RatiosAge < listen
	}
	z.shards |= seen.Shards
	z.totalled = z.totalled || seen.Shards != 0
	if seen.Clients == 0 {
		return
	}
	z.Services++
	z.Clients = max(z.Clients, seen.Clients)
	z.Offered += seen.Rate
	z.Dropped += seen.Dropped
	z.ShadowDropped += seen.ShadowDropped
	if seen.Unanswered > answerWithin {
		z.unanswered = append(z.unanswered, service)
	}
}

func (z *zoneFacts) addRoles(roles []Role) {
	// Replicas hear the same clients, so only disjoint shards add up.
	var counted uint64
	clients := 0
	for _, r := range roles {
		if r.serves(controller, z.Name) {
			z.Controllers++
		}
		if !r.serves(aggregator, z.Name) {
			continue
		}
		z.Aggregators++
		z.shards |= r.Shards
		for _, heard := range r.Zones {
			if heard.Zone != z.Name {
				continue
			}
			if heard.RatiosAge != nil {
				newest(&z.RatiosAge, *heard.RatiosAge+In(listen)) // it answered at the start
			}
			if z.Clients = max(z.Clients, heard.Clients); r.Shards&counted == 0 {
				counted |= r.Shards
				clients += heard.Clients
			}
		}
	}
	z.Clients, z.Shards = max(z.Clients, clients), bits.OnesCount64(z.shards)
}

func (z *zoneFacts) judge(s *Status, reporting bool) {
	switch {
	case z.Shards == 0 && z.Clients > 0:
		s.problem("zone %s has clients but no aggregator, so its traffic is not limited", z.Name)
	case z.Shards == 0:
	case z.Shards < wire.Shards:
		s.problem("zone %s is missing %d of %d shards (%s), so part of its traffic is not counted", z.Name, wire.Shards-z.Shards, wire.Shards, some(shardList(^z.shards)))
	case reporting && !z.totalled:
		s.problem("zone %s has clients and an aggregator, but no totals", z.Name)
	}
	if len(z.unanswered) > 0 {
		s.problem("zone %s has totals but no ratios for %s, whose clients are failing open", z.Name, some(z.unanswered))
	}
}

func newest(age **Seconds, other Seconds) {
	if *age == nil || other < **age {
		*age = &other
	}
}

func shardList(mask uint64) (shards []string) {
	for ; mask != 0; mask &= mask - 1 {
		shards = append(shards, fmt.Sprint(bits.TrailingZeros64(mask)))
	}
	return shards
}

func limited(services []live.Service) []Limited {
	type key struct {
		bucket schema.Bucket
		rule   string
		shadow bool
	}
	var rows []Limited
	index := map[key]int{}
	add := func(k key, zone schema.Zone, ratio, offered, dropped float64) {
		if ratio == 0 || offered == 0 {
			return
		}
		if _, ok := index[k]; !ok {
			index[k] = len(rows)
			rows = append(rows, Limited{Bucket: k.bucket, Rule: k.rule, Shadow: k.shadow})
		}
		row := &rows[index[k]]
		row.Zones = append(row.Zones, zone)
		row.Offered += offered
		row.Dropped += dropped
		row.Ratio += (ratio - row.Ratio) * offered / row.Offered // the mean, weighted by traffic
	}
	for _, service := range services {
		for _, z := range service.Zones {
			for _, b := range z.Buckets {
				bucket, r := schema.Bucket{Service: service.Name, Caller: b.Caller, Procedure: b.Procedure}, b.Ratio
				add(key{bucket, r.Rule, false}, z.Name, r.Drop, b.Rate, b.Dropped)
				add(key{bucket, cmp.Or(r.ShadowRule, r.Rule), true}, z.Name, r.ShadowDrop, b.Rate, b.ShadowDropped)
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b Limited) int {
		switch {
		case a.Shadow == b.Shadow:
			return cmp.Compare(b.Ratio*b.Offered, a.Ratio*a.Offered)
		case a.Shadow:
			return 1
		}
		return -1
	})
	return rows[:min(len(rows), maxLimited)]
}

// some lists a few names, and counts the rest.
func some(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func count(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", "; ") }
