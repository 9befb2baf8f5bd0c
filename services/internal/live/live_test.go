package live

import (
	"math/bits"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

const (
	all, even, odd = ^uint64(0), uint64(0x5555555555555555), uint64(0xaaaaaaaaaaaaaaaa)

	ms = time.Millisecond
)

// totals has one bucket, of which a quarter is dropped.
func totals(source string, at time.Duration, shards uint64, rate float32) *wire.Totals {
	return &wire.Totals{
		Version: wire.Version, Stamp: &wire.Stamp{Source: source, Seq: uint64(at/ms) + 1, UptimeMs: at.Milliseconds()},
		Zone: "us/a", Service: "maps", Shards: shards, Clients: uint32(bits.OnesCount64(shards)),
		Buckets: []*wire.BucketTotal{{Caller: "eats", Procedure: "/geocode", Rate: rate, Offered: 8, Dropped: 2, ShadowDropped: 1}},
	}
}

func ratios(source string, at time.Duration, entries ...schema.Ratio) *schema.Ratios {
	return &schema.Ratios{
		Version: schema.RatiosVersion, Service: "maps", Zone: "us/a", TTLMillis: 5000, Ratios: entries,
		Source: source, Seq: uint64(at/ms) + 1, UptimeMillis: at.Milliseconds(),
	}
}

func (st *state) zone(now time.Duration) Zone { return st.service(now, "maps").Zones[0] }

func TestReplicasCountOnceAndShardsAddUp(t *testing.T) {
	var st state
	hear := func(source string, at time.Duration, shards uint64, rate float32, want float64) {
		t.Helper()
		st.hearTotals(at, totals(source, at, shards, rate))
		if got := st.zone(at).Traffic; got != (Traffic{want, want / 4, want / 8}) {
			t.Errorf("after %s at %v: %+v, want a rate of %v", source, at, got, want)
		}
	}
	hear("even", 0, even, 80, 80)
	hear("odd", 10*ms, odd, 40, 120)
	hear("replica", 20*ms, even, 88, 120)
	hear("odd", 1010*ms, odd, 48, 128)
	hear("replica", 1400*ms, even, 88, 136) // the first has fallen silent
	hear("whole", 1500*ms, all, 160, 136)   // it hears no more clients than they do
	hear("whole", 2500*ms, all, 160, 160)

	if z := st.zone(6 * time.Second); z.Rate != 0 || z.Clients != 0 || z.TotalsAge != 3500*ms || z.RatiosAge != Never {
		t.Errorf("silence is shown as %+v", z)
	}
	st.sweep(2 * memory)
	if len(st.services) != 0 || st.streams != 0 {
		t.Errorf("a silent service is kept: %+v", st)
	}
}

func TestAnAggregatorThatHearsHalfOfTheClientsIsNotBelieved(t *testing.T) {
	type speaker struct {
		source  string
		shards  uint64
		clients uint32
	}
	for name, speakers := range map[string][]speaker{
		"a replica that spoke first": {{"half", all, 5}, {"full", all, 10}},
		"a new, wider aggregator":    {{"half", all, 5}, {"even", even, 5}, {"odd", odd, 5}},
		"a new, narrower aggregator": {{"even", even, 5}, {"full", all, 10}},
	} {
		var st state
		for at := time.Duration(0); at < 3*time.Second; at += time.Second {
			for _, s := range speakers {
				m := totals(s.source, at, s.shards, 8*float32(s.clients))
				m.Clients = s.clients
				st.hearTotals(at, m)
			}
			if z := st.zone(at); z.Rate != 80 || z.Clients != 10 {
				t.Errorf("%s, at %v: %v a second from %d clients, want 80 from 10", name, at, z.Rate, z.Clients)
			}
		}
	}
}

func TestOldMessagesAreNotTakenForNews(t *testing.T) {
	var st state
	st.hearTotals(time.Second, totals("a", time.Second, all, 80))
	st.hearTotals(1100*ms, totals("a", 900*ms, all, 8))  // out of order
	st.hearTotals(3000*ms, totals("a", 1200*ms, all, 8)) // a backlog
	if z := st.zone(3 * time.Second); z.Rate != 80 {
		t.Errorf("rate = %v, want 80", z.Rate)
	}
}

func TestBucketsCarryTheRatioInForce(t *testing.T) {
	var st state
	m := totals("a", 0, all, 80)
	m.Buckets = append(m.Buckets,
		&wire.BucketTotal{Caller: "bot1", Procedure: "/x", Rate: 5},
		&wire.BucketTotal{Caller: "↳procedure:eats", Procedure: "/y", Rate: 80})
	st.hearTotals(4*time.Second, m)
	st.hearRatios(0, ratios("c", 0,
		schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 0.25, Rule: "exact"},
		schema.Ratio{Caller: "*", Procedure: "*", Drop: 1, Rule: "rest", Pattern: true}))
	st.hearRatios(10*ms, ratios("replica", 10*ms))
	// The pattern covers the extra bucket too, as it does at a client.
	for at, want := range map[time.Duration][]string{4500 * ms: {"rest", "exact", "rest"}, 5 * time.Second: {"", "", ""}} {
		z := st.zone(at)
		var rules []string
		for _, bucket := range z.Buckets {
			rules = append(rules, bucket.Ratio.Rule)
		}
		if !slices.Equal(rules, want) || z.Rate != 85 {
			t.Errorf("at %v: rules %q and rate %v, want %q and 85", at, rules, z.Rate, want)
		}
	}
}

