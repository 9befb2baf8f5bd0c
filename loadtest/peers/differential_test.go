//go:build differential

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the differential test")
	seeds     = flag.Uint64("seeds", 24, "how many configs it draws")
)

const (
	requestsPerSeed = 100
	seedsPerFleet   = 24 // one import is bounded
	// A pair of calls that takes this long may have been too late for NATS, or may lie on
	// both sides of a window's end. A difference after one proves nothing.
	stall = 35 * time.Millisecond
	// After a late call a gateway keeps its own count until a probe is answered.
	recovery = 500 * time.Millisecond
	// A true difference shows in every try, each in a domain of its own. A seed fails
	// once so many have differed with no stall, or all have differed.
	proofs, tries = 3, 10
)

func domainOf(seed uint64, try int) string { return fmt.Sprintf("seed-%d-try-%d", seed, try) }

// The same requests go to envoyproxy/ratelimit with Redis, and to either of two gateways
// that have its config from grl rules import.
func TestTheGatewayAnswersAsRatelimitDoes(t *testing.T) {
	for from, end := *firstSeed, *firstSeed+*seeds; from < end; from += seedsPerFleet {
		t.Run(fmt.Sprint("from seed ", from), func(t *testing.T) { compare(t, from, min(from+seedsPerFleet, end)) })
	}
}

func compare(t *testing.T, from, end uint64) {
	l, err := newLab(t.Context())
	if err == nil {
		defer l.close()
		l.bin, err = filepath.Abs("../../bin")
	}
	l.ok(err)
	for seed := from; seed < end; seed++ {
		for try := range tries {
			text, err := json.Marshal(map[string]any{"domain": domainOf(seed, try), "descriptors": drawCase(seed).tree})
			l.ok(err)
			l.write(ratelimitConfig+"/"+domainOf(seed, try)+".yaml", string(text))
		}
	}
	l.write(ratelimitConfig+"/last.yaml", "{domain: "+lastDomain+", descriptors: [{key: k, rate_limit: {unit: day, requests_per_unit: 0}}]}")
	_, reference := l.ratelimitServer("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT=true")
	_, natsPort := l.controlPlaneWith(l.imported())
	_, first := l.gateway(natsPort)
	_, second := l.gateway(natsPort)
	if l.err != nil {
		t.Fatal(l.err)
	}
	d := differ{t: t, reference: dial(t, reference), gateways: []rls.RateLimitServiceClient{dial(t, first), dial(t, second)}, seen: map[string]int{}}
	d.awaitRules()
	for seed := from; seed < end; seed++ {
		d.judge(seed)
	}
	t.Logf("descriptors compared: %v", d.seen)
	for _, kind := range []string{"within", "over", "no limit", "unlimited"} {
		if d.seen[kind] == 0 {
			t.Errorf("no descriptor was %s", kind)
		}
	}
}

func dial(t *testing.T, port string) rls.RateLimitServiceClient {
	conn, err := grpc.NewClient(loopback(port), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return rls.NewRateLimitServiceClient(conn)
}

type differ struct {
	t         *testing.T
	reference rls.RateLimitServiceClient
	gateways  []rls.RateLimitServiceClient
	seen      map[string]int
	stalled   time.Time
}

// lastDomain refuses everything. Services are stored in the order of their names.
const lastDomain = "the-last"

func (d *differ) awaitRules() {
	req := &rls.RateLimitRequest{Domain: lastDomain, Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "k"}}}}}
	deadline := time.Now().Add(patience)
	for _, server := range append(d.gateways, d.reference) {
		for d.ask(server, req).GetOverallCode() != rls.RateLimitResponse_OVER_LIMIT {
			if time.Now().After(deadline) {
				d.t.Fatal("the rules never came")
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (d *differ) judge(seed uint64) {
	for try, proved := 0, 0; ; try++ {
		start := time.Now()
		difference := d.play(seed, domainOf(seed, try))
		if difference == "" {
			return
		}
		calm := start.Sub(d.stalled) >= recovery
		if calm {
			proved++
		}
		if proved == proofs || try == tries-1 {
			config, _ := json.Marshal(drawCase(seed).tree)
			d.t.Errorf("seed %d: %s\nconfig: %s", seed, difference, config)
			return
		}
		d.t.Logf("seed %d is tried again (stalled: %v), after %s", seed, !calm, difference)
		time.Sleep(recovery)
	}
}

func (d *differ) ask(server rls.RateLimitServiceClient, req *rls.RateLimitRequest) *rls.RateLimitResponse {
	res, err := server.ShouldRateLimit(d.t.Context(), req)
	if err != nil {
		d.t.Fatalf("%v: %v", req, err)
	}
	return res
}

// play returns the first difference, or "".
func (d *differ) play(seed uint64, domain string) string {
	c, turns := drawCase(seed), rand.New(rand.NewPCG(seed, 0))
	for i := range requestsPerSeed {
		req := c.request(domain)
		// Every window ends with a second, and both systems must see the same one.
		if left := time.Until(time.Now().Truncate(time.Second).Add(time.Second)); left < 50*time.Millisecond {
			time.Sleep(left + time.Millisecond)
		}
		asked := time.Now()
		want, got := d.ask(d.reference, req), d.ask(d.gateways[turns.IntN(len(d.gateways))], req)
		if time.Since(asked) >= stall {
			d.stalled = time.Now()
		}
		if !d.agree(req, want, got) {
			return fmt.Sprintf("request %d: %v\nwant %v\ngot  %v", i, req, want, got)
		}
		if got.GetOverallCode() == rls.RateLimitResponse_OVER_LIMIT {
			time.Sleep(3 * time.Millisecond) // a refusal settles its counters after it is answered
		}
	}
	return ""
}

func (d *differ) agree(req *rls.RateLimitRequest, want, got *rls.RateLimitResponse) bool {
	if len(got.GetStatuses()) != len(want.GetStatuses()) {
		return false
	}
	for i, w := range want.GetStatuses() {
		// Kept on purpose: a look is refused once nothing is left.
		if hits := req.GetDescriptors()[i].GetHitsAddend(); hits != nil && hits.GetValue() == 0 && w.GetCurrentLimit() != nil && w.GetLimitRemaining() == 0 {
			w.Code, want.OverallCode = rls.RateLimitResponse_OVER_LIMIT, rls.RateLimitResponse_OVER_LIMIT
		}
		g, count := got.GetStatuses()[i], w.GetCurrentLimit().GetRequestsPerUnit()
		var leased int64
		if count == largeCount {
			leased = largeCount / 100
		}
		if g.GetCode() != w.GetCode() || g.GetCurrentLimit().GetRequestsPerUnit() != count || g.GetCurrentLimit().GetUnit() != w.GetCurrentLimit().GetUnit() ||
			!near(int64(g.GetLimitRemaining()), int64(w.GetLimitRemaining()), leased) ||
			w.GetDurationUntilReset() != nil && !near(g.GetDurationUntilReset().GetSeconds(), w.GetDurationUntilReset().GetSeconds(), 1) {
			return false
		}
		d.seen[kindOf(w)]++
	}
	return got.GetOverallCode() == want.GetOverallCode()
}

func near(a, b, within int64) bool { return max(a-b, b-a) <= within }

func kindOf(s *rls.RateLimitResponse_DescriptorStatus) string {
	switch {
	case s.GetCode() == rls.RateLimitResponse_OVER_LIMIT:
		return "over"
	case s.GetCurrentLimit() != nil:
		return "within"
	case s.GetLimitRemaining() > 0:
		return "unlimited"
	}
	return "no limit"
}
