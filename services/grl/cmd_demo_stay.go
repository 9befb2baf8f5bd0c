package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/fx"

	"github.com/grl/grl/loadtest/demo"
	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/console"
)

// stay runs grl standalone in a temporary folder, with a town's traffic.
func (c *demoCmd) stay(ctx context.Context, env *app.Env, log *slog.Logger) error {
	listen, err := onLoopback(c.Listen)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "grl-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(env.Stderr, "Generating four weeks of history, and starting the control plane.")
	files, err := demo.Found(ctx, dir, time.Now())
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}

	s := standaloneCmd{Rules: files.Rules, Policies: files.Policies, Data: files.Data, Listen: listen, NATSListen: "127.0.0.1:0"}
	if s.MonitorListen, err = onLoopback("127.0.0.1:0"); err != nil {
		return err
	}
	s.RLCInterval.Duration, s.Retention.Duration = time.Minute, store.DefaultRetention
	if s.stream, err = s.limits(0); err != nil {
		return err
	}
	secret := rand.Text()
	if s.access.Token, err = console.NewToken(secret); err != nil {
		return err
	}
	quiet := *env
	quiet.Log = log
	return app.Run(ctx, &quiet, s.parts(), fx.Invoke(func(lc fx.Lifecycle, nc *nats.Conn) error {
		town, err := demo.NewTown("nats://"+nc.ConnectedAddr(), log)
		if err != nil {
			return err
		}
		lc.Append(fx.StartStopHook(func() {
			town.Start()
			// The token is good for this run alone, and a browser sends no fragment.
			fmt.Fprintf(env.Stdout, "The console, signed in:\n\n  http://%s/#/?token=%s\n\n", s.Listen, secret)
			fmt.Fprintln(env.Stderr, "One caller of maps surges each minute. Ctrl-C stops the demo.")
		}, town.Stop))
		return nil
	}))
}

// onLoopback returns addr with a port in place of 0, so that a link can name it.
func onLoopback(addr string) (string, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	if !tcp.IP.IsLoopback() {
		return "", fmt.Errorf("--listen: the demo stays on loopback, and %s is beyond it", addr)
	}
	listener, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}
