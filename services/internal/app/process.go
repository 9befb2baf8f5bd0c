package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"go.uber.org/fx"
)

// A Process tracks the health and the resources of one call to Run. Check and
// Defer are for constructors, and must not be called once the parts have started.
type Process struct {
	checks   []check
	deferred []func()
	stopping atomic.Bool

	announcer announcer

	insecureListen bool

	// fail ends the process. The first cause is the one that failed reports.
	fail   context.CancelCauseFunc
	failed context.Context
}

type check struct {
	name  string
	ready func() error
}

func newProcess() *Process {
	p := new(Process)
	p.announcer.conn = make(chan *nats.Conn, 1)
	p.announcer.troubles = map[string][]func() []error{}
	p.failed, p.fail = context.WithCancelCause(context.Background())
	return p
}

// Check makes /readyz fail, under this name, while ready returns an error.
func (p *Process) Check(name string, ready func() error) {
	p.checks = append(p.checks, check{name, ready})
}

// Defer frees what a constructor opened, after every role has stopped. Unlike
// an fx stop hook, it also runs when a later constructor fails.
func (p *Process) Defer(free func()) { p.deferred = append(p.deferred, free) }

func (p *Process) release() {
	for _, free := range slices.Backward(p.deferred) {
		free()
	}
}

// ready names all that is not ready, one a line.
func (p *Process) ready() error {
	if p.stopping.Load() {
		return errors.New("shutting down")
	}
	var errs []error
	for _, c := range p.checks {
		if err := c.ready(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return errors.Join(errs...)
}

// A Runner is a role, such as an aggregator.
type Runner interface {
	// Run blocks until ctx ends and the role has finished its work.
	Run(ctx context.Context) error
	// Ready says why the role cannot do its job yet. It may be called at any time.
	Ready() error
}

// Role runs the R that constructor returns, and announces it as the NATS service
// grl-<name>. If its Run ends before it is told to, the process fails.
func Role[R Runner](name string, constructor any) fx.Option {
	return fx.Options(
		fx.Provide(constructor),
		fx.Invoke(func(role R, p *Process, lc fx.Lifecycle) {
			p.Check(name, role.Ready)
			p.announcer.roles = append(p.announcer.roles, announced{name, role})
			lc.Append(p.supervise(name, role.Run))
		}),
	)
}

// supervise gives run a context of its own, so that each role has ended before
// the one that it depends on is told to stop.
func (p *Process) supervise(name string, run func(context.Context) error) fx.Hook {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	start := func() {
		go func() {
			defer close(done)
			err := run(ctx)
			switch {
			case ctx.Err() == nil && err == nil:
				p.fail(fmt.Errorf("%s stopped unasked", name))
			case ctx.Err() == nil:
				p.fail(fmt.Errorf("%s: %w", name, err))
			case err != nil && !errors.Is(err, context.Canceled):
				done <- fmt.Errorf("%s: %w", name, err)
			}
		}()
	}
	stop := func(deadline context.Context) error {
		cancel()
		select {
		case err := <-done:
			return err
		case <-deadline.Done():
			return deadline.Err()
		}
	}
	return fx.StartStopHook(start, stop)
}
