package httprpc

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/grl/grl/schema"
)

// DefaultCallerHeader names the caller unless Naming gives another header.
const DefaultCallerHeader = "Rpc-Caller"

// Naming says where a request's caller and procedure come from.
type Naming struct {
	// CallerHeader defaults to DefaultCallerHeader.
	CallerHeader string
	// ProcedureHeader, if set, names the procedure of requests that carry it.
	// The others are still named by their path.
	ProcedureHeader string
	// Routes are patterns such as /users/{id}/orders and /files/{rest...}. A
	// path that matches one is named by the pattern.
	Routes []string
}

// A Namer finds the caller and procedure of requests. It is safe for
// concurrent use.
type Namer struct {
	callerHeader    string
	procedureHeader string
	routes          routes
}

var headerSyntax = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]*$")

// NewNamer checks n and reports all its problems together.
func NewNamer(n Naming) (*Namer, error) {
	routes, err := parseRoutes(n.Routes)
	for _, header := range []string{n.CallerHeader, n.ProcedureHeader} {
		if !headerSyntax.MatchString(header) {
			err = errors.Join(err, fmt.Errorf("%q is not a header name, such as %s", header, DefaultCallerHeader))
		}
	}
	if err != nil {
		return nil, err
	}
	return &Namer{
		callerHeader:    http.CanonicalHeaderKey(cmp.Or(n.CallerHeader, DefaultCallerHeader)),
		procedureHeader: http.CanonicalHeaderKey(n.ProcedureHeader),
		routes:          routes,
	}, nil
}

// CheckService refuses a name that requests would not be counted under as it is.
func CheckService(service string) error {
	if service != (schema.Bucket{Service: service}).Clean().Service {
		return fmt.Errorf("service %q: want 1 to %d bytes of printable text with no final *", service, schema.MaxServiceLen)
	}
	return nil
}

// CallerHeader returns the header that names the caller.
func (n *Namer) CallerHeader() string { return n.callerHeader }

// Caller returns the caller that h names, or "", which is counted as unknown.
func (n *Namer) Caller(h http.Header) string { return first(h[n.callerHeader]) }

// Procedure names a request from its headers and its target, which is the path
// as it was sent: still escaped, with or without a query.
func (n *Namer) Procedure(h http.Header, target string) string {
	if procedure := first(h[n.procedureHeader]); procedure != "" {
		return procedure
	}
	// Servers disagree on whether %2F ends a segment, so a route may match
	// either reading.
	if len(n.routes) > 0 && strings.Contains(target, "%2") {
		if pattern, ok := n.routes.match(cleanPath(keepEscapedSlash.Replace(target))); ok {
			return pattern
		}
	}
	cleaned := cleanPath(target)
	if pattern, ok := n.routes.match(cleaned); ok {
		return pattern
	}
	return cleaned
}

var keepEscapedSlash = strings.NewReplacer("%2F", "%252F", "%2f", "%252F")

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
