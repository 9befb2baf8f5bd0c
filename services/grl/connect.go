package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/rulestore"
)

// connectNow is for commands that do one job and end: unlike a role, they do not
// wait for NATS to come up.
func connectNow(flags app.NATSFlags, command string) (*nats.Conn, error) {
	nc, err := bus.Connect(flags.NATS, "grl "+command, slog.New(slog.DiscardHandler), append(flags.Options(), nats.RetryOnFailedConnect(false))...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("%w; check --nats-user and its password, --nats-nkey or --nats-creds", err)
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%w; check that --nats-ca signed the server's certificate, and that --nats has a name from it", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w; check that grl standalone or NATS is running, and that --nats names it", err)
	}
	return nc, nil
}

// openRuleStore returns the store, and the connection that the caller must close.
func openRuleStore(flags app.NATSFlags, command string) (*rulestore.Store, *nats.Conn, error) {
	nc, err := connectNow(flags, command)
	if err != nil {
		return nil, nil, err
	}
	store, err := rulestore.New(nc, rulestore.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		nc.Close()
	}
	return store, nc, err
}
