//go:build e2e

package e2e

import (
	"io"
	"net"
	"net/http"
	"testing"
)

// Not parallel with other tests, which its two brokers would starve as they start.
func TestTheShippedDeployments(t *testing.T) {
	statistical(t)
	natsServer := buildNATSServer(t)
	t.Run("compose", func(t *testing.T) { t.Parallel(); playCompose(t, natsServer) })
	t.Run("helm", func(t *testing.T) { t.Parallel(); playHelm(t, natsServer) })
}

// serveSample stands in for the sample service, which comes only as an image.
func serveSample(t *testing.T, addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })}
	go func() { _ = server.Serve(listener) }() // until it is closed
	t.Cleanup(func() { _ = server.Close() })
}
