//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlqs "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/grl/grl/enforcement"
)

const churnRules = `
service: web
rules:
  - {name: total, limit: 20, shed: fair}
  - {name: each-caller, per: caller, limit: 5}
  - {name: each-path, per: procedure, limit: 2, mode: shadow}
`

const churnStep = 50 * time.Millisecond

// churn is light traffic whose names, connections, rules and clients do not come
// back. So whatever is kept for one of them for ever shows as growth.
type churn struct {
	*fleet
	standalone, gateway *process
	proxy, passing      proxy
	gatewayGRPC         string

	began    time.Time
	elapsed  time.Duration
	client   *http.Client
	envoy    *grpc.ClientConn
	limiters []*enforcement.Limiter
	answers  map[int]int // by HTTP status
}

func newChurn(t *testing.T) *churn {
	c := &churn{gatewayGRPC: freeAddr(t), client: &http.Client{Transport: &http.Transport{}, Timeout: patience}, answers: map[int]int{}}
	c.fleet, c.standalone = standaloneFleet(t, "--rules", rulesFile(t, churnRules))
	c.gateway = c.role("gateway", "--zone", "us/b", "--grpc-listen", c.gatewayGRPC)
	proxies := c.proxies("web", "us/a", "us/a")
	c.proxy, c.passing = proxies[0], proxies[1]
	t.Cleanup(func() {
		for _, l := range c.limiters {
			must(t, l.Close())
		}
	})
	c.began = time.Now()
	return c
}

// run does each chore whose time has come. One that is slow makes the others
// skip turns, but names go by the clock, so tables fill to the same size.
func (c *churn) run(length time.Duration) {
	chores := []struct {
		every time.Duration
		do    func()
	}{
		{time.Second, c.replaceLimiter},
		{time.Second, c.fillArchive},
		{2 * time.Second, c.replaceEnvoy},
		{5 * time.Second, c.client.CloseIdleConnections},
		{5 * time.Second, c.throttle},
		{10 * time.Second, c.replaceProxy},
		{20 * time.Second, c.browse},
		{churnStep, c.askProxy},
		{4 * churnStep, c.askOthers},
	}
	ticker := time.NewTicker(churnStep)
	defer ticker.Stop()
	for end := time.Now().Add(length); time.Now().Before(end); <-ticker.C {
		last := c.elapsed
		c.elapsed = time.Since(c.began)
		for _, chore := range chores {
			if last == 0 || c.elapsed/chore.every > last/chore.every {
				chore.do()
			}
		}
	}
}

// name returns one that lasts for so long, and never comes again.
func (c *churn) name(kind string, lasts time.Duration) string {
	return fmt.Sprintf("%s-%06d", kind, c.elapsed/lasts)
}

func (c *churn) caller() string  { return c.name("caller", 8*time.Second) }
func (c *churn) path() string    { return c.name("/path", 4*churnStep) }
func (c *churn) service() string { return c.name("service", 4*time.Second) }

func (c *churn) askProxy() { c.get(c.proxy.url+c.path(), c.caller()) }

func (c *churn) askOthers() {
	c.get(c.passing.url+"/", c.name("once", churnStep))
	c.get("http://"+c.gateway.admin+"/check/"+c.service(), c.caller())

	_, err := rls.NewRateLimitServiceClient(c.envoy).ShouldRateLimit(c.t.Context(), &rls.RateLimitRequest{
		Domain: "web",
		Descriptors: []*ratelimit.RateLimitDescriptor{
			{Entries: []*ratelimit.RateLimitDescriptor_Entry{{Key: "caller", Value: c.caller()}}},
			{Entries: []*ratelimit.RateLimitDescriptor_Entry{{Key: "user", Value: c.name("user", time.Second)}}},
		},
	})
	must(c.t, err)

	for _, l := range c.limiters {
		l.Decide(enforcement.Request{Service: "web", Caller: c.name("job", time.Second), Procedure: "/jobs"})
		l.Decide(enforcement.Request{Service: c.service(), Caller: c.caller(), Procedure: "/jobs"})
	}
}

// fillArchive adds some 55 kB a second. NATS holds a stream's newest storage block
// in memory as it grows to 8 MiB. With churn alone that takes an hour, and in any
// shorter time it cannot be told from a leak.
func (c *churn) fillArchive() {
	newest := c.limiters[len(c.limiters)-1]
	for i := range 250 {
		newest.Decide(enforcement.Request{Service: "bulk", Caller: "steady", Procedure: fmt.Sprintf("/%0250d", i)})
	}
}

func (c *churn) get(url, caller string) {
	req, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, url, nil)
	must(c.t, err)
	req.Header.Set("Rpc-Caller", caller)
	resp, err := c.client.Do(req)
	must(c.t, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	must(c.t, err)
	c.answers[resp.StatusCode]++
}

// replaceLimiter keeps a few alive. Their zones change too.
func (c *churn) replaceLimiter() {
	const alive = 4
	l, err := enforcement.New(enforcement.Config{NATS: c.nats, Zone: c.name("us/zone", time.Minute), Logger: slog.New(slog.DiscardHandler)})
	must(c.t, err)
	if c.limiters = append(c.limiters, l); len(c.limiters) > alive {
		must(c.t, c.limiters[0].Close())
		c.limiters = append(c.limiters[:0], c.limiters[1:]...)
	}
}

// replaceEnvoy drops a connection with its quota stream open, and opens another.
func (c *churn) replaceEnvoy() {
	if c.envoy != nil {
		must(c.t, c.envoy.Close())
	}
	var err error
	c.envoy, err = grpc.NewClient(c.gatewayGRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(c.t, err)
	quotas, err := rlqs.NewRateLimitQuotaServiceClient(c.envoy).StreamRateLimitQuotas(c.t.Context())
	must(c.t, err)
	must(c.t, quotas.Send(&rlqs.RateLimitQuotaUsageReports{
		Domain: "web",
		BucketQuotaUsages: []*rlqs.RateLimitQuotaUsageReports_BucketQuotaUsage{{
			BucketId:    &rlqs.BucketId{Bucket: map[string]string{"caller": c.caller(), "procedure": c.path()}},
			TimeElapsed: durationpb.New(time.Second), NumRequestsAllowed: 5,
		}},
	}))
	_, err = quotas.Recv()
	must(c.t, err)
}

// replaceProxy kills one, which then sends no last report.
func (c *churn) replaceProxy() {
	c.passing.kill()
	c.client.CloseIdleConnections()
	c.passing.start()
	c.passing.waitReady()
}

func (c *churn) throttle() {
	grl(c.t, "throttle", "--service", "web", "--caller", c.caller(), "--limit", "3", "--for", "10s", "--no-preview", "--nats", c.nats)
}

func (c *churn) browse() {
	for _, page := range []string{"services", "shadow", "fleet", "service?service=web", "service?service=" + c.service(), "recent?service=web", "history?service=web"} {
		c.get("http://"+c.standalone.admin+"/api/"+page, "")
	}
}

// check requires that the loop was at work, or flat memory would prove nothing.
func (c *churn) check() {
	must(c.t, c.envoy.Close())
	c.t.Logf("HTTP answers by status: %v", c.answers)
	if len(c.answers) != 2 || c.answers[http.StatusOK] == 0 || c.answers[http.StatusTooManyRequests] == 0 {
		c.t.Error("want both 200 and 429, and no other status")
	}
	if age := c.standalone.metric("grl_history_newest_age_seconds", nil); !(age < patience.Seconds()) {
		c.t.Errorf("history is %.0f s behind", age)
	}
	waitFailingOpen(c.t, []proxy{c.proxy}, 0)
}
