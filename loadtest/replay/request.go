package replay

import (
	"net/http"
	"strings"

	"github.com/grl/grl/enforcement/httprpc"
	"github.com/grl/grl/schema"
)

// A Request is what an access log tells beyond a bucket, for quotas to look at.
// What was not recorded is empty.
type Request struct {
	// Method and Target are as in the request line.
	Method, Target, Host, Address string
	// Header has a key for each header that is recorded, even if this request lacked it.
	Header http.Header
}

const address = string(schema.AttributeAddress)

// records reports whether an attribute is known of a request, which may be nil.
func (r *Request) records(a schema.Attribute) bool {
	switch name := schema.Attribute(a.Name()); {
	case name == schema.AttributeCaller || name == schema.AttributeProcedure:
		return true
	case r == nil:
		return false
	case name == schema.AttributeMethod:
		return r.Method != ""
	case name == schema.AttributeAddress:
		return r.Address != ""
	case name == schema.AttributeHost || name == "header.host":
		return r.Host != ""
	case name == schema.AttributePath || strings.HasPrefix(a.Name(), "query."):
		return r.Target != ""
	}
	header, ok := strings.CutPrefix(a.Name(), "header.")
	return ok && r.Header[http.CanonicalHeaderKey(header)] != nil
}

// read returns the attributes that a proxy would have found.
func (r *Request) read(namer *httprpc.Namer, needs map[string]bool) map[string]string {
	return namer.Readings(needs, httprpc.Request{Method: r.Method, Host: r.Host, Target: r.Target, Peer: r.Address, Header: r.Header})[0]
}
