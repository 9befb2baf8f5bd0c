package app

import (
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
)

// Connect succeeds even with NATS down. The server lists the connection under
// the command's name.
func (f NATSFlags) Connect(command string, log *slog.Logger) (*nats.Conn, error) {
	// Both replicas of a role may be on a server that hangs, and must be back
	// before their last word is forgotten. Roles are few, so they can ask often.
	const pingEvery = 500 * time.Millisecond
	return bus.Connect(f.NATS, "grl "+command, log, append(f.Options(), nats.PingInterval(pingEvery))...)
}

// NATS provides a *nats.Conn to the server that the flags name.
func NATS(flags NATSFlags, command string) fx.Option {
	return fx.Provide(func(p *Process, log *slog.Logger) (*nats.Conn, error) {
		return p.adopt(flags.Connect(command, log))
	})
}

// EmbeddedNATS runs a server in this process, and provides a *nats.Conn to it.
// The process's controller reports the server's troubles.
func EmbeddedNATS(cfg embedded.Config, command string) fx.Option {
	return fx.Provide(func(p *Process, log *slog.Logger, reg prometheus.Registerer) (*nats.Conn, error) {
		cfg.Logger, cfg.Registerer = log, reg
		server, err := p.startEmbedded(cfg)
		if err != nil {
			return nil, err
		}
		p.Defer(server.Close)
		p.Troubles("controller", func() []error { return []error{server.Trouble()} })
		logListening(log, "nats", server.Addr())
		if addr := server.MonitorAddr(); addr != "" {
			logListening(log, "nats-monitor", addr)
		}
		url, options := server.Own()
		return p.adopt(bus.Connect(url, "grl "+command, log, options...))
	})
}

// adopt makes a new connection the process's own.
func (p *Process) adopt(nc *nats.Conn, err error) (*nats.Conn, error) {
	if err != nil {
		return nil, err
	}
	// A role cannot move to a new connection, so its supervisor must start it anew.
	nc.SetClosedHandler(func(nc *nats.Conn) {
		p.fail(errors.Join(errors.New("NATS closed the connection for good"), nc.LastError()))
	})
	p.Defer(func() {
		nc.SetClosedHandler(nil)
		nc.Close()
	})
	p.announcer.use(nc)
	return nc, nil
}
