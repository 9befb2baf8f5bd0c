// Package app joins roles into a process. It holds all that they share: the
// logger, the metrics registry, the NATS connection, the admin server and the
// order of start and shutdown. Roles know nothing of it, or of fx.
//
// A command lists its parts in the order in which they start:
//
//	app.Run(ctx, env,
//		app.Admin(c.Listen),
//		app.NATS(c.NATSFlags, "aggregator"),
//		fx.Supply(aggregator.Config{Zone: zone}),
//		app.Role[*aggregator.Service]("aggregator", aggregator.New),
//	)
//
// Constructors may ask for *slog.Logger, prometheus.Registerer, *Process, the
// admin server's *http.ServeMux, and whatever the other parts provide.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/dig"
	"go.uber.org/fx"
)

// Env is a command's view of the outside. Results go to Stdout; Log writes to Stderr.
type Env struct {
	Stdout, Stderr io.Writer
	Log            *slog.Logger
	ListenFlags
}

// Run starts the parts in order and, when ctx ends or one of them fails, stops
// them in reverse. Stopping may take 15 s in all; a command that drains for
// longer adds fx.StopTimeout to its parts.
func Run(ctx context.Context, env *Env, parts ...fx.Option) error {
	p := newProcess()
	p.insecureListen = env.InsecureListen
	defer p.release()

	graph := fx.New(base(env, p), fx.Options(parts...), fx.Invoke(announce))
	if err := graph.Err(); err != nil {
		return dig.RootCause(err) // The constructor's own words, without the path that led to it.
	}
	// A signal during the start waits for it, so that shutdown has only one path.
	detached := context.WithoutCancel(ctx)
	if err := graph.Start(detached); err != nil {
		return err
	}

	select {
	case <-ctx.Done():
		env.Log.Info("shutting down")
	case <-p.failed.Done():
	}
	p.stopping.Store(true)
	stopCtx, cancel := context.WithTimeout(detached, graph.StopTimeout())
	defer cancel()
	err := graph.Stop(stopCtx)
	if err != nil && stopCtx.Err() != nil {
		err = fmt.Errorf("shutdown took more than %v", graph.StopTimeout())
	}
	return errors.Join(context.Cause(p.failed), err)
}

// Validate checks, without calling any constructor, that Run would find all
// that the parts need.
func Validate(parts ...fx.Option) error {
	return fx.ValidateApp(base(&Env{Log: slog.Default()}, newProcess()), fx.Options(parts...))
}

func base(env *Env, p *Process) fx.Option {
	return fx.Options(
		fx.NopLogger,
		fx.Supply(env.Log, p),
		fx.Provide(newRegistry, http.NewServeMux),
	)
}

func newRegistry() (prometheus.Registerer, prometheus.Gatherer) {
	reg := prometheus.NewRegistry()
	reg.MustRegister(
		// The live heap shows a leak, which the collector's cycle hides in the other figures.
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(
			collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "grl_build_info",
			Help:        "Always 1; the label is the version of the binary.",
			ConstLabels: prometheus.Labels{"version": Version()},
		}, func() float64 { return 1 }),
	)
	return reg, reg
}
