package httprpc

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"sync"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/spell"
)

// DefaultCallerHeader names the caller unless Naming gives another header.
const DefaultCallerHeader = "Rpc-Caller"

// Naming says where a request's caller, procedure and address come from. A header
// that holds a credential gives the digest of its value as the name.
type Naming struct {
	// CallerHeader defaults to DefaultCallerHeader.
	CallerHeader string
	// ProcedureHeader, if set, names the procedure of requests that carry it.
	// The others are still named by their path.
	ProcedureHeader string
	// Routes are patterns such as /files/{rest...} and POST /users/{id}/orders. A
	// request that matches one is named by the pattern.
	Routes []string
	// TrustedProxies are the addresses and ranges whose X-Forwarded-For is believed.
	TrustedProxies []string
	// Logger is told once of an X-Forwarded-For that a quota could not use. It
	// defaults to slog.Default().
	Logger *slog.Logger
}

// A Namer finds the names and attributes of requests. It is safe for
// concurrent use.
type Namer struct {
	caller, procedure namingHeader
	routes            routes
	trusted           ranges
	log               *slog.Logger
	warnOfPeer        sync.Once
}

var headerSyntax = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]*$")

// NewNamer checks n and reports all its problems together.
func NewNamer(n Naming) (*Namer, error) {
	routes, routesErr := parseRoutes(n.Routes)
	trusted, trustedErr := parseRanges(n.TrustedProxies)
	if err := errors.Join(routesErr, trustedErr, CheckHeader(n.CallerHeader), CheckHeader(n.ProcedureHeader)); err != nil {
		return nil, err
	}
	return &Namer{
		caller:    newNamingHeader(cmp.Or(n.CallerHeader, DefaultCallerHeader)),
		procedure: newNamingHeader(n.ProcedureHeader),
		routes:    routes,
		trusted:   trusted,
		log:       cmp.Or(n.Logger, slog.Default()),
	}, nil
}

// CheckHeader refuses a name that no header can have. It allows none to be given.
func CheckHeader(name string) error {
	if !headerSyntax.MatchString(name) {
		return fmt.Errorf("%q is not a header name, such as %s", name, DefaultCallerHeader)
	}
	return nil
}

// CheckService refuses a name that requests would not be counted under as it is.
func CheckService(service string) error {
	if service != (schema.Bucket{Service: service}).Clean().Service {
		return fmt.Errorf("service %q: want 1 to %d bytes of printable text with no final *", service, schema.MaxServiceLen)
	}
	return nil
}

// CallerHeader returns the header that names the caller.
func (n *Namer) CallerHeader() string { return n.caller.name }

// Caller returns the caller that h names, or "", which is counted as unknown.
func (n *Namer) Caller(h http.Header) string { return n.caller.nameFor(n.caller.value(h)) }

// CallerNamedBy returns the caller that a value of the caller header names.
func (n *Namer) CallerNamedBy(value string) string { return n.caller.nameFor(value) }

// Procedure names a request from its headers, its method and its target, which is
// as it was sent: still escaped, with or without a query. With no method, only
// routes that have none can match.
func (n *Namer) Procedure(h http.Header, method, target string) string {
	if procedure := n.procedure.value(h); procedure != "" {
		return n.procedure.nameFor(procedure)
	}
	r, cleaned := n.routes.find(method, spell.OriginForm(target))
	if r != nil {
		return r.pattern
	}
	return cleaned
}

// A namingHeader gives a request one of its names.
type namingHeader struct {
	name       string
	credential bool
}

func newNamingHeader(name string) namingHeader {
	return namingHeader{http.CanonicalHeaderKey(name), schema.IsCredential(name)}
}

func (nh namingHeader) value(h http.Header) string {
	if values := h[nh.name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// nameFor keeps a credential out of names, which go to metrics, NATS and history.
func (nh namingHeader) nameFor(value string) string {
	if !nh.credential || value == "" {
		return value
	}
	return schema.Digest(spell.Header(nh.name, value))
}
