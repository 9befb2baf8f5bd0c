package enforcement_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func TestNewNamesTheBadSetting(t *testing.T) {
	for want, cfg := range map[string]enforcement.Config{
		"want region/zone": {Zone: "us"},
		"connect to NATS":  {Zone: zone, NATS: "nats://127.0.0.1:port"},
	} {
		if _, err := enforcement.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", cfg, err, want)
		}
	}
}

func TestDecisionsMetricsAndReportsAgree(t *testing.T) {
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	control.answer("maps", time.Minute,
		schema.Ratio{Caller: "eats", Procedure: "/geocode", Drop: 1, Rule: "hard"},
		schema.Ratio{Caller: "rides", Procedure: "*", Pattern: true, ShadowDrop: 1, Rule: "soft"})
	l := start(t, enforcement.Config{NATS: url, Services: []string{"maps"}})
	polltest.Until(t, "ratios come ahead of any request", func() bool { return !l.FailingOpen() })

	for _, c := range []struct {
		request enforcement.Request
		want    enforcement.Decision
		labels  []string
	}{
		{geocode, enforcement.Decision{Rule: "hard"}, []string{"eats", "dropped"}},
		{
			enforcement.Request{Service: "maps", Caller: "rides", Procedure: "/eta", Cost: 10},
			enforcement.Decision{Allowed: true, Shadow: true, Rule: "soft"}, []string{"rides", "shadow_dropped"},
		},
		{
			enforcement.Request{Service: "maps", Procedure: "/\xff\n", Cost: 100},
			enforcement.Decision{Allowed: true}, []string{"unknown", "/\uFFFD\uFFFD", "admitted"},
		},
	} {
		if got := l.Decide(c.request); got != c.want {
			t.Errorf("%+v: %+v, want %+v", c.request, got, c.want)
		}
		if got := metric(t, l, "grl_requests_total", c.labels...); got != float64(max(c.request.Cost, 1)) {
			t.Errorf("%+v: counted %v under %q", c.request, got, c.labels)
		}
	}
	if got := metric(t, l, "grl_requests_total"); got != 111 {
		t.Errorf("the outcomes add up to %v, want 111", got)
	}

	for range 2 {
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
	}
	polltest.Until(t, "the final report comes", func() bool { _, final := control.heard("maps"); return final })
	if offered, _ := control.heard("maps"); offered != 111 {
		t.Errorf("reports add up to %d, want 111", offered)
	}
	if !l.Decide(geocode).Allowed {
		t.Error("a closed limiter dropped a request")
	}
}

func TestExpiryFailsOpenWithOneLogLine(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	control.answer("maps", 3*time.Second, block)
	var log journal
	l := start(t, enforcement.Config{NATS: url, Logger: log.logger()})
	polltest.Until(t, "drops begin", func() bool { return !l.Decide(geocode).Allowed })
	control.fallSilent()
	if metric(t, l, "grl_failing_open") != 0 || log.count("failing open") != 0 {
		t.Error("a healthy start counts as failing open")
	}

	polltest.Until(t, "it is logged", func() bool { return log.count("failing open") > 0 })
	if !l.Decide(geocode).Allowed || metric(t, l, "grl_failing_open") != 1 {
		t.Error("expired ratios still hold")
	}
	// Two more reports are at least a second in which it could say so again.
	sent := metric(t, l, "grl_reports_sent_total")
	polltest.Until(t, "more reports ask for ratios", func() bool { return metric(t, l, "grl_reports_sent_total") >= sent+2 })
	control.answer("maps", time.Minute, block)
	polltest.Until(t, "the recovery is logged", func() bool { return log.count("no longer failing open") == 1 })
	if n := log.count("failing open"); n != 1 || l.Decide(geocode).Allowed {
		t.Errorf("%d warnings, then %+v; want one, then a drop", n, l.Decide(geocode))
	}
}

func TestMalformedRatiosAreCountedAndSkipped(t *testing.T) {
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	control.answer("maps", time.Minute, block)
	l := start(t, enforcement.Config{NATS: url})
	polltest.Until(t, "drops begin", func() bool { return !l.Decide(geocode).Allowed })
	bad := []string{
		``, `null`, `{"version":1`, strings.Repeat("[", 100_000),
		`{"version":2,"service":"maps","zone":"us/a","ttl_ms":5000}`,
		`{"version":1,"service":"maps","zone":"eu/a","ttl_ms":5000}`,
	}
	for _, text := range bad {
		if err := control.nc.Publish(bus.RatiosSubject(zone, "maps"), []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	polltest.Until(t, "all are counted", func() bool { return metric(t, l, "grl_malformed_ratios_total") == float64(len(bad)) })
	if l.Decide(geocode).Allowed {
		t.Error("a malformed message ended the ratios in force")
	}
}

func TestOddServiceNamesGetTheirOwnRatios(t *testing.T) {
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	l := start(t, enforcement.Config{NATS: url})
	names := []string{"maps.v1", "maps=2Ev1", "Maps", "*", ">", ".", "a b\r\n", "地图", "\xff", "", strings.Repeat(".", 5000)}
	for i, name := range names {
		ratio := block
		ratio.Rule = strconv.Itoa(i)
		control.answer(schema.Bucket{Service: name}.Clean().Service, time.Minute, ratio)
	}
	for i, name := range names {
		polltest.Until(t, "service "+strconv.Itoa(i)+" has its ratios", func() bool {
			return l.Decide(enforcement.Request{Service: name}).Rule == strconv.Itoa(i)
		})
	}
	if n := metric(t, l, "grl_malformed_ratios_total"); n != 0 {
		t.Errorf("%v messages went astray", n)
	}
}
