//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/loadtest/load"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
)

// Both limits are global. maps is offered twice its own, and search 80%.
const (
	mapsLimit  = 200
	searchRate = 80
	chaosRules = `
service: maps
rules: [{name: capacity, limit: 200}]
---
service: search
rules: [{name: capacity, limit: 100}]
`
)

// A member is a grl process, with a cable of its own to its region's NATS.
type member struct {
	*process
	*cable
	role  string
	place string // a zone, or a region
	data  string // history's folder
	// lead marks the replica that receivers follow, or that a balancer prefers.
	lead bool
}

// A site is one region's NATS cluster.
type site struct {
	*secured
	name   string
	ledger *ruleLedger
}

// A world is two regions, with two replicas of each role, under steady traffic.
type world struct {
	t         *testing.T
	us, eu    *site
	between   *cable // the regions
	members   []*member
	balancers []*balancer
	lookout   lookout // in us
	*traffic
	judged int // the traffic's seconds before this one
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, between: newCable(t)}
	kafka, program, s := startBroker(t), buildNATSServer(t), newSecrets(t)
	t.Setenv("GOMAXPROCS", "1") // or thirty processes spend the machine on waking threads
	peers := map[string][]string{"us": threeAddrs(t), "eu": threeAddrs(t)}
	newSite := func(name, other string) *site {
		return &site{name: name, secured: s.cluster(program, "region-"+name+".conf", name, func(i int) []string {
			return []string{
				"NATS_PEER_LISTEN=" + peers[name][i],
				"NATS_PEERS_" + strings.ToUpper(other) + "=" + s.urls("tls", "peer", "peer-"+other, w.between.to(peers[other])),
			}
		}, "--no_advertise")} // or clients would learn a way around their cables
	}
	w.us, w.eu = newSite("us", "eu"), newSite("eu", "us")
	w.us.waitForJetStream()
	w.eu.waitForJetStream()

	// Receivers stay with the replica that they heard first, so the leads start first.
	w.startRoles(kafka, true)
	streams := slices.Concat(w.startProxies("maps", 100, 75, 75, 150), w.startProxies("search", 20, 20, 0, 40))
	waitReady(processes(w.find("aggregator", "controller"))...)
	for _, site := range w.sites() {
		site.operate("rules", "apply", rulesFile(t, chaosRules), "--no-preview")
		site.ledger = startRuleLedger(t, site.connect("operator"))
	}
	w.traffic = send(t, streams...)
	w.runUntil(1)
	w.startRoles(kafka, false)
	w.lookout = newLookout(t, w.us.role(w.us.as("operator", "console")...), w.us.as("operator", "status")...)
	w.settle(t)
	return w
}

func (w *world) sites() []*site { return []*site{w.us, w.eu} }

func (w *world) startRoles(kafka *broker, lead bool) {
	for _, zone := range []string{"us/a", "us/b", "eu/a"} {
		w.start(lead, zone, "aggregator-"+zone, "--listen", "aggregator", "--zone", zone, "--archive-replicas", "3")
	}
	for _, region := range []string{"us", "eu"} {
		w.start(lead, region, "controller-"+region, "--listen", "controller", "--region", region, "--store-replicas", "3")
		w.start(lead, region, "archiver", "--listen", "archiver", "--kafka", kafka.plain, "--kafka-partitions", "1")
	}
	// Through Kafka, these cover both regions.
	policies, data := rulesFile(w.t, approvalPolicy), w.t.TempDir()
	w.start(lead, "us", "history", "--listen", "history", "serve", "--kafka", kafka.plain, "--data", data).data = data
	w.start(lead, "us", "configurator", "--listen", "rlc", "run", "--policies", policies, "--interval", "1m", "--store-replicas", "3")
}

// startProxies starts two in us/a, one in us/b and one in eu/a, unless its rate
// is 0. The first is behind a balancer, with the second as its spare.
func (w *world) startProxies(service string, rates ...float64) (streams []load.Stream) {
	var proxies []proxy
	for i, zone := range []string{"us/a", "us/a", "us/b", "eu/a"} {
		if rates[i] == 0 {
			continue
		}
		listen := freeAddr(w.t)
		m := w.start(i == 0, zone, "proxy-"+zone, "--admin",
			"proxy", "--service", service, "--zone", zone, "--listen", listen, "--upstream", w.us.upstream, "--drain-delay", "500ms")
		m.waitReady()
		proxies = append(proxies, proxy{m.process, "http://" + listen, schema.Zone(zone)})
		streams = append(streams, load.Stream{Name: service, Target: "http://" + listen, Caller: "eats", Steps: load.Steady(rates[i], load.MaxDuration)})
	}
	b := newBalancer(w.t, proxies[0], proxies[1])
	w.balancers = append(w.balancers, b)
	streams[0].Name, streams[0].Target = "balanced "+service, b.url
	return streams
}

func (w *world) start(lead bool, place, user, adminFlag string, args ...string) *member {
	home := w.us
	if strings.HasPrefix(place, "eu") {
		home = w.eu
	}
	role, _, _ := strings.Cut(user, "-")
	m := &member{cable: newCable(w.t), role: role, place: place, lead: lead}
	cabled := secured{fleet: &fleet{t: w.t, program: binary, nats: strings.Join(m.to(strings.Split(home.nats, ",")), ",")}, secrets: home.secrets}
	admin := freeAddr(w.t)
	m.process = startProcess(w.t, admin, cabled.as(strings.ReplaceAll(user, "/", "-"), append(args, adminFlag, admin)...)...)
	w.members = append(w.members, m)
	return m
}

// find returns the members with any of these roles.
func (w *world) find(roles ...string) []*member {
	return only(w.members, func(m *member) bool { return slices.Contains(roles, m.role) })
}

func only(members []*member, keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func within(place string, members []*member) []*member {
	return only(members, func(m *member) bool { return strings.HasPrefix(m.place, place) })
}

// depose returns the lead replicas of these roles, which are about to be struck.
// That hands the lead to the others, except among proxies: a balancer goes back.
func (w *world) depose(roles ...string) (leads []*process) {
	for _, m := range w.find(roles...) {
		if m.lead {
			leads = append(leads, m.process)
		}
		if m.role != "proxy" {
			m.lead = !m.lead
		}
	}
	return leads
}

func processes(members []*member) (list []*process) {
	for _, m := range members {
		list = append(list, m.process)
	}
	return list
}

func each[T any](list []T, do func(T)) {
	for _, item := range list {
		do(item)
	}
}

// settle waits until every part is whole again.
func (w *world) settle(t *testing.T) {
	t.Helper()
	since := time.Now()
	polltest.Within(t, 2*patience, func() error {
		for _, site := range w.sites() {
			for _, server := range site.servers {
				if _, err := server.get("/healthz"); err != nil {
					return err
				}
			}
			if err := site.ledger.writtenSince(since.Add(-ledgerEvery)); err != nil {
				return fmt.Errorf("in %s: %w", site.name, err)
			}
		}
		for _, m := range w.members {
			if _, err := m.get("/readyz"); err != nil {
				return err
			}
		}
		return nil
	})
}