func TestOnlyRepeatedRequestsAreUnanswered(t *testing.T) {
	var st state
	step := func(at time.Duration, wants bool, want time.Duration) {
		t.Helper()
		m := totals("a", at, all, 1)
		m.WantsRatios = wants
		st.hearTotals(at, m)
		if st.zone(at).Unanswered != want {
			t.Errorf("at %v: unanswered for %v, want %v", at, st.zone(at).Unanswered, want)
		}
	}
	step(0, true, 0)
	step(2000*ms, false, 0)
	step(4000*ms, true, 0)
	step(4500*ms, false, 0)
	step(5000*ms, true, time.Second)
	st.hearRatios(5100*ms, ratios("c", 0))
	step(5500*ms, false, 0)
}

func TestLimitedJoinsZonesAndPutsShadowLast(t *testing.T) {
	bucket := func(caller string, rate, drop, shadow float64) Bucket {
		return Bucket{
			Key: wire.Key{Caller: caller, Procedure: "/p"}, Traffic: Traffic{Rate: rate, Dropped: rate * drop, ShadowDropped: rate * shadow},
			Ratio: schema.Ratio{Drop: drop, ShadowDrop: shadow, Rule: "cap", ShadowRule: "trial"},
		}
	}
	got := WhoIsLimited(Service{Name: "maps", Zones: []Zone{
		{Name: "us/a", Buckets: []Bucket{bucket("big", 4000, 0, 0.5), bucket("eats", 100, 1, 0), bucket("fine", 9, 0, 0), bucket("gone", 0, 1, 0)}},
		{Name: "us/b", Buckets: []Bucket{bucket("eats", 300, 0.5, 0)}},
	}})
	want := []Limited{
		{schema.Bucket{Service: "maps", Caller: "eats", Procedure: "/p"}, "cap", false, false, []schema.Zone{"us/a", "us/b"}, 0.625, 400, 250},
		{schema.Bucket{Service: "maps", Caller: "big", Procedure: "/p"}, "trial", false, true, []schema.Zone{"us/a"}, 0.5, 4000, 2000},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("limited = %+v, want %+v", got, want)
	}
}

func TestWatchHearsItsService(t *testing.T) {
	nc, err := nats.Connect(natstest.Start(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	view, err := Watch(nc, "maps")
	if err != nil {
		t.Fatal(err)
	}
	defer view.Close()
	other, sent := totals("a", 0, all, 1), ratios("c", 0, schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 0.25, Rule: "r"})
	other.Service = "other"
	handled := make(chan struct{})
	for _, err := range []error{
		nc.Publish("grl.totals.us.a.maps", []byte("junk")),
		bus.Totals.Publish(nc, other), bus.Totals.Publish(nc, totals("a", 0, all, 80)), bus.Ratios.Publish(nc, sent),
		nc.Flush(), nc.Barrier(func() { close(handled) }),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	<-handled
	if got := view.Services(); !slices.Equal(got, []string{"maps"}) {
		t.Fatalf("services = %q", got)
	}
	want := []Bucket{{Key: wire.Key{Caller: "eats", Procedure: "/geocode"}, Traffic: Traffic{80, 20, 10}, Ratio: sent.Ratios[0]}}
	if got := view.Service("maps").Zones[0].Buckets; !reflect.DeepEqual(got, want) {
		t.Errorf("buckets = %+v, want %+v", got, want)
	}
}
