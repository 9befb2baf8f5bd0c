package status

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/streams/archive"
	"github.com/grl/grl/streams/embedded"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func start(t *testing.T) (*embedded.Server, *nats.Conn) {
	server := must(embedded.Start(embedded.Config{DataDir: t.TempDir(), MonitorListen: "127.0.0.1:0"}))
	t.Cleanup(server.Close)
	nc := must(nats.Connect(server.URL()))
	t.Cleanup(nc.Close)
	return server, nc
}

func TestSurveyFindsWhatOnlyTheServerKnows(t *testing.T) {
	t.Parallel()
	server, nc := start(t)
	var proxyAsked atomic.Int32
	check(t,
		Announce(nc, aggregator, "v1.2.3", func() Report { return Report{Place: "us/a", Shards: allShards} }),
		Announce(nc, aggregator, "v1.2.3", func() Report { return Report{Place: "us/b", Shards: allShards} }),
		Announce(nc, controller, "(devel)", func() Report { return Report{Place: "us", NotReady: "warming up"} }),
		Announce(nc, "proxy", "v1.2.3", func() Report { proxyAsked.Add(1); return Report{} }),
	)
	proxyAsked.Store(0)

	// An archiver that died before three records, of which the stream keeps two.
	js := must(jetstream.New(nc))
	stream := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: archive.Stream, Subjects: []string{"grl.archive.>"}, MaxMsgs: 2}))
	must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "archiver"}))
	for range 3 {
		must(js.Publish(t.Context(), "grl.archive.us.b.0", nil))
	}

	// A subscriber that reads its greeting and nothing more.
	stuck := must(net.Dial("tcp", server.Addr()))
	defer stuck.Close()
	must(fmt.Fprint(stuck, "CONNECT {\"name\":\"stuck\",\"verbose\":false}\r\nSUB flood 1\r\nPING\r\n"))
	for heard, buf := "", make([]byte, 4096); !strings.Contains(heard, "PONG"); {
		heard += string(buf[:must(stuck.Read(buf))])
	}
	for range 24 {
		check(t, nc.Publish("flood", make([]byte, 1<<20)))
	}

	s := must(Survey(t.Context(), nc, Config{Monitors: []string{server.MonitorAddr()}, MaxLag: time.Second}))
	want := []string{
		"is not ready: warming up",
		"has slow consumers: stuck at 127.0.0.1",
		"no archiver is running: the archive stream holds 2 records for it",
		"archiver has missed 1 record",
	}
	if !slices.EqualFunc(s.Problems, want, strings.Contains) {
		t.Errorf("problems = %q, want %q", s.Problems, want)
	}
	if len(s.Zones) != 2 || *s.Zones[0].ArchiveLag != 0 || *s.Zones[1].ArchiveLag < 1 {
		t.Errorf("only us/b should lag: %+v", s.Zones)
	}
	if len(s.Roles) != 3 || s.Roles[0].Version != "v1.2.3" || proxyAsked.Load() != 0 {
		t.Errorf("the proxy was asked %d times, and the roles are %+v", proxyAsked.Load(), s.Roles)
	}
	if len(s.Servers) != 1 || s.Servers[0].Connections != 2 || s.Servers[0].JetStream.Used == 0 {
		t.Errorf("servers = %+v", s.Servers)
	}
}

func TestAnOutageDuringASurveyIsNotTakenForMissingRoles(t *testing.T) {
	t.Parallel()
	server, nc := start(t)
	must(nc.Subscribe("$SRV.STATS.grl-controller", func(*nats.Msg) { server.Close() }))
	s := must(Survey(t.Context(), nc, Config{}))
	if !slices.EqualFunc(s.Problems, []string{"NATS is unreachable"}, strings.HasPrefix) {
		t.Errorf("problems = %q", s.Problems)
	}
}
