package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/polltest"
)

const gatewayQuotas = `
service: api
rules:
  - {name: logins, procedures: [POST /login], per: [address], quota: 2/year}
  - {name: users, per: [user], quota: 10/year}
  - {name: client, descriptor: [client], per: [client], quota: 30/year}
  - {name: search, descriptor: [client, PATH], match: {PATH: /search}, per: [client], quota: 5/year}
  - {name: address, descriptor: [ip], per: [ip], quota: 5/year}
  - {name: fingerprint, descriptor: [print], per: [print], quota: 100/year, metadata: {pool: {a: 1}}}
  - {name: staff, descriptor: [staff], quota: unlimited, replaces: [address], metadata: {pool: {b: 2}}}
  - {name: trial, descriptor: [trial], quota: 1/year, mode: shadow}
  - {name: tokens, descriptor: [tokens], per: [tokens], quota: 1000/year}
  - {name: banned, procedures: [api_key=stolen, api_key=test-*, old], limit: 0}
  - {name: banned-caller, callers: [leaked], limit: 0}
`

// A quotaGateway is a client of one gateway. Each test keeps a key to one gateway, whose
// own count is then right even if a busy machine makes a call to NATS late.
type quotaGateway struct {
	t    *testing.T
	web  string
	conn *grpc.ClientConn
}

