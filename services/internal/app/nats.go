package app

import (
	"log/slog"

	"github.com/nats-io/nats.go"
	"go.uber.org/fx"

	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/embedded"
)

// NATSFlags is embedded by each command that connects to NATS.
type NATSFlags struct {
	NATS  string `name:"nats" group:"NATS" default:"nats://127.0.0.1:4222" help:"Server URL, or several with commas between."`
	Creds string `name:"nats-creds" group:"NATS" type:"existingfile" placeholder:"FILE" help:"Credentials file."`
	CA    string `name:"nats-ca" group:"NATS" type:"existingfile" placeholder:"FILE" help:"Certificates that may sign the server's."`
	Cert  string `name:"nats-cert" group:"NATS" type:"existingfile" placeholder:"FILE" and:"nats-cert" help:"Client certificate."`
	Key   string `name:"nats-key" group:"NATS" type:"existingfile" placeholder:"FILE" and:"nats-cert" help:"Key of the client certificate."`
}

// Options returns the credentials that the flags name.
func (f NATSFlags) Options() []nats.Option {
	var opts []nats.Option
	if f.Creds != "" {
		opts = append(opts, nats.UserCredentials(f.Creds))
	}
	if f.CA != "" {
		opts = append(opts, nats.RootCAs(f.CA))
	}
	if f.Cert != "" {
		opts = append(opts, nats.ClientCert(f.Cert, f.Key))
	}
	return opts
}

// Connect returns at once, even with NATS down. The server lists the
// connection under the command's name.
func (f NATSFlags) Connect(command string, log *slog.Logger) (*nats.Conn, error) {
	return bus.Connect(f.NATS, "grl "+command, log, f.Options()...)
}

// NATS provides a *nats.Conn to the server that the flags name.
func NATS(flags NATSFlags, command string) fx.Option {
	return fx.Provide(func(p *Process, log *slog.Logger) (*nats.Conn, error) {
		return p.connect(flags, command, log)
	})
}

// EmbeddedNATS runs a server in this process, and provides a *nats.Conn to it.
func EmbeddedNATS(cfg embedded.Config, command string) fx.Option {
	return fx.Provide(func(p *Process, log *slog.Logger) (*nats.Conn, error) {
		cfg.Logger = log
		server, err := embedded.Start(cfg)
		if err != nil {
			return nil, err
		}
		p.Defer(server.Close)
		logListening(log, "nats", server.Addr())
		if addr := server.MonitorAddr(); addr != "" {
			logListening(log, "nats-monitor", addr)
		}
		return p.connect(NATSFlags{NATS: server.URL()}, command, log)
	})
}

func (p *Process) connect(flags NATSFlags, command string, log *slog.Logger) (*nats.Conn, error) {
	nc, err := flags.Connect(command, log)
	if err != nil {
		return nil, err
	}
	p.Defer(nc.Close)
	return nc, nil
}
