package grlfx_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/grlfx"
	"github.com/grl/grl/enforcement/grlgrpc"
	"github.com/grl/grl/enforcement/grlhttp"
	"github.com/grl/grl/streams/natstest"
)

// A limiter that the module failed to close would be a leak.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheModuleFeedsTheMiddlewareAndRegistersMetrics(t *testing.T) {
	registry := prometheus.NewRegistry()
	var limit func(http.Handler) http.Handler
	app := fxtest.New(t,
		grlfx.Module(),
		fx.Supply(enforcement.Config{NATS: natstest.Start(t).URL(), Zone: "us/a"}),
		fx.Supply(grlhttp.ServerConfig{Service: "maps"}, grlgrpc.ServerConfig{Service: "maps"}),
		fx.Provide(grlhttp.Middleware, grlgrpc.ServerInterceptors, func() prometheus.Registerer { return registry }),
		fx.Populate(&limit, new(grpc.UnaryServerInterceptor), new(grpc.StreamServerInterceptor)),
	)
	defer app.RequireStart().RequireStop()

	limit(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/geocode", nil))
	if n, err := testutil.GatherAndCount(registry, "grl_requests_total"); n == 0 || err != nil {
		t.Errorf("%d series of grl_requests_total (%v)", n, err)
	}
}

func TestTheModuleNeedsOnlyAGoodConfig(t *testing.T) {
	cfg := enforcement.Config{NATS: natstest.Start(t).URL(), Zone: "us/a"}
	var limiter *enforcement.Limiter
	fxtest.New(t, grlfx.Module(), fx.Supply(cfg), fx.Populate(&limiter)).RequireStart().RequireStop()

	cfg.Zone = "nowhere"
	if err := fx.New(fx.NopLogger, grlfx.Module(), fx.Supply(cfg), fx.Populate(&limiter)).Err(); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Errorf("a bad zone: %v", err)
	}
}
