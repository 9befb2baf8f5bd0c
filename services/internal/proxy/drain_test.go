package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/grl/grl/streams/polltest"
)

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"echo"}}))
	defer func() { _ = conn.CloseNow() }()
	for {
		kind, data, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, data) != nil {
			return
		}
	}
}

// openWebSocket returns a connection through p, and a round trip on it.
func openWebSocket(t *testing.T, p *rig) (*websocket.Conn, func() error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, p.url, &websocket.DialOptions{Subprotocols: []string{"echo"}}) //nolint:bodyclose // conn owns it
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn, func() error {
		text := strings.Repeat("ping", 5000)
		if err := conn.Write(ctx, websocket.MessageText, []byte(text)); err != nil {
			return err
		}
		_, got, err := conn.Read(ctx)
		if err == nil && string(got) != text {
			t.Errorf("echoed %.20q", got)
		}
		return err
	}
}

// stopAccepting starts the drain and waits until it has closed the listener.
func (r *rig) stopAccepting(t *testing.T) {
	r.stop()
	polltest.Until(t, "the listener to close", func() bool {
		conn, err := net.Dial("tcp", r.addr)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}

func TestWebSocketCountsOnceAndHoldsTheDrain(t *testing.T) {
	p := start(t, Config{Upstream: serve(t, echoWebSocket, withH2C).URL, UpstreamHTTP2: true, DrainTimeout: time.Minute})
	conn, roundTrip := openWebSocket(t, p)
	p.stopAccepting(t)
	for range 100 {
		if err := roundTrip(); err != nil {
			t.Fatal(err)
		}
	}
	if asked, _ := p.seen(); len(asked) != 1 || conn.Subprotocol() != "echo" {
		t.Errorf("counted as %+v, with subprotocol %q", asked, conn.Subprotocol())
	}
	if err := conn.Close(websocket.StatusNormalClosure, ""); err != nil {
		t.Error(err)
	}
	await(t, p.stopped)
}

func TestDrainLetsRequestsFinish(t *testing.T) {
	eachProtocol(t, func(t *testing.T, client *http.Client) {
		arrived, release := make(chan struct{}), make(chan struct{})
		o := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			close(arrived)
			<-release
			fmt.Fprint(w, "done")
		})
		p := start(t, Config{Upstream: o.URL, DrainTimeout: time.Minute})
		answer := make(chan reply)
		go func() { answer <- get(client, p.url) }()
		await(t, arrived)
		p.stopAccepting(t)
		close(release)
		if res := await(t, answer); res.text != "done" {
			t.Errorf("got %s: %s", res.Status, res.text)
		}
		await(t, p.stopped)
	})
}

func TestDrainDelayServesWhileNotReady(t *testing.T) {
	t.Parallel()
	p := start(t, Config{Upstream: serve(t, sayProtocol).URL, DrainDelay: time.Second})
	p.stop()
	polltest.Until(t, "readiness to fail", func() bool { return p.Ready() != nil })
	for caller, want := range map[string]int{"eats": 200, "greedy": 429} {
		res := dial(t, p.addr).send("GET / HTTP/1.1\r\nHost: maps\r\nRpc-Caller: " + caller + "\r\n\r\n")
		if res.StatusCode != want || !res.Close {
			t.Errorf("%s got %s, closing: %v", caller, res.Status, res.Close)
		}
	}
}

func TestDrainTimeoutCutsWhatRemains(t *testing.T) {
	t.Run("WebSocket", func(t *testing.T) {
		p := start(t, Config{Upstream: serve(t, echoWebSocket).URL, DrainTimeout: 20 * time.Millisecond})
		_, roundTrip := openWebSocket(t, p)
		p.stop()
		await(t, p.stopped)
		polltest.Until(t, "the tunnel to close", func() bool { return roundTrip() != nil })
	})
	t.Run("gRPC", func(t *testing.T) {
		g := startGRPC(t, Config{DrainTimeout: 20 * time.Millisecond})
		stream := g.openEcho(g.ctx)
		wantEcho(t, stream, "open")
		g.stop()
		wantCode(t, stream.RecvMsg(new(wrapperspb.StringValue)), codes.Unavailable)
		g.wantFailures(t, nil)
	})
}
