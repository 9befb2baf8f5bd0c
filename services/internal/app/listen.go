package app

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/grl/grl/streams/embedded"
)

// ListenFlags holds for every command.
type ListenFlags struct {
	InsecureListen bool `help:"Let a listener that asks for no credentials take an address beyond loopback."`
}

// Listen binds addr until the process ends, for a listener that answers whoever
// reaches it. Beyond loopback that takes --insecure-listen.
func (p *Process) Listen(name, addr string, log *slog.Logger) (net.Listener, error) {
	addr, err := p.allowOpen(name, addr, "", log)
	if err != nil {
		return nil, err
	}
	return p.ListenAnywhere(name, addr, log)
}

// ListenAnywhere is Listen for a listener that authenticates every request, or
// leaves that to the service behind it. Both log the bound address, which is
// how a caller who asked for port 0 learns it.
func (p *Process) ListenAnywhere(name, addr string, log *slog.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s listener: %w", name, err)
	}
	p.Defer(func() { _ = listener.Close() })
	logListening(log, name, listener.Addr().String())
	return listener, nil
}

// allowOpen judges the address of a listener with no authentication, and returns
// it resolved, so that a name cannot mean one thing here and another when it is
// bound. The refusal offers otherFix too, if there is one.
func (p *Process) allowOpen(name, addr, otherFix string, log *slog.Logger) (string, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s listener: %w", name, err)
	case tcp.IP.IsLoopback():
	case p.insecureListen:
		log.Warn("listening beyond loopback with no authentication", "listener", name, "addr", addr)
	default:
		if otherFix != "" {
			otherFix += ", "
		}
		return "", fmt.Errorf("%s listener: %q is beyond loopback, and asks for no credentials; listen on 127.0.0.1:%d, %sor pass --insecure-listen if only trusted hosts can reach it",
			name, addr, tcp.Port, otherFix)
	}
	return tcp.String(), nil
}

func logListening(log *slog.Logger, name, addr string) {
	log.Info("listening", "listener", name, "addr", addr)
}

// startEmbedded holds the server's listeners to the rule of Listen.
func (p *Process) startEmbedded(cfg embedded.Config) (*embedded.Server, error) {
	authenticates, err := cfg.Authenticates()
	if err == nil && !authenticates && cfg.Listen != "" {
		cfg.Listen, err = p.allowOpen("nats", cfg.Listen, "give it users with --nats-config", cfg.Logger)
	}
	if err == nil && cfg.MonitorListen != "" {
		cfg.MonitorListen, err = p.allowOpen("nats-monitor", cfg.MonitorListen, "", cfg.Logger)
	}
	if err != nil {
		return nil, err
	}
	return embedded.Start(cfg)
}
