package streams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

func TestSubscribeRatios(t *testing.T) {
	nc, err := nats.Connect(natstest.Start(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		filter streams.RatioFilter
		want   []string
	}{
		{streams.RatioFilter{}, []string{"eu/a a.b", "us/a >", "malformed", "us/a a.b"}},
		{streams.RatioFilter{Zone: "US/A"}, []string{"us/a >", "malformed", "us/a a.b"}},
		{streams.RatioFilter{Service: "a.b"}, []string{"eu/a a.b", "malformed", "us/a a.b"}},
		{streams.RatioFilter{Service: ">"}, []string{"us/a >"}},
	} {
		events := make(chan string, 4)
		c.filter.Malformed = func(string, error) { events <- "malformed" }
		sub, err := streams.SubscribeRatios(nc, c.filter, func(m schema.Ratios) { events <- string(m.Zone) + " " + m.Service })
		must(err)
		must(bus.Ratios.Publish(nc, &schema.Ratios{Version: 1, Zone: "eu/a", Service: "a.b", TTLMillis: 1}))
		must(bus.Ratios.Publish(nc, &schema.Ratios{Version: 1, Zone: "us/a", Service: ">", TTLMillis: 1}))
		must(nc.Publish(bus.RatiosSubject("us/a", "a.b"), []byte("{")))
		must(bus.Ratios.Publish(nc, &schema.Ratios{Version: 1, Zone: "us/a", Service: "a.b", TTLMillis: 1}))
		for _, want := range c.want {
			select {
			case got := <-events:
				if got != want {
					t.Errorf("%+v: got %q, want %q", c.filter, got, want)
				}
			case <-time.After(30 * time.Second):
				t.Fatalf("%+v: %q never came", c.filter, want)
			}
		}
		must(nc.Flush())
		must(sub.Unsubscribe())
	}
	for _, f := range []streams.RatioFilter{{Zone: "us"}, {Zone: "us/>"}, {Service: strings.Repeat(".", 5000)}} {
		if _, err := streams.SubscribeRatios(nc, f, func(schema.Ratios) {}); err == nil {
			t.Errorf("%.40v was accepted", f)
		}
	}
}