// ask sends descriptors such as "client=a PATH=/b", and returns each status as code/limit/remainder.
func (g quotaGateway) ask(edit func(*common.RateLimitDescriptor), descriptors ...string) (string, *rls.RateLimitResponse) {
	g.t.Helper()
	req := &rls.RateLimitRequest{Domain: "api"}
	for _, text := range descriptors {
		d := new(common.RateLimitDescriptor)
		for entry := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(entry, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		if edit != nil {
			edit(d)
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	res, err := rls.NewRateLimitServiceClient(g.conn).ShouldRateLimit(g.t.Context(), req)
	if err != nil {
		g.t.Fatal(err)
	}
	var statuses []string
	for _, s := range res.GetStatuses() {
		statuses = append(statuses, fmt.Sprintf("%v/%d/%d", s.GetCode(), s.GetCurrentLimit().GetRequestsPerUnit(), s.GetLimitRemaining()))
	}
	return strings.Join(statuses, " "), res
}

func (g quotaGateway) want(want string, edit func(*common.RateLimitDescriptor), descriptors ...string) *rls.RateLimitResponse {
	g.t.Helper()
	got, res := g.ask(edit, descriptors...)
	if got != want {
		g.t.Errorf("%q: got %s, want %s", descriptors, got, want)
	}
	return res
}

func (g quotaGateway) passed(n int, descriptors ...string) (passed int) {
	for range n {
		if _, res := g.ask(nil, descriptors...); res.GetOverallCode() == rls.RateLimitResponse_OK {
			passed++
		}
	}
	return passed
}

// post matches the status, the RateLimit header and the body against a pattern.
func (g quotaGateway) post(path, body, want string, headers ...string) {
	g.t.Helper()
	req, err := http.NewRequestWithContext(g.t.Context(), http.MethodPost, g.web+path, strings.NewReader(body))
	if err != nil {
		g.t.Fatal(err)
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		g.t.Fatal(err)
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	if got := fmt.Sprint(res.StatusCode, " ", res.Header.Get("RateLimit"), " ", string(text)); !regexp.MustCompile(want).MatchString(got) {
		g.t.Errorf("%s %.80s %q: got %s, want %s", path, body, headers, got, want)
	}
}

func hits(n uint64) func(*common.RateLimitDescriptor) {
	return func(d *common.RateLimitDescriptor) { d.HitsAddend = wrapperspb.UInt64(n) }
}

func TestGatewayQuotas(t *testing.T) {
	t.Parallel()
	plane := launchStandalone(t, t.TempDir(), "--rules", tempRuleFile(t, gatewayQuotas))
	l := launchGateway(t, plane.stderr.Addr(t, "nats"), "--route", "POST /login", "--trusted-proxies", "10.0.0.0/8",
		"--limit-headers", "X-Limit,X-Left,X-Reset", "--dynamic-metadata", "--caller-key", "caller,token", "--procedure-key", "procedure,route_key")
	conn, err := grpc.NewClient(l.stderr.Addr(t, "grpc"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	g := quotaGateway{t, "http://" + l.stderr.Addr(t, "admin"), conn}
	polltest.Until(t, "the rules", func() bool { got, _ := g.ask(hits(0), "ip=first"); return got == "OK/5/5" })
	for name, test := range map[string]func(quotaGateway){
		"a descriptor's keys are attributes": quotaGateway.testAttributes,
		"limits that spell out a credential": quotaGateway.testSpelledCredentials,
		"Cases 27 and 28":                    quotaGateway.testRefusalsChargeNothing,
		"unlimited, replaced and shadow":     quotaGateway.testUnenforced,
		"late and negative hits":             quotaGateway.testHits,
		"forward-auth":                       quotaGateway.testForwardAuth,
		"the HTTP check":                     quotaGateway.testHTTPCheck,
		"JSON and reflection":                quotaGateway.testOtherWaysIn,
	} {
		t.Run(name, func(t *testing.T) { test(quotaGateway{t, g.web, conn}) })
	}
	conn.Close()
	l.terminate(t)
	plane.terminate(t)
}

func (g quotaGateway) testAttributes() {
	g.want("OK/2/1", nil, "procedure=/login?next=a method=POST remote_address=2001:db8::1")
	g.want("OK/0/0", nil, "procedure=/login method=GET remote_address=2001:db8::1")
	g.want("OK/0/0 OK/2/0", nil, "procedure=/login method=POST", "remote_address=2001:db8::2")
	res := g.want("OVER_LIMIT/2/0", nil, "procedure=/login method=POST remote_address=2001:db8::3")
	var headers string
	for _, h := range res.GetResponseHeadersToAdd() {
		headers += h.GetKey() + ": " + h.GetValue() + "\n"
	}
	want := fmt.Sprintf(`^Retry-After: %d\nGrl-Rule: logins\nRatelimit-Policy: "logins";q=2;w=\d+\nRatelimit: "logins";r=0;t=%[1]d\nX-Limit: 2\nX-Left: 0\nX-Reset: %[1]d\n$`,
		res.GetStatuses()[0].GetDurationUntilReset().GetSeconds())
	if !regexp.MustCompile(want).MatchString(headers) {
		g.t.Errorf("got\n%swant %s", headers, want)
	}
	g.ask(nil, "api_key=s3cret")
	if _, metrics := apptest.Get(g.t, g.web+"/metrics"); strings.Contains(metrics, "2001:db8") || strings.Contains(metrics, "s3cret") || !strings.Contains(metrics, schema.Digest("s3cret")) {
		g.t.Error("the metrics show a key or a credential, or lack its digest")
	}
}

// The first release named a credential by its value, and so do its rule files.
func (g quotaGateway) testSpelledCredentials() {
	for _, named := range []string{"api_key=stolen", "api_key=test-hush", "token=leaked", "route_key=old"} {
		g.want("OVER_LIMIT/0/0", nil, named)
	}
	for _, other := range []string{"api_key=stolen-hush", "api_key=hush", "token=hush", "route_key=hush"} {
		g.want("OK/0/0", nil, other)
	}
	if _, metrics := apptest.Get(g.t, g.web+"/metrics"); strings.Contains(metrics, "hush") || !strings.Contains(metrics, "api_key=test-"+schema.Digest("test-hush")) {
		g.t.Error("the metrics show more of a credential than the rules do, or lack its digest")
	}
}

func (g quotaGateway) testRefusalsChargeNothing() {
	if there, elsewhere := g.passed(60, "client=a", "client=a PATH=/search"), g.passed(15, "client=a", "client=a PATH=/b"); there != 5 || elsewhere != 15 {
		g.t.Errorf("%d passed on the limited path and %d elsewhere, want 5 and 15", there, elsewhere)
	}
	g.want("OK/30/10 OVER_LIMIT/5/0", nil, "client=a", "client=a PATH=/search")
	for address := range 6 {
		if n := g.passed(3, fmt.Sprint("ip=", address), "print=same"); n != 3 {
			g.t.Errorf("address %d: %d of 3 passed", address, n)
		}
	}
}

func (g quotaGateway) testUnenforced() {
	res := g.want("OK/0/0 OK/0/4294967295 OK/100/99", nil, "ip=office", "staff=1", "print=own")
	if got := fmt.Sprint(res.GetDynamicMetadata().AsMap()["metadata"]); got != "map[pool:map[a:1 b:2]]" {
		g.t.Errorf("the metadata is %s", got)
	}
	g.want("OK/5/4", nil, "ip=office")
	g.want("OK/1/0", nil, "trial=1")
	g.want("OK/1/0", nil, "trial=1")
}

func (g quotaGateway) testHits() {
	// The look before each of these costs may have gone to another gateway.
	g.want("OK/1000/400", hits(600), "tokens=a")
	g.want("OVER_LIMIT/1000/0", hits(600), "tokens=a")
	g.want("OVER_LIMIT/1000/0", hits(0), "tokens=a")
	refund := func(n uint64) func(*common.RateLimitDescriptor) {
		return func(d *common.RateLimitDescriptor) { d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(n), true }
	}
	g.want("OK/1000/300", refund(500), "tokens=a")
	g.want("OK/1000/1000", refund(5000), "tokens=a")
	g.want("OK/1000/0", hits(1000), "tokens=a")

	// Once the gateway has seen a look, a cost that does not fit is counted as served.
	g.want("OK/1000/1000", hits(0), "tokens=b")
	g.want("OVER_LIMIT/1000/0", hits(1200), "tokens=b")
	served := fmt.Sprintf(`outcome="admitted",procedure="tokens=%s",service="api"} 1200`, schema.Digest("b"))
	if _, metrics := apptest.Get(g.t, g.web+"/metrics"); !strings.Contains(metrics, served) {
		g.t.Errorf("the metrics lack %s", served)
	}
}

func (g quotaGateway) testForwardAuth() {
	login := func(query, hops, want string) {
		g.t.Helper()
		g.post("/check/api"+query, "", want, "X-Forwarded-Method: POST", "X-Forwarded-Uri: /login", "X-Forwarded-For: "+hops)
	}
	login("?address=forwarded", "192.0.2.1", `^200 "logins";r=1;`)
	login("?address=forwarded", "192.0.2.7, 192.0.2.1, 10.1.1.1", `^200 "logins";r=0;`)
	login("?address=forwarded", "192.0.2.8, 192.0.2.1", `^429 "logins";r=0;`)
	// Nothing vouches for these, so they have the address of the test.
	login("", "192.0.2.2", `^200 "logins";r=1;`)
	login("", "192.0.2.3", `^200 "logins";r=0;`)
}

func (g quotaGateway) testHTTPCheck() {
	const ann = `{"service": "api", "attributes": {"user": 42}`
	g.post("/check", ann+"}", `^200 "users";r=9;t=\d+ {"allowed":true,"quota":{"rule":"users","count":10,"left":9,"reset":\d+}}`)
	g.post("/check", ann+`, "cost": 10}`, `^429 "users";r=9;t=\d+ {"allowed":false,"rule":"users","retry_after":\d+,`)
	g.post("/charge", ann+`, "cost": 20}`, `^400 .*not for forward-auth`, "X-Forwarded-Uri: /")
	g.post("/charge", ann+`, "cost": 20}`, `^403 `, "Sec-Fetch-Site: cross-site")
	g.post("/check", ann+`, "cost": 0}`, `^200 "users";r=9;`)
	g.post("/charge", ann+`, "cost": 20}`, `^204 `)
	g.post("/check", ann+`, "cost": 0}`, `^429 "users";r=0;`)
	for body, want := range map[string]string{
		"": `^400 .*want a JSON object`, `{"cost": 1}`: `^400 .*service ""`, ann + `, "kost": 1}`: `^400 .*unknown field "kost"`, ann + "}{}": `^400 .*nothing after`,
		ann + `, "cost": -1}`: `^400 .*whole number`, ann + `, "cost": 1.5}`: `^400 .*whole number`, ann + "}": `^400 .*cost is missing`,
		`{"attributes": {"user": []}}`: `^400 .*must be text`, `{"caller": "` + strings.Repeat("a", 64<<10) + `"}`: `^413 `,
	} {
		g.post("/charge", body, want)
	}
}

func (g quotaGateway) testOtherWaysIn() {
	const body = `{"domain": "api", "descriptors": [{"entries": [{"key": "ip", "value": "json"}]}], "hits_addend": 5}`
	g.post("/json", body, `^200 .*"overallCode": ?"OK".*"requestsPerUnit": ?5, ?"unit": ?"YEAR"`)
	g.post("/json", body, `^429 .*"overallCode": ?"OVER_LIMIT"`)
	g.post("/json", `{"domain": "api"}`, `^400 .*0 descriptors`)

	stream, err := reflection.NewServerReflectionClient(g.conn).ServerReflectionInfo(g.t.Context())
	if err == nil {
		err = stream.Send(&reflection.ServerReflectionRequest{MessageRequest: new(reflection.ServerReflectionRequest_ListServices)})
	}
	if err != nil {
		g.t.Fatal(err)
	}
	if res, err := stream.Recv(); !strings.Contains(res.String(), "envoy.service.ratelimit.v3.RateLimitService") {
		g.t.Errorf("reflection lists %v, %v", res, err)
	}
}
