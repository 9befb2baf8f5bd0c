package gateway

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/grl/grl/services/internal/gateway/descriptor"
)

type statuses = []rls.RateLimitResponse_Code

func (r *rig) expect(req *rls.RateLimitRequest, want ...rls.RateLimitResponse_Code) {
	r.t.Helper()
	res := r.ask(req)
	var got statuses
	for _, s := range res.GetStatuses() {
		got = append(got, s.GetCode())
	}
	if !slices.Equal(got, want) || res.GetOverallCode() != slices.Max(want) {
		r.t.Errorf("%.200s: %v %v, want %v", req, res.GetOverallCode(), got, want)
	}
}

func TestEachDescriptorGetsItsStatusInOrder(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.expect(request("caller=eats procedure=/geocode"), ok)
	r.expect(request("caller=greedy procedure=/geocode"), over)
	r.expect(request("caller=greedy", "procedure=/geocode"), over, ok)
	r.expect(request("procedure=/geocode", "caller=greedy"), ok, over)
	r.expect(request("address=10.0.0.7", "caller=eats", "procedure=/secret"), ok, ok, over)
	for _, path := range []string{"/a/../secret", "//secret", "/%73ecret", "/secret?q=" + strings.Repeat("x", 60<<10)} {
		r.expect(request("procedure="+path), over)
	}
	unknown := request("caller=greedy")
	unknown.Domain = "elsewhere"
	r.expect(unknown, ok)
}

func TestARefusalCarriesItsHeaders(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	var got []string
	for _, h := range r.ask(request("caller=greedy", "caller=greedy procedure=/a")).GetResponseHeadersToAdd() {
		got = append(got, h.GetKey()+": "+h.GetValue())
	}
	if want := []string{"Retry-After: 1", "Grl-Rule: no%20greed"}; !slices.Equal(got, want) {
		t.Errorf("headers %q, want %q", got, want)
	}
	if headers := r.ask(request("caller=eats")).GetResponseHeadersToAdd(); len(headers) > 0 {
		t.Errorf("an admitted request got %v", headers)
	}
	r.expectSum(1, "grl_gateway_answers_total", "rls", "ok")
	r.expectSum(1, "grl_gateway_answers_total", "rls", "over_limit")
}

func TestSeveralDescriptorsAreOneRequestKnownByItsPath(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.expect(request("address=10.0.0.7", "caller=eats", "procedure=/geocode", "caller=eats procedure=/geocode", "plan=free"), ok, ok, ok, ok, ok)
	r.expectSum(1, "grl_requests_total")
	r.expectSum(1, "grl_requests_total", "eats", "/geocode", "admitted")
}

func TestHits(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	for caller, c := range map[string]struct {
		request uint32
		own     *wrapperspb.UInt64Value
		want    float64
	}{
		"unset":   {0, nil, 1},
		"request": {5, nil, 5},
		"own":     {5, wrapperspb.UInt64(7), 7},
		"look":    {5, wrapperspb.UInt64(0), 0},
		"huge":    {0, wrapperspb.UInt64(1 << 40), math.MaxUint32},
	} {
		req := request("caller=" + caller)
		req.HitsAddend, req.Descriptors[0].HitsAddend = c.request, c.own
		r.expect(req, ok)
		r.expectSum(c.want, "grl_requests_total", caller)
	}

	req := request("caller=greedy")
	req.Descriptors[0].HitsAddend = wrapperspb.UInt64(0)
	r.expect(req, over)
	req.Descriptors[0].HitsAddend, req.Descriptors[0].IsNegativeHits = wrapperspb.UInt64(3), true
	r.expect(req, ok)
	r.expectSum(0, "grl_requests_total", "greedy")
	r.expectSum(1, "grl_gateway_ignored_total", "negative_hits")
}

