package main

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func TestWatchPrintsALineForEachEntry(t *testing.T) {
	var got strings.Builder
	for _, ratios := range [][]schema.Ratio{nil, {
		{Caller: "eats", Procedure: "/geocode", Drop: 1.0 / 3, Rule: "eats-geocode"},
		{Caller: "rides", Procedure: "/eta", Drop: 0.8, Rule: "all", ShadowDrop: 0.18, ShadowRule: "trial"},
		{Caller: "\x1b[2J\nforged", Procedure: "/"},
		{Caller: "*", Procedure: "/files/*", ShadowDrop: 0.5, Rule: "files", Pattern: true},
	}} {
		noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
		if err := new(watchCmd).print(&got, noon, schema.Ratios{Zone: "us/a", Service: "maps", Ratios: ratios}); err != nil {
			t.Fatal(err)
		}
	}
	const want = `12:00:00  us/a  maps  no drops
12:00:00  us/a  maps  eats  /geocode  drop 33.3% (eats-geocode)
12:00:00  us/a  maps  rides  /eta  drop 80.0% (all)  shadow 18.0% (trial)
12:00:00  us/a  maps  \x1b[2J\nforged  /  no drops
12:00:00  us/a  maps  *  /files/*  shadow 50.0% (files)
`
	if got.String() != want {
		t.Errorf("got:\n%s", &got)
	}
}

func TestWatchOutlivesAnOutageAndJunkAndFilters(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Stop()
	l := launch(t, "watch", "--nats", server.URL(), "--service", "maps.v2", "--zone", "us/a", "--json")
	l.stderr.Await(t, "level=WARN.*NATS")

	server.Restart()
	nc, err := nats.Connect(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	send := func(subject string, data []byte) {
		if err := nc.Publish(subject, data); err != nil {
			t.Fatal(err)
		}
	}
	polltest.Until(t, "a complaint about junk", func() bool {
		send(bus.RatiosSubject("us/a", "maps.v2"), []byte("junk"))
		return strings.Contains(l.stderr.String(), "malformed")
	})

	message := func(zone schema.Zone, service string) schema.Ratios {
		return schema.Ratios{Version: schema.RatiosVersion, Zone: zone, Service: service, TTLMillis: 5000,
			Ratios: []schema.Ratio{{Caller: "eats", Procedure: "/geocode", Drop: 0.5, Rule: "r"}}}
	}
	want := message("us/a", "maps.v2")
	for _, m := range []schema.Ratios{message("us/b", "maps.v2"), message("us/a", "maps"), want} {
		data, err := json.Marshal(m)
		if err != nil {
			t.Fatal(err)
		}
		send(bus.RatiosSubject(m.Zone, m.Service), data)
	}
	l.stdout.Await(t, "\n")
	l.terminate(t)
	var got schema.Ratios
	if err := json.Unmarshal([]byte(l.stdout.String()), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("printed %s (%v), want only %+v", &l.stdout, err, want)
	}
}
