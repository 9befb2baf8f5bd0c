//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A fault is something that goes wrong, and its repair.
type fault struct {
	name string
	// short faults run without -chaos.
	short bool
	// outage is for a fault that takes every copy of something. Any other may
	// cost one limit-second.
	outage bool
	// archived is for one that must leave history whole.
	archived bool
	// signs must show while it lasts, and leaves after its repair. A stall or a
	// slow link has none, since each connection replaces itself within 3 s.
	signs, leaves []sign
	play          func(*scene)
}

// outlast is long enough that a failure to turn to the other replica would cost
// several limit-seconds: ratios live for 5 s.
const outlast = 8

var offPath = []string{"archiver", "history", "configurator"}

// The faults that strike lead replicas come first. After one that strikes NATS,
// nobody knows which replica leads.
func faults() []fault {
	lostProxy := []sign{unwell("clients_lost", "zone us/a lost 1 of its 2 clients of maps")}
	lostCopy := []sign{unwell("stream_copy_lost", "has lost its copy on the NATS server")}
	list := []fault{
		{name: "no fault", archived: true, play: func(s *scene) { s.crash(outlast) }},
		{name: "kill aggregators", signs: lostReplicas("aggregator"), archived: true, play: func(s *scene) { s.crash(outlast, s.depose("aggregator")...) }},
		{name: "freeze aggregators", signs: lostReplicas("aggregator"), archived: true, play: func(s *scene) { s.hang(outlast, s.depose("aggregator")...) }},
		{name: "kill controllers", signs: lostReplicas("controller"), archived: true, play: func(s *scene) { s.crash(outlast, s.depose("controller")...) }},
		{name: "freeze controllers", signs: lostReplicas("controller"), archived: true, play: func(s *scene) { s.hang(outlast, s.depose("controller")...) }},
		{name: "kill a replica of each role", signs: lostReplicas(append(offPath, "aggregator", "controller")...), short: true, archived: true, play: func(s *scene) {
			s.crash(outlast, s.depose(append(offPath, "aggregator", "controller")...)...)
		}},
		{name: "freeze archivers, histories and configurators", signs: lostReplicas(offPath...), archived: true, play: func(s *scene) { s.hang(outlast, s.depose(offPath...)...) }},
		{name: "kill proxies", signs: lostProxy, play: func(s *scene) { s.crash(5, s.depose("proxy")...) }},
		{name: "freeze proxies", signs: lostProxy, play: func(s *scene) { s.hang(5, s.depose("proxy")...) }},
		{name: "SIGTERM each role in turn", archived: true, play: terminateInTurn},
	}
	for i := range 3 {
		// Each fault takes a server from both regions, and must still cost as one.
		servers := func(s *scene) []*process { return []*process{s.us.servers[i], s.eu.servers[i]} }
		list = append(list,
			fault{name: fmt.Sprint("kill NATS servers ", i), signs: lostCopy, play: func(s *scene) { s.crash(outlast, servers(s)...) }},
			fault{name: fmt.Sprint("freeze NATS servers ", i), signs: lostCopy, short: i == 0, play: func(s *scene) { s.hang(outlast, servers(s)...) }},
		)
	}
	return append(list, []fault{
		{name: "stall a proxy's connection", play: func(s *scene) { s.stall(s.find("proxy")[0].cable) }},
		{name: "stall the controllers' connections", archived: true, play: func(s *scene) { s.stall(cables(within("us", s.find("controller")))...) }},
		{name: "stall the connections between regions", archived: true, play: func(s *scene) { s.stall(s.between) }},
		{name: "100 ms between regions", archived: true, play: func(s *scene) {
			s.during(5, func() { s.between.slow(100 * time.Millisecond) }, s.between.mend)
		}},
		{name: "cut a zone", signs: lostReplicas("aggregator us/a"), outage: true, play: func(s *scene) {
			zone := within("us/a", s.members)
			s.cut(10, cables(zone), func() { s.wantFailingOpen(zone) })
		}},
		{name: "cut a region", signs: []sign{unwell("region_lost", "region us no longer hears region eu")}, outage: true, archived: true, play: func(s *scene) {
			s.wantRegionsHeard(2)
			s.cut(10, []*cable{s.between}, func() {
				s.wantAdmittedNow(mapsLimit + 150) // all of eu's traffic
				s.wantRegionsHeard(1)
			})
		}},
		{name: "cut NATS for 30 s", signs: []sign{unwell("no_controller", "no controller")}, outage: true, play: func(s *scene) {
			s.cut(30, cables(s.members), func() { s.wantFailingOpen(s.members) })
		}},
		{name: "kill every aggregator", signs: []sign{unwell("no_aggregator", "has clients but no aggregator")}, outage: true, play: func(s *scene) { s.wipeOut("aggregator") }},
		{name: "kill every controller", signs: []sign{unwell("no_controller", "region us has no controller")}, outage: true, archived: true, play: func(s *scene) { s.wipeOut("controller") }},
		{name: "empty one server's store", signs: lostCopy, play: func(s *scene) { s.empty(s.us.servers[0]) }},
		{name: "empty a region's store", leaves: []sign{unwell("role_in_trouble", "the rule store was found empty")}, outage: true, play: func(s *scene) { s.empty(s.us.servers...) }},
		{name: "fill a history's disk", signs: []sign{unwell("role_in_trouble", "^history on ")}, archived: true, play: fillDisk},
		{name: "flip a bit in one server's streams", signs: lostCopy, play: func(s *scene) { s.damage(flipBit, s.us.servers[1]) }},
		{name: "truncate one server's streams", signs: lostCopy, play: func(s *scene) { s.damage(cutInHalf, s.us.servers[2]) }},
		{name: "truncate a history's file", signs: []sign{unwell("role_in_trouble", "history's file was damaged")}, archived: true, play: truncateHistory},
		{name: "skew clocks by a minute", signs: []sign{unwell("wrong_clock", "^the clock of "), unwell("wrong_clock", "us/a has a client whose clock")}, play: skewClocks},
	}...)
}

