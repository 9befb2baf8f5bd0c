package enforcement_test

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

var blockEats = schema.Rule{Name: "block", Callers: schema.Patterns{"eats"}}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestRulesHoldFromTheFirstRequest(t *testing.T) {
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	control.answerRules("maps", blockEats)
	// One a minute, so that a slow machine earns no second request.
	control.answerRules("pay", schema.Rule{Name: "cap", Limit: 1.0 / 60})

	var l *enforcement.Limiter
	took := timed(func() { l = start(t, enforcement.Config{NATS: url, Services: []string{"maps"}}) })
	if got := l.Decide(geocode); got != (enforcement.Decision{Rule: "block"}) || took > time.Second {
		t.Errorf("New took %v, and then the first request got %+v", took, got)
	}
	l.Follow("pay", time.Minute)
	charge := enforcement.Request{Service: "pay"}
	if first, second := l.Decide(charge), l.Decide(charge); !first.Allowed || second != (enforcement.Decision{Rule: "cap"}) {
		t.Errorf("after Follow, requests got %+v and %+v", first, second)
	}
	if n := testing.AllocsPerRun(100, func() { l.Follow("pay", time.Minute) }); n != 0 {
		t.Errorf("following a known service makes %v allocations", n)
	}
}

func TestNewWaitsOnlySoLong(t *testing.T) {
	t.Parallel()
	stopped := natstest.Start(t)
	stopped.Stop()
	// The kernel accepts connections for it, and it never greets them.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { silent.Close() })
	for name, c := range map[string]struct {
		url         string
		least, most time.Duration
	}{
		"NATS is down":   {stopped.URL(), 0, time.Second},
		"NATS is silent": {"nats://" + silent.Addr().String(), 0, 2 * time.Second},
		"no controller":  {natstest.Start(t).URL(), 1400 * time.Millisecond, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var l *enforcement.Limiter
			took := timed(func() {
				l = start(t, enforcement.Config{NATS: c.url, Services: []string{"maps", "pay", "search"}})
				l.Follow("maps", time.Second) // as middleware does next
			})
			if took < c.least || took > c.most || !l.Decide(geocode).Allowed {
				t.Errorf("ready after %v, want %v to %v; then %+v", took, c.least, c.most, l.Decide(geocode))
			}
		})
	}
}

func TestCloseEndsAWaitForRules(t *testing.T) {
	t.Parallel()
	l := start(t, enforcement.Config{NATS: natstest.Start(t).URL()})
	time.AfterFunc(50*time.Millisecond, func() { l.Close() })
	if took := timed(func() { l.Follow("maps", time.Minute) }); took > 10*time.Second {
		t.Errorf("Follow took %v", took)
	}
}

func TestFollowWaitsOnceNATSIsBack(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Stop()
	connected := make(chan struct{})
	l := start(t, enforcement.Config{NATS: server.URL(), NATSOptions: []nats.Option{nats.ConnectHandler(func(*nats.Conn) { close(connected) })}})
	server.Restart()
	startPlane(t, server.URL()).answerRules("maps", blockEats)
	<-connected
	// With no service there is no report, whose success would tell that NATS is back.
	time.Sleep(pace.Interval)
	l.Follow("maps", 10*time.Second)
	if l.Decide(geocode).Allowed {
		t.Error("the first request passed")
	}
}

func TestLongLivedRulesDoNotOutlastNATS(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	startPlane(t, server.URL()).answerRules("maps", blockEats)
	l := start(t, enforcement.Config{NATS: server.URL(), Services: []string{"maps"}})
	// A request would start the doubt by itself.
	polltest.Until(t, "the rule holds", func() bool { return l.DropRatio(geocode) == 1 })
	server.Stop()
	if took := timed(func() { polltest.Until(t, "it fails open", l.FailingOpen) }); took < 4*time.Second || took > 10*time.Second {
		t.Errorf("it failed open after %v, want about 6 s", took)
	}
}