func TestCase16AnOverrideWithNoUnitGetsADecision(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	for caller, want := range map[string]rls.RateLimitResponse_Code{"eats": ok, "greedy": over} {
		for _, limit := range []*common.RateLimitDescriptor_RateLimitOverride{{}, {RequestsPerUnit: 10}, {RequestsPerUnit: 10, Unit: 99}} {
			req := request("caller=" + caller)
			req.Descriptors[0].Limit = limit
			r.expect(req, want)
		}
	}
	r.expectSum(6, "grl_gateway_ignored_total", "limit_override")
}

func TestAMappingNamesOtherKeys(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Mapping: descriptor.Mapping{ServiceKeys: []string{"cluster"}, CallerKeys: []string{"source"}, ProcedureKeys: []string{"PATH"}}})
	req := request("cluster=pay source=greedy", "cluster=maps PATH=//secret", "source=greedy", "cluster=maps source=eats")
	req.Domain = "mesh"
	r.expect(req, ok, over, ok, ok)
	for _, service := range []string{"pay", "maps", "mesh"} {
		r.expectSum(1, "grl_requests_total", service)
	}
}

func TestBadRequestsGetTheProtocolsError(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	for cause, req := range map[string]*rls.RateLimitRequest{
		"domain has 0 bytes":         {},
		"domain has 129 bytes":       {Domain: strings.Repeat("d", 129)},
		"0 descriptors":              request(),
		"1025 descriptors":           request(slices.Repeat([]string{"a=b"}, 1025)...),
		"descriptors[1]: 65 entries": request("a=b", strings.Repeat("a=b ", 65)),
	} {
		if _, err := r.try(req); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want InvalidArgument with %q", err, cause)
		}
	}
	if _, err := r.try(request("a=" + strings.Repeat("b", 17<<20))); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a message of 17 MiB: %v", err)
	}
	// Field 2 should hold a descriptor.
	garbled := &common.RateLimitDescriptor_Entry{Key: "maps", Value: "\x0a\x7f"}
	if err := r.conn.Invoke(t.Context(), rls.RateLimitService_ShouldRateLimit_FullMethodName, garbled, new(rls.RateLimitResponse)); status.Code(err) != codes.Internal {
		t.Errorf("a garbled message: %v", err)
	}
	r.expectSum(0, "grl_requests_total")
	r.expectSum(5, "grl_gateway_answers_total", "rls", "invalid")
	r.expect(request(slices.Repeat([]string{strings.Repeat("a=b ", 64)}, 64)...), slices.Repeat(statuses{ok}, 64)...)
}

func TestCase24NothingThatAClientSendsFailsTheCall(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.expect(request("caller=greedy", ""), over, ok)
	r.expect(request("", "caller=greedy", "=b"), ok, over, ok)
	r.expect(request("caller=greedy", "a="+strings.Repeat("b", 2<<20)), over, ok)
	whole := request("")
	whole.Domain = "closed"
	r.expect(whole, over)
}

func TestStoppingFailsHealthWhileItStillAnswers(t *testing.T) {
	t.Parallel()
	r := start(t, Config{DrainDelay: time.Second})
	client := grpc_health_v1.NewHealthClient(r.conn)
	for _, name := range []string{"", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"} {
		if res, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name}); res.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("health of %q: %v, %v", name, res, err)
		}
	}
	if status, _ := r.check("GET /healthcheck"); status != http.StatusOK {
		t.Errorf("/healthcheck: %d", status)
	}
	// This stream never ends, and must not hold the gateway up.
	watch := must(client.Watch(t.Context(), new(grpc_health_v1.HealthCheckRequest)))
	must(watch.Recv())
	stopped := make(chan error)
	go func() { stopped <- r.stop() }()
	if got := must(watch.Recv()).GetStatus(); got != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("health while stopping: %v", got)
	}
	if status, _ := r.check("GET /healthcheck"); status != http.StatusInternalServerError {
		t.Errorf("/healthcheck while stopping: %d", status)
	}
	r.expect(request("caller=greedy"), over)
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