func cables(members []*member) (list []*cable) {
	for _, m := range members {
		list = append(list, m.cable)
	}
	return list
}

func (s *scene) crash(seconds int, victims ...*process) {
	s.during(seconds, func() { each(victims, (*process).kill) }, func() { each(victims, (*process).start) })
}

func (s *scene) hang(seconds int, victims ...*process) {
	s.during(seconds, func() { each(victims, (*process).freeze) }, func() { each(victims, (*process).thaw) })
}

func (s *scene) stall(cables ...*cable) {
	s.during(outlast, func() { each(cables, (*cable).stall) }, func() { each(cables, (*cable).mend) })
}

// cut checks that the cut bites, since a way around a cable would pass any test.
func (s *scene) cut(seconds int, cables []*cable, bites func()) {
	s.during(seconds, func() { each(cables, (*cable).cut) }, func() { each(cables, (*cable).mend) }, bites)
}

func (s *scene) wipeOut(role string) {
	victims := processes(s.find(role))
	s.during(9, func() { each(victims, (*process).kill) }, func() { each(victims, (*process).start) }, func() { s.wantFailingOpen(s.members) })
}

func (s *scene) empty(servers ...*process) {
	s.during(2, func() {
		each(servers, (*process).kill)
		each(servers, func(p *process) { emptyStore(s.t, p) })
		if len(servers) == len(s.us.servers) {
			s.us.ledger.forgive()
		}
	}, func() { each(servers, (*process).start) })
}

func (s *scene) damage(edit func([]byte) []byte, server *process) {
	s.during(2, func() {
		server.kill()
		damageFiles(s.t, blocksOf(storeOf(s.t, server), "*"), edit)
	}, server.start)
}

func truncateHistory(s *scene) {
	history := s.find("history")[1]
	file := filepath.Join(history.data, "history.db")
	s.during(5, func() {
		history.terminate()
		damageFiles(s.t, file, cutInHalf)
		history.start()
	}, func() {
		aside, err := filepath.Glob(file + ".damaged-*")
		must(s.t, err)
		each(aside, func(path string) { must(s.t, os.Remove(path)) })
	})
}

// terminateInTurn is a rolling restart: both replicas of each role, lead first.
func terminateInTurn(s *scene) {
	retries := func() (n int32) {
		for _, b := range s.balancers {
			n += b.retries.Load()
		}
		return n
	}
	before := retries()
	s.during(0, func() {
		for _, role := range append([]string{"aggregator", "controller"}, offPath...) {
			restart(s.depose(role))
			restart(s.depose(role))
		}
		restart(s.depose("proxy"))
	}, func() {})
	if n := retries() - before; n > 0 {
		s.t.Errorf("the balancers had to retry %d requests", n)
	}
}

func restart(list []*process) {
	each(list, (*process).terminate)
	each(list, (*process).start)
	waitReady(list...)
}

func fillDisk(s *scene) {
	history := s.find("history")[0]
	fill, free := smallDisk(s.t, history.process, history.data)
	s.settle(s.t)
	s.during(5, fill, free, func() {
		if _, err := history.get("/readyz"); err == nil || history.metric("grl_history_store_errors_total", labels{"operation": "write"}) == 0 {
			s.t.Error("history is ready, or counts no failed write")
		}
	})
}

// skewClocks steps each lead in us a minute ahead, and each other replica back.
func skewClocks(s *scene) {
	// Only a proxy behind a balancer can be restarted under load.
	victims := only(within("us", s.members), func(m *member) bool { return m.role != "proxy" || m.lead })
	ahead := processes(only(victims, func(m *member) bool { return m.lead }))
	behind := processes(only(victims, func(m *member) bool { return !m.lead }))
	skewable := buildSkewable(s.t)
	each(victims, func(m *member) { m.program = skewable })
	restart(ahead)
	restart(behind)
	step := func(forward, back []*process) func() {
		return func() {
			each(forward, func(p *process) { p.signal(clockAhead) })
			each(back, func(p *process) { p.signal(clockBack) })
		}
	}
	s.during(outlast, step(ahead, behind), step(behind, ahead), func() {
		each(ahead, func(p *process) { wantSkew(s.t, p, time.Minute) })
		each(behind, func(p *process) { wantSkew(s.t, p, -time.Minute) })
	})
}

// wantFailingOpen requires each maps proxy among members to say so.
func (s *scene) wantFailingOpen(members []*member) {
	s.t.Helper()
	for _, m := range members {
		if m.role == "proxy" && slices.Contains(m.args, "maps") && m.metric("grl_failing_open", nil) != 1 {
			s.t.Errorf("%s is not failing open", m.process)
		}
	}
}

func (s *scene) wantRegionsHeard(want float64) {
	s.t.Helper()
	for _, m := range s.find("controller") {
		if got := m.metric("grl_controller_regions", nil); got != want {
			s.t.Errorf("%s hears %v regions, not %v", m.process, got, want)
		}
	}
}

func (s *scene) wantAdmittedNow(want float64) {
	s.t.Helper()
	now := int(s.now().Seconds())
	if got := float64(s.overloaded().Window(now-5, now-1).OK) / 4; math.Abs(got-want) > heldWithin*mapsLimit {
		s.t.Errorf("%.0f a second are admitted during the fault, not %.0f", got, want)
	}
}
