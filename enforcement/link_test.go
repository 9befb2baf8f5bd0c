package enforcement_test

import (
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func TestStartsAndServesWithNATSDown(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Stop()
	var log journal
	l := start(t, enforcement.Config{NATS: server.URL(), Logger: log.logger()})
	if !l.Decide(geocode).Allowed || !l.FailingOpen() {
		t.Error("not failing open with NATS down")
	}
	polltest.Until(t, "reports are lost, not kept", func() bool { return metric(t, l, "grl_reports_lost_total") >= 2 })

	server.Restart()
	startPlane(t, server.URL()).answer("maps", time.Minute, block)
	polltest.Until(t, "drops begin", func() bool { return !l.Decide(geocode).Allowed })
	if n := log.count("NATS is unreachable"); n != 1 {
		t.Errorf("%d log lines for one outage", n)
	}
}

func TestAConnectionThatIsClosedForGoodIsReplaced(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	plane, conns := startPlane(t, server.URL()), make(chan *nats.Conn, 2)
	plane.answer("maps", time.Second)
	l := start(t, enforcement.Config{NATS: server.URL(), NATSOptions: []nats.Option{nats.ConnectHandler(func(nc *nats.Conn) { conns <- nc })}})
	polltest.Until(t, "ratios are live", func() bool { return l.Decide(geocode).Allowed && !l.FailingOpen() })

	(<-conns).Close()
	plane.answer("maps", time.Minute, block)
	polltest.Until(t, "drops begin", func() bool { return !l.Decide(geocode).Allowed })
}

type dialerFunc func(network, address string) (net.Conn, error)

func (f dialerFunc) Dial(network, address string) (net.Conn, error) { return f(network, address) }

func TestAReplacementThatComesAfterCloseGaveUpIsNotUsed(t *testing.T) {
	t.Parallel()
	var slow atomic.Bool
	conns, dialling := make(chan *nats.Conn, 2), make(chan struct{})
	l := start(t, enforcement.Config{NATS: natstest.Start(t).URL(), NATSOptions: []nats.Option{
		nats.ConnectHandler(func(nc *nats.Conn) { conns <- nc }),
		nats.SetCustomDialer(dialerFunc(func(network, address string) (net.Conn, error) {
			if slow.Swap(false) {
				close(dialling)
				time.Sleep(1500 * time.Millisecond)
			}
			return net.Dial(network, address)
		})),
	}})
	first := <-conns
	slow.Store(true)
	first.Close()
	l.Decide(geocode)
	<-dialling
	l.Close()
	if second := <-conns; !second.IsClosed() || second.Stats().OutMsgs > 0 {
		t.Errorf("the new connection is %v, and sent %d messages with nothing to bound the wait", second.Status(), second.Stats().OutMsgs)
	}
}

// A deafDialer connects to the real server. Once armed, it goes deaf at the next
// large write: from then on writes go to a pipe that nobody reads, as if the
// peer's buffers were full.
type deafDialer struct {
	armed, deaf atomic.Bool
}

type deafConn struct {
	net.Conn
	dialer *deafDialer
	unread net.Conn
}

func (d *deafDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	unread, _ := net.Pipe()
	return &deafConn{conn, d, unread}, nil
}

func (c *deafConn) Write(p []byte) (int, error) {
	if len(p) > 64<<10 && c.dialer.armed.Load() {
		c.dialer.deaf.Store(true)
	}
	if c.dialer.deaf.Load() {
		return c.unread.Write(p)
	}
	return c.Conn.Write(p)
}

func (c *deafConn) SetWriteDeadline(t time.Time) error { return c.unread.SetWriteDeadline(t) }
func (c *deafConn) SetDeadline(t time.Time) error      { return c.unread.SetDeadline(t) }

func TestPeerThatStopsReading(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	control := startPlane(t, url)
	control.answer("maps", time.Minute, block)
	dialer := new(deafDialer)
	// Pings would end the connection too, and hide a Close that waits for each report.
	l := start(t, enforcement.Config{NATS: url, NATSOptions: []nats.Option{nats.SetCustomDialer(dialer), nats.PingInterval(time.Hour)}})

	// Enough names for dozens of large reports, each of which can block.
	const services = 30
	long := strings.Repeat("p", 250)
	flood := func() {
		for i := range services * 600 {
			l.Decide(enforcement.Request{Service: strconv.Itoa(i % services), Procedure: strconv.Itoa(i) + long})
		}
	}
	flood()
	polltest.Until(t, "drops begin and every service is subscribed", func() bool {
		offered, _ := control.heard(strconv.Itoa(services - 1))
		return !l.Decide(geocode).Allowed && offered > 0
	})
	dialer.armed.Store(true)
	flood()
	polltest.Until(t, "a report blocks", dialer.deaf.Load)

	done := make(chan struct{})
	go func() {
		defer close(done)
		// Known buckets, new buckets and new services all go on.
		for i := range 1000 {
			if l.Decide(enforcement.Request{Service: "maps", Caller: strconv.Itoa(i % 500)}).Allowed {
				t.Error("the ratios in force were lost")
				break
			}
		}
		if !l.Decide(enforcement.Request{Service: "new"}).Allowed {
			t.Error("a new service was dropped")
		}
		l.Close()
	}()
	select {
	case <-done:
	case <-time.After(15 * time.Second):
		t.Error("Decide or Close waits for the peer")
		dialer.armed.Store(false)
		dialer.deaf.Store(false)
		<-done
	}
	if metric(t, l, "grl_reports_lost_total") == 0 {
		t.Error("no report is counted as lost")
	}
}
