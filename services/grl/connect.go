package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/live"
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

// A ruleDesk is a connection, and the rule store on it.
type ruleDesk struct {
	*rulestore.Store
	nc *nats.Conn
}

func openRuleDesk(flags app.NATSFlags, command string) (ruleDesk, error) {
	nc, err := connectNow(flags, command)
	if err != nil {
		return ruleDesk{}, err
	}
	store, err := rulestore.New(nc, rulestore.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		nc.Close()
	}
	return ruleDesk{store, nc}, err
}

func (d ruleDesk) close() { d.nc.Close() }

// documents returns one service's document, or all if service is empty. Like
// List, it may return the last good rules together with an error.
func (d ruleDesk) documents(ctx context.Context, service string) ([]rulestore.Document, error) {
	if service == "" {
		return d.List(ctx)
	}
	doc, err := d.Get(ctx, service)
	return []rulestore.Document{doc}, err
}

// storeFailed reports whether a read's error leaves nothing to show.
func storeFailed(err error) bool { return err != nil && !errors.Is(err, rulestore.ErrUnreadable) }

// listen returns the traffic of these services. It takes live.Settle.
func (d ruleDesk) listen(ctx context.Context, services ...string) ([]live.Service, error) {
	views := make([]*live.View, len(services))
	for i, service := range services {
		view, err := live.Watch(d.nc, service)
		if err != nil {
			return nil, err
		}
		defer view.Close()
		views[i] = view
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(live.Settle):
	}
	traffic := make([]live.Service, len(services))
	for i, view := range views {
		// Without leave to hear totals, every service would look idle.
		if err := cmp.Or(view.Missed(), d.nc.LastError()); err != nil {
			return nil, fmt.Errorf("listen to current traffic: %w", err)
		}
		traffic[i] = view.Service(services[i])
	}
	return traffic, nil
}
