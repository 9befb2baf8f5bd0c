// Package grlfx gives an fx application its enforcement.Limiter.
//
// The constructors in grlhttp and grlgrpc can be given to fx.Provide as they are,
// so a program compiles only the protocols that it uses.
package grlfx

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/grl/grl/enforcement"
)

// Module provides a *enforcement.Limiter from an enforcement.Config, and closes
// it after the things that depend on it have stopped. If the application has a
// prometheus.Registerer the metrics are registered there, and if it has a
// *slog.Logger that is the default logger.
func Module() fx.Option { return fx.Module("grl", fx.Provide(newLimiter)) }

type params struct {
	fx.In

	Lifecycle  fx.Lifecycle
	Config     enforcement.Config
	Logger     *slog.Logger          `optional:"true"`
	Registerer prometheus.Registerer `optional:"true"`
}

func newLimiter(p params) (*enforcement.Limiter, error) {
	p.Config.Logger = cmp.Or(p.Config.Logger, p.Logger)
	limiter, err := enforcement.New(p.Config)
	if err != nil {
		return nil, err
	}
	if p.Registerer != nil {
		if err := p.Registerer.Register(limiter.Collector()); err != nil {
			return nil, errors.Join(fmt.Errorf("grlfx: registering metrics: %w", err), limiter.Close())
		}
	}
	p.Lifecycle.Append(fx.StopHook(limiter.Close))
	return limiter, nil
}
