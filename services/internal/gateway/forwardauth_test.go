package gateway

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// check sends a request line and headers as they are, and no body.
func (r *rig) check(line string, headers ...string) (status int, header http.Header) {
	conn := must(net.Dial("tcp", r.web.Listener.Addr().String()))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(apptest.Patience))
	must(fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(append(headers, "Host: grl"), "\r\n")))
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		r.t.Fatalf("%s %q: %v", line, headers, err)
	}
	defer res.Body.Close()
	return res.StatusCode, res.Header
}

func TestForwardAuth(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	const greedy = "Rpc-Caller: greedy"
	for _, c := range []struct {
		line    string
		headers []string
		status  int
		rule    string
	}{
		{"GET /check/maps", nil, 200, ""},
		{"GET /check/other", []string{greedy}, 200, ""},
		{"GET /check/maps?status=403", []string{"Rpc-Caller: eats"}, 200, ""},
		{"GET /check/maps", []string{greedy}, 429, "no%20greed"},
		{"DELETE /check/maps/", []string{greedy}, 429, "no%20greed"},
		{"GET /check/maps?status=403", []string{greedy}, 403, "no%20greed"},
		// Caddy passes the client's own query on.
		{"GET /check/maps?status=200", []string{greedy}, 429, "no%20greed"},
		{"POST /check/maps", []string{greedy, "Content-Type: application/grpc"}, 429, "no%20greed"},
		{"POST /check/maps", []string{greedy, "Content-Length: 100"}, 429, "no%20greed"},
		{"POST /check/maps", []string{"Transfer-Encoding: chunked"}, 200, ""},
		{"POST /check/maps", []string{"Content-Length: 100", "Expect: 100-continue"}, 200, ""},
		{"GET /check/maps", []string{"X-Forwarded-Uri: /a/..//%73ecret?x=1"}, 429, "no-secrets"},
		{"GET /check/maps", []string{"X-Forwarded-Uri: http://host/secret"}, 429, "no-secrets"},
		{"GET /check/", nil, 400, ""},
		{"GET /check/" + strings.Repeat("s", 129), nil, 400, ""},
	} {
		status, h := r.check(c.line, c.headers...)
		if status != c.status || h.Get("Grl-Rule") != c.rule || (h.Get("Retry-After") == "1") != (c.rule != "") {
			t.Errorf("%s %q: %d %v, want %d by rule %q", c.line, c.headers, status, h, c.status, c.rule)
		}
	}
	r.expectSum(2, "grl_gateway_answers_total", "forward_auth", "invalid")
}

func TestBothProtocolsShareNames(t *testing.T) {
	t.Parallel()
	r := start(t, Config{CallerHeader: "X-Client", Mapping: descriptor.Mapping{Routes: []string{"/users/{id}"}}})
	r.check("GET /check/maps", "X-Client: eats", "X-Forwarded-Uri: /users/7?full")
	r.ask(request("caller=eats procedure=/users/8/"))
	r.expectSum(2, "grl_requests_total", "maps", "eats", "/users/{id}")
}
