package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/services/internal/tlsfiles"
)

// Config describes one proxy in front of one service.
type Config struct {
	// Service is the name that rules know the upstream by.
	Service string
	Naming  httprpc.Naming
	// CostHeader is the header or trailer in which the upstream gives a request's
	// whole cost to its quotas.
	CostHeader string

	// TLSCert and TLSKey are PEM files. With them the proxy serves only TLS.
	TLSCert, TLSKey string
	// TLSClientCA is a PEM file of authorities. With it every client must show a
	// certificate that one of them signed, which names the caller.
	TLSClientCA string

	// PassKeyFile holds the key of the passes that earlier points issue.
	PassKeyFile string
	// PassUpstream sends a pass with each request, for an upstream that enforces.
	PassUpstream bool

	// Upstream is http://host:port, https://host:port or a bare host:port.
	Upstream string
	// UpstreamCA is a PEM file of authorities to trust in place of the system's.
	UpstreamCA string
	// UpstreamHTTP2 sends plain requests over HTTP/2, as gRPC always is.
	UpstreamHTTP2 bool
	// ResponseTimeout bounds the wait from the end of a request to the headers
	// of its response. Zero means no bound. gRPC calls have their own deadlines.
	ResponseTimeout time.Duration

	// AdaptiveConcurrency puts a local throttler behind the limiter.
	AdaptiveConcurrency bool

	// DrainDelay is how long a stopping proxy accepts connections while not ready.
	DrainDelay time.Duration
	// DrainTimeout is how long it then waits for open requests and tunnels.
	DrainTimeout time.Duration
}

// settings are the parts of a Config that had to be parsed or read from files.
type settings struct {
	namer *httprpc.Namer
	// The headers are in net/http's spelling.
	procedureHeader, costHeader string
	upstream                    *url.URL
	upstreamTLS                 *tls.Config
	serverTLS                   *tls.Config   // nil for cleartext
	keys                        *pass.Keyring // nil without a key
}

// load reports all the problems of c together.
func (c Config) load() (settings, error) {
	namer, namerErr := httprpc.NewNamer(c.Naming)
	upstream, upstreamErr := parseUpstream(c.Upstream)
	upstreamCAs, caErr := tlsfiles.Authorities("upstream CA", c.UpstreamCA)
	clientCAs, clientErr := tlsfiles.Authorities("client CA", c.TLSClientCA)
	certs, certErr := tlsfiles.Certificates("TLS", c.TLSCert, c.TLSKey)
	keys, keysErr := pass.Load(c.PassKeyFile)
	err := errors.Join(namerErr, upstreamErr, caErr, clientErr, certErr, keysErr, httprpc.CheckService(c.Service), httprpc.CheckHeader(c.CostHeader))
	if c.TLSClientCA != "" && c.TLSCert == "" {
		err = errors.Join(err, errors.New("a client CA needs a TLS certificate and key"))
	}
	if c.PassUpstream && c.PassKeyFile == "" {
		err = errors.Join(err, errors.New("sending passes upstream needs a pass key file"))
	}
	if c.UpstreamCA != "" && upstream != nil && upstream.Scheme != "https" {
		err = errors.Join(err, fmt.Errorf("upstream %s: a CA needs an https upstream", upstream))
	}
	if min(c.ResponseTimeout, c.DrainDelay, c.DrainTimeout) < 0 {
		err = errors.Join(err, errors.New("the response timeout, drain delay and drain timeout cannot be negative"))
	}
	return settings{
		namer: namer, procedureHeader: http.CanonicalHeaderKey(c.Naming.ProcedureHeader), costHeader: http.CanonicalHeaderKey(c.CostHeader),
		upstream: upstream, upstreamTLS: &tls.Config{RootCAs: upstreamCAs}, serverTLS: serverConfig(certs, clientCAs), keys: keys,
	}, err
}

func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "@"): // The cause would quote the password.
		return nil, errors.New("upstream: want http://host:port or https://host:port, with no user")
	case err != nil:
		return nil, fmt.Errorf("upstream: %w", err)
	case u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return nil, fmt.Errorf("upstream %q: want http://host:port or https://host:port", u.Redacted())
	case u.User != nil || u.RawQuery != "" || (u.Path != "" && u.Path != "/"):
		return nil, fmt.Errorf("upstream %q: requests are passed on unchanged, so give no path, query or user", u.Redacted())
	}
	return u, nil
}

// leadsTo catches the slip of giving one local port twice, after which a single
// request would circle until the process ran out of sockets.
func leadsTo(upstream *url.URL, ln net.Listener) bool {
	own, ok := ln.Addr().(*net.TCPAddr)
	if !ok || upstream.Port() != strconv.Itoa(own.Port) {
		return false
	}
	ip := net.ParseIP(strings.Replace(upstream.Hostname(), "localhost", "127.0.0.1", 1))
	return own.IP.Equal(ip) || (own.IP.IsUnspecified() && ip.IsLoopback())
}

// serverConfig returns nil for cleartext.
func serverConfig(certs []tls.Certificate, clientCAs *x509.CertPool) *tls.Config {
	if certs == nil {
		return nil
	}
	cfg := &tls.Config{Certificates: certs, ClientCAs: clientCAs}
	if clientCAs != nil {
		// Were it optional, a caller could shed its rules by showing none.
		cfg.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return cfg
}
