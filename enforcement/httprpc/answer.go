package httprpc

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/enforcement/httprpc/respond"
)

// The headers of an answer. The last two are draft-ietf-httpapi-ratelimit-headers,
// in net/http's spelling.
const (
	// RuleHeader names the rule that dropped the request.
	RuleHeader    = "Grl-Rule"
	PolicyHeader  = "Ratelimit-Policy"
	BalanceHeader = "Ratelimit"
)

// Refuse answers a request that was not allowed: with 429, or over gRPC with
// RESOURCE_EXHAUSTED.
func Refuse(w http.ResponseWriter, r *http.Request, a enforcement.Answer) {
	respond.Fail(w, r, http.StatusTooManyRequests, respond.ResourceExhausted, SetAnswer(w.Header(), a, respond.IsGRPC(r.Header)))
}

// SetAnswer puts in h the balance of the quota that a request met, beside any
// others that h tells of. For a refusal it adds the rule and the wait, and returns
// the message.
func SetAnswer(h http.Header, a enforcement.Answer, grpc bool) (message string) {
	if q := a.Quota; q.Rule != "" {
		name := quoted(q.Rule)
		add := func(header, parameters string) {
			lines := h[header]
			if !a.Allowed {
				lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+";") })
			}
			// A point behind this one has counted since, so its word stands.
			if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, name+";") }) {
				lines = append(lines, name+parameters)
			}
			h[header] = lines
		}
		add(PolicyHeader, ";q="+strconv.FormatInt(q.Count, 10)+";w="+roundUp(q.Window, time.Second))
		add(BalanceHeader, ";r="+strconv.FormatInt(q.Left, 10)+";t="+roundUp(q.Reset, time.Second))
	}
	if a.Allowed {
		return ""
	}
	h.Set("Retry-After", roundUp(a.RetryAfter, time.Second))
	h.Set(RuleHeader, url.PathEscape(a.Rule))
	if grpc {
		h.Set("Grpc-Retry-Pushback-Ms", roundUp(a.RetryAfter, time.Millisecond))
	}
	return "rate limited by rule " + a.Rule
}

// roundUp never gives 0, so that a client which waits as told is not early.
func roundUp(d, unit time.Duration) string {
	return strconv.FormatInt(int64(max(1, (d+unit-1)/unit)), 10)
}

// quoted spells a rule's name as a string of RFC 9651, which holds only printable ASCII.
func quoted(rule string) string {
	if strings.ContainsFunc(rule, func(c rune) bool { return c < ' ' || c > '~' }) {
		rule = url.PathEscape(rule)
	}
	return strconv.Quote(rule)
}
