// Package bus carries the loop's messages over NATS: connections, subjects, and
// typed publish and subscribe. It is not offered to other programs.
package bus

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/streams/retry"
)

// Connect returns a connection that outlasts any outage and never replays stale
// messages. It succeeds with NATS down, and connects when it can. The library
// still closes it for good on an error that it does not know, such as a payload
// over a bound that was lowered since.
func Connect(url, name string, log *slog.Logger, extra ...nats.Option) (*nats.Conn, error) {
	if err := checkLogins(url); err != nil {
		return nil, err
	}
	outage := retry.Outage{Log: log, Began: "NATS is unreachable; retrying", Ended: "NATS is reachable"}
	lost := func(_ *nats.Conn, err error) {
		if err != nil { // there is none when we close the connection ourselves
			outage.Note(err)
		}
	}
	found := func(nc *nats.Conn) { outage.Note(nil, "server", nc.ConnectedAddr()) }
	options := []nats.Option{
		nats.Name(name),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectJitter(250*time.Millisecond, 500*time.Millisecond),
		nats.ReconnectBufSize(-1),
		// A silent server is left in 2 to 3 s, which is about as long as a silent
		// client still counts.
		nats.PingInterval(time.Second),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(time.Second),
		nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(lost),
		nats.ReconnectErrHandler(lost),
		nats.ConnectHandler(found),
		nats.ReconnectHandler(found),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Warn("NATS reported an error", "error", err)
		}),
	}
	nc, err := nats.Connect(url, append(options, extra...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return nc, nil
}
