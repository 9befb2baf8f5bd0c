// Package respond writes an error in the protocol of the request that it answers.
// It is apart from httprpc so that the throttler compiles no limiter.
//
// It is shared within this module and is not offered to other programs.
package respond

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// A Code is a gRPC status code.
type Code int

// The codes that GRL answers with.
const (
	ResourceExhausted Code = 8
	Unavailable       Code = 14
)

// IsGRPC reports whether h belongs to a gRPC call. gRPC-Web is plain HTTP.
func IsGRPC(h http.Header) bool {
	rest, ok := strings.CutPrefix(h.Get("Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// Fail answers with status and a line of text or, over gRPC, with code in a
// trailers-only response.
func Fail(w http.ResponseWriter, r *http.Request, status int, code Code, message string) {
	h := w.Header()
	if IsGRPC(r.Header) {
		h.Set("Content-Type", "application/grpc")
		SetGRPCStatus(h, code, message)
		w.WriteHeader(http.StatusOK)
		return
	}
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, message+"\n") // a client that has gone needs no answer
}

// SetGRPCStatus puts the outcome of a gRPC call in its trailers.
func SetGRPCStatus(trailers http.Header, code Code, message string) {
	trailers.Set("Grpc-Status", strconv.Itoa(int(code)))
	trailers.Set("Grpc-Message", url.PathEscape(message)) // gRPC allows only ASCII there
}
