package httprpc

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
)

func TestRefuseSpeaksTheProtocolOfTheRequest(t *testing.T) {
	type answer struct {
		status                           int
		grpcStatus, pushback, rule, body string
	}
	const rule, escaped = "é\r\n<b>", "%C3%A9%0D%0A%3Cb%3E"
	plain := answer{status: 429, rule: escaped, body: "rate limited by rule " + rule + "\n"}
	grpc := answer{status: 200, grpcStatus: "8", pushback: "1000", rule: escaped}
	for contentType, want := range map[string]answer{
		"":                       plain,
		"application/grpc-web":   plain,
		"application/grpc":       grpc,
		"application/grpc+proto": grpc,
	} {
		r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), httptest.NewRecorder()
		r.Header.Set("Content-Type", contentType)
		Refuse(w, r, enforcement.Answer{Decision: enforcement.Decision{Rule: rule}, RetryAfter: time.Second})
		h := w.Header()
		got := answer{w.Code, h.Get("Grpc-Status"), h.Get("Grpc-Retry-Pushback-Ms"), h.Get(RuleHeader), w.Body.String()}
		if got != want || h.Get("Retry-After") != "1" {
			t.Errorf("%q: got %+v with %v, want %+v", contentType, got, h, want)
		}
	}
}

func TestAnAnswerTellsOfItsQuota(t *testing.T) {
	met := enforcement.Answer{
		Decision: enforcement.Decision{Allowed: true},
		Quota:    enforcement.Balance{Rule: "free", Count: 100, Left: 7, Window: time.Hour, Reset: 1500*time.Millisecond + 1},
	}
	refused, odd, foreign := met, met, met
	refused.Decision, refused.RetryAfter, refused.Quota.Left = enforcement.Decision{Rule: "free"}, met.Quota.Reset, 0
	odd.Quota.Rule, foreign.Quota.Rule = `a "b\`, "é\n"
	const policy = `"free";q=100;w=3600`
	for name, c := range map[string]struct {
		answer       enforcement.Answer
		before, want http.Header
	}{
		"no quota": {enforcement.Answer{Decision: met.Decision}, http.Header{}, http.Header{}},
		"admitted": {met, http.Header{}, http.Header{PolicyHeader: {policy}, BalanceHeader: {`"free";r=7;t=2`}}},
		"beside the upstream's own": {
			met, http.Header{BalanceHeader: {`"carefree";r=1`}},
			http.Header{PolicyHeader: {policy}, BalanceHeader: {`"carefree";r=1`, `"free";r=7;t=2`}},
		},
		"told already": {
			met, http.Header{PolicyHeader: {policy}, BalanceHeader: {`"own";r=1, "free";r=6;t=2`}},
			http.Header{PolicyHeader: {policy}, BalanceHeader: {`"own";r=1, "free";r=6;t=2`}},
		},
		"refused after an outer point admitted": {
			refused, http.Header{BalanceHeader: {`"free";r=1;t=2`}},
			http.Header{PolicyHeader: {policy}, BalanceHeader: {`"free";r=0;t=2`}, RuleHeader: {"free"}, "Retry-After": {"2"}, "Grpc-Retry-Pushback-Ms": {"1501"}},
		},
		"quotes":    {odd, http.Header{}, http.Header{PolicyHeader: {`"a \"b\\";q=100;w=3600`}, BalanceHeader: {`"a \"b\\";r=7;t=2`}}},
		"not ASCII": {foreign, http.Header{}, http.Header{PolicyHeader: {`"%C3%A9%0A";q=100;w=3600`}, BalanceHeader: {`"%C3%A9%0A";r=7;t=2`}}},
	} {
		if SetAnswer(c.before, c.answer, true); !reflect.DeepEqual(c.before, c.want) {
			t.Errorf("%s: got %q, want %q", name, c.before, c.want)
		}
	}
}
