package app

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
)

// Admin serves /metrics, /healthz and /readyz on addr, with whatever other
// parts add to the *http.ServeMux. List it first: it then stops last, and
// answers probes while the roles drain.
func Admin(addr string) fx.Option {
	return admin(addr, (*Process).Listen, func(h http.Handler) http.Handler { return h })
}

// GuardedAdmin is Admin with /metrics behind guard, so it may listen anywhere.
// Parts that add to the mux must guard their own pages.
func GuardedAdmin(addr string, guard func(http.Handler) http.Handler) fx.Option {
	return admin(addr, (*Process).ListenAnywhere, guard)
}

func admin(addr string, listen func(p *Process, name, addr string, log *slog.Logger) (net.Listener, error), guard func(http.Handler) http.Handler) fx.Option {
	return fx.Invoke(func(p *Process, lc fx.Lifecycle, mux *http.ServeMux, metrics prometheus.Gatherer, log *slog.Logger) error {
		listener, err := listen(p, "admin", addr, log)
		if err != nil {
			return err
		}
		errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
		mux.Handle("GET /metrics", guard(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
			ErrorLog:      errorLog,
			ErrorHandling: promhttp.ContinueOnError, // One bad series must not hide the rest.
		})))
		mux.Handle("GET /healthz", probe(func() error { return nil }))
		mux.Handle("GET /readyz", probe(p.ready))
		server := &http.Server{Handler: mux, ErrorLog: errorLog, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
		lc.Append(p.supervise("admin server", func(ctx context.Context) error { return serve(ctx, server, listener) }))
		return nil
	})
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// serve gives open requests a second to finish: a scrape needs no more, and a
// page that streams would never end.
func serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
