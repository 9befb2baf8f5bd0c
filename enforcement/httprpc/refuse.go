package httprpc

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// The facts of a refusal, for transports that write their own.
const (
	// RuleHeader names the rule that dropped the request.
	RuleHeader = "Grl-Rule"
	// RetryAfter is the value of Retry-After, in seconds: ratios change as often.
	RetryAfter = "1"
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
	rest, ok := strings.CutPrefix(first(h["Content-Type"]), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// Refuse answers a request that rule dropped: with 429, or over gRPC with
// RESOURCE_EXHAUSTED.
func Refuse(w http.ResponseWriter, r *http.Request, rule string) {
	Fail(w, r, http.StatusTooManyRequests, ResourceExhausted, Refusal(w.Header(), rule, IsGRPC(r.Header)))
}

// Refusal puts the facts of a drop by rule in h, and returns its message.
func Refusal(h http.Header, rule string, grpc bool) (message string) {
	h.Set("Retry-After", RetryAfter)
	h.Set(RuleHeader, escape(rule))
	if grpc {
		h.Set("Grpc-Retry-Pushback-Ms", RetryAfter+"000")
	}
	return "rate limited by rule " + rule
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
	trailers.Set("Grpc-Message", escape(message))
}

// escape percent-encodes text, because gRPC allows only ASCII in its headers.
func escape(text string) string { return url.PathEscape(text) }
