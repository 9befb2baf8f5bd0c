package app_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/fx"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
)

type role struct {
	run  func(context.Context) error
	warm atomic.Bool
}

func (r *role) Run(ctx context.Context) error { return r.run(ctx) }

func (r *role) Ready() error {
	if !r.warm.Load() {
		return errors.New("warming up")
	}
	return nil
}

// fx tells roles apart by type.
type (
	first  struct{ *role }
	second struct{ *role }
)

func both(a, b *role) fx.Option {
	return fx.Options(
		app.Role[first]("first", func() first { return first{a} }),
		app.Role[second]("second", func() second { return second{b} }),
	)
}

// onStop returns a role that idles until it is told to stop, and then calls f.
func onStop(f func() error) *role {
	return &role{run: func(ctx context.Context) error {
		<-ctx.Done()
		return f()
	}}
}

func idle() *role { return onStop(func() error { return nil }) }

// start runs a process with an admin server. stop ends it as a signal would.
func start(t *testing.T, parts ...fx.Option) (url string, stop func() error) {
	t.Helper()
	var log apptest.Output
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- app.Run(ctx, &app.Env{Log: app.LogFlags{}.Logger(&log)}, app.Admin("127.0.0.1:0"), fx.Options(parts...))
	}()
	return "http://" + log.Addr(t, "admin"), func() error {
		cancel()
		return <-done
	}
}

func expect(t *testing.T, url string, wantStatus int, wantBody string) {
	t.Helper()
	if status, body := apptest.Get(t, url); status != wantStatus || body != wantBody {
		t.Errorf("%s = %d %q, want %d %q", url, status, body, wantStatus, wantBody)
	}
}

func TestEndpoints(t *testing.T) {
	a, b := idle(), idle()
	url, stop := start(t, both(a, b))

	expect(t, url+"/healthz", http.StatusOK, "ok\n")
	expect(t, url+"/readyz", http.StatusServiceUnavailable, "first: warming up\nsecond: warming up\n")
	a.warm.Store(true)
	expect(t, url+"/readyz", http.StatusServiceUnavailable, "second: warming up\n")
	b.warm.Store(true)
	expect(t, url+"/readyz", http.StatusOK, "ok\n")
	if _, body := apptest.Get(t, url+"/metrics"); !strings.Contains(body, "grl_build_info{version=") {
		t.Errorf("/metrics lacks grl_build_info:\n%s", body)
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestShutdownIsInReverseAndProbesAnswerMeanwhile(t *testing.T) {
	var order apptest.Output
	drained := make(chan struct{})
	url, stop := start(t,
		fx.Invoke(func(p *app.Process) { p.Defer(func() { fmt.Fprint(&order, "released") }) }),
		both(
			onStop(func() error {
				fmt.Fprint(&order, "first ")
				return context.Canceled // As good as nil.
			}),
			onStop(func() error {
				fmt.Fprint(&order, "draining ")
				<-drained
				fmt.Fprint(&order, "second ")
				return nil
			}),
		))
	stopped := make(chan error)
	go func() { stopped <- stop() }()

	order.Await(t, "draining")
	expect(t, url+"/readyz", http.StatusServiceUnavailable, "shutting down\n")
	expect(t, url+"/healthz", http.StatusOK, "ok\n")
	close(drained)
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	if got, want := order.String(), "draining second first released"; got != want {
		t.Errorf("order = %q, want %q", got, want)
	}
}

func TestFailureEndsTheProcessWithAPlainCause(t *testing.T) {
	cause := errors.New("disk full")
	for want, parts := range map[string]fx.Option{
		"second: disk full": both(idle(), &role{run: func(context.Context) error { return cause }}),
		"NATS closed the connection for good": fx.Options(
			app.NATS(app.NATSFlags{NATS: natstest.Start(t).URL()}, "test"), fx.Invoke((*nats.Conn).Close),
		),
		"second stopped unasked": both(idle(), &role{run: func(context.Context) error { return nil }}),
		"opening: disk full": fx.Options(
			fx.Provide(func() (*role, error) { return nil, fmt.Errorf("opening: %w", cause) }),
			app.Role[first]("first", func(r *role) first { return first{r} }),
		),
	} {
		t.Run(want, func(t *testing.T) {
			released := false
			err := app.Run(t.Context(), &app.Env{Log: app.LogFlags{}.Logger(t.Output())},
				fx.Invoke(func(p *app.Process) { p.Defer(func() { released = true }) }), parts)
			if err == nil || err.Error() != want || !released {
				t.Errorf("error = %v, released = %v", err, released)
			}
		})
	}
}

func TestABadShutdownIsReported(t *testing.T) {
	stuck := onStop(func() error {
		<-t.Context().Done()
		return nil
	})
	for want, parts := range map[string]fx.Option{
		"first: lost 3 records":        both(onStop(func() error { return errors.New("lost 3 records") }), idle()),
		"shutdown took more than 10ms": fx.Options(both(idle(), stuck), fx.StopTimeout(10*time.Millisecond)),
	} {
		_, stop := start(t, parts)
		if err := stop(); err == nil || err.Error() != want {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestValidateFindsAMissingPart(t *testing.T) {
	needy := app.Role[first]("first", func(r *role) first { return first{r} })
	if app.Validate(needy) == nil {
		t.Error("nothing provides *role, yet the graph passed")
	}
	if err := app.Validate(needy, fx.Provide(idle)); err != nil {
		t.Error(err)
	}
}
