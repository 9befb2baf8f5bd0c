// Package gateway decides requests for proxies that are not GRL's own: Envoy
// asks over gRPC, and nginx, Traefik and Caddy by forward-auth. A service in
// another language can ask for itself, in JSON.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	rlqspb "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/services/internal/gateway/descriptor"
	"github.com/grl/grl/services/internal/gateway/rlqs"
)

const (
	// maxMessageBytes leaves room for a client's longest headers in hundreds of entries.
	// A call that failed for its size would admit the request.
	maxMessageBytes  = 16 << 20
	connectionWindow = 1 << 20
	maxHeaderBytes   = 64 << 10
	streamWindow     = 64 << 10
	// maxStreams is Envoy's default limit on the open requests to a cluster.
	maxStreams       = 1024
	handshakeTimeout = 10 * time.Second
	// workers answer calls on stacks that have already grown. Any more calls at
	// once get goroutines of their own.
	workers = 128
	// heapFloor is held and never touched. A gateway's live heap is so small that it would
	// be collected many times a second, and a higher GOGC would multiply a large one.
	heapFloor = 16 << 20
	// stopTimeout bounds the wait for open streams. A decision takes at most milliseconds.
	stopTimeout = 2 * time.Second
	// rulesWait is how long the first requests to a service wait for its rules.
	rulesWait = 250 * time.Millisecond
)

// Config describes a gateway.
type Config struct {
	Mapping descriptor.Mapping
	Extras  Extras
	// These are for forward-auth, as in httprpc.Naming.
	CallerHeader, ProcedureHeader string
	TrustedProxies                []string
	// TLS, if set, protects gRPC.
	TLS credentials.TransportCredentials
	// DrainDelay is how long a stopping gateway answers while its health fails.
	DrainDelay time.Duration
}

// A Gateway answers by its Limiter.
type Gateway struct {
	server     *grpc.Server
	health     *health.Server
	listener   net.Listener
	quotas     *rlqs.Service
	drainDelay time.Duration
	log        *slog.Logger
}

// New returns a gateway that will serve gRPC on ln, and adds its HTTP endpoints to mux.
func New(cfg Config, ln net.Listener, mux *http.ServeMux, limiter *enforcement.Limiter, log *slog.Logger, reg prometheus.Registerer) (*Gateway, error) {
	mapper, err := descriptor.New(cfg.Mapping)
	if err != nil {
		return nil, err
	}
	namer, err := httprpc.NewNamer(httprpc.Naming{
		CallerHeader: cfg.CallerHeader, ProcedureHeader: cfg.ProcedureHeader,
		Routes: cfg.Mapping.Routes, TrustedProxies: cfg.TrustedProxies, Logger: log,
	})
	if err := errors.Join(err, cfg.Extras.check()); err != nil {
		return nil, err
	}
	if cfg.DrainDelay < 0 {
		return nil, errors.New("the drain delay cannot be negative")
	}
	metrics, err := newMetrics(reg)
	if err != nil {
		return nil, err
	}
	quotas, err := rlqs.New(limiter, mapper, reg)
	if err != nil {
		return nil, err
	}
	g := &Gateway{server: newServer(cfg.TLS), health: health.NewServer(), listener: ln, quotas: quotas, drainDelay: cfg.DrainDelay, log: log}
	grpc_health_v1.RegisterHealthServer(g.server, g.health)
	// The name that probes of envoyproxy/ratelimit ask for.
	g.health.SetServingStatus("ratelimit", grpc_health_v1.HealthCheckResponse_SERVING)
	envoy := &rateLimitService{limiter: limiter, mapper: mapper, extras: cfg.Extras, metrics: metrics}
	rls.RegisterRateLimitServiceServer(g, envoy)
	rlqspb.RegisterRateLimitQuotaServiceServer(g, quotas)
	reflection.Register(g.server)

	check := &httpCheck{limiter: limiter, namer: namer, answers: metrics.http}
	mux.Handle("/check", direct(check.check))
	mux.Handle("/charge", direct(check.charge))
	mux.Handle("/json", direct(envoy.serveJSON))
	mux.HandleFunc("GET /healthcheck", g.serveHealthcheck)
	mux.Handle(checkPath, &forwardAuth{limiter: limiter, namer: namer, answers: metrics.forwardAuth})
	return g, nil
}

func newServer(tls credentials.TransportCredentials) *grpc.Server {
	return grpc.NewServer(
		grpc.Creds(tls),
		grpc.ForceServerCodecV2(lenientCodec{encoding.GetCodecV2("proto")}),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.NumStreamWorkers(workers),
		// To size its windows gRPC sends a ping on nearly every call, unless it is saturated.
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		// By default a client that pings more often than every 5 minutes is cut off.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second / 2, PermitWithoutStream: true}),
	)
}

// RegisterService adds a gRPC service together with its health check.
func (g *Gateway) RegisterService(desc *grpc.ServiceDesc, impl any) {
	g.server.RegisterService(desc, impl)
	g.health.SetServingStatus(desc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
}

// serveHealthcheck answers the probes that were written for envoyproxy/ratelimit.
func (g *Gateway) serveHealthcheck(w http.ResponseWriter, r *http.Request) {
	res, _ := g.health.Check(r.Context(), new(grpc_health_v1.HealthCheckRequest)) // fails only for an unknown name
	if res.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		http.Error(w, "stopping", http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, "OK")
}

// Ready ignores NATS: without ratios the gateway admits everything, as Envoy
// would without the gateway.
func (g *Gateway) Ready() error { return nil }

// Run serves until ctx ends, then lets open calls finish and returns nil.
func (g *Gateway) Run(ctx context.Context) error {
	defer g.server.Stop()
	defer runtime.KeepAlive(make([]byte, heapFloor))
	// Quota streams never end by themselves, and must last through the drain delay.
	serving, endQuotas := context.WithCancel(context.WithoutCancel(ctx))
	var quotas sync.WaitGroup
	quotas.Go(func() { g.quotas.Run(serving) })
	defer quotas.Wait()
	defer endQuotas()
	failed := make(chan error, 1)
	go func() { failed <- g.server.Serve(g.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("gRPC on %s: %w", g.listener.Addr(), err)
	case <-ctx.Done():
	}

	g.health.Shutdown()
	g.log.Info("draining", "delay", g.drainDelay)
	time.Sleep(g.drainDelay)
	endQuotas()
	defer time.AfterFunc(stopTimeout, g.server.Stop).Stop()
	g.server.GracefulStop()
	return nil
}
