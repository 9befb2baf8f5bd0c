package main

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

func launchGateway(t *testing.T, nats string, args ...string) *launched {
	return launch(t, append([]string{"gateway", "--zone", "us/a", "--grpc-listen", anyPort, "--listen", anyPort, "--nats", nats}, args...)...)
}

// gatewayCertificate writes httptest's certificate and key to one file.
func gatewayCertificate(t *testing.T) (file string, roots *x509.CertPool) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	roots = x509.NewCertPool()
	roots.AddCert(server.Certificate())
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	return apptest.TempFile(t, "gateway.pem", string(text)), roots
}

func TestGatewayEnforcesARuleOnALaterDescriptorOverTLS(t *testing.T) {
	t.Parallel()
	rules := tempRuleFile(t, "service: maps\nrules: [{name: no-free, callers: [eats], procedures: [plan=free], limit: 0}]\n")
	plane := launchStandalone(t, t.TempDir(), "--rules", rules)
	certificate, roots := gatewayCertificate(t)
	l := launchGateway(t, plane.stderr.Addr(t, "nats"), "--caller-key", "source", "--tls-cert", certificate, "--tls-key", certificate)
	conn, err := grpc.NewClient(l.stderr.Addr(t, "grpc"), grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, "")))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	req := &rls.RateLimitRequest{Domain: "maps", Descriptors: []*common.RateLimitDescriptor{
		{Entries: []*common.RateLimitDescriptor_Entry{{Key: "source", Value: "eats"}, {Key: "procedure", Value: "/geocode"}}},
		{Entries: []*common.RateLimitDescriptor_Entry{{Key: "plan", Value: "free"}}},
	}}
	polltest.Until(t, "only the second descriptor to be over", func() bool {
		res, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		return res.GetStatuses()[0].GetCode() == rls.RateLimitResponse_OK && res.GetStatuses()[1].GetCode() == rls.RateLimitResponse_OVER_LIMIT
	})
	l.terminate(t)
	plane.terminate(t)
}

func TestGatewayIsReadyAndAdmitsWithNATSDown(t *testing.T) {
	t.Parallel()
	nats := natstest.Start(t)
	nats.Stop()
	l := launchGateway(t, nats.URL())
	l.awaitReadyz(t, http.StatusOK)
	web := "http://" + l.stderr.Addr(t, "admin")
	if status, body := apptest.Get(t, web+"/check/maps"); status != http.StatusOK {
		t.Errorf("%d %s", status, body)
	}
	if _, metrics := apptest.Get(t, web+"/metrics"); !strings.Contains(metrics, "\ngrl_failing_open 1") {
		t.Error("the metrics do not say that it fails open")
	}
	l.terminate(t)

	launchGateway(t, nats.URL(), "--caller-key", "procedure").expectFailure(t, `"procedure" can name only one`)
	launchGateway(t, nats.URL(), "--tls-cert", "absent.pem", "--tls-key", "absent.pem").expectFailure(t, "absent.pem")
}
