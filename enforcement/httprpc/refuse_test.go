package httprpc

import (
	"net/http"
	"net/http/httptest"
	"testing"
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
		Refuse(w, r, rule)
		h := w.Header()
		got := answer{w.Code, h.Get("Grpc-Status"), h.Get("Grpc-Retry-Pushback-Ms"), h.Get(RuleHeader), w.Body.String()}
		if got != want || h.Get("Retry-After") != "1" {
			t.Errorf("%q: got %+v with %v, want %+v", contentType, got, h, want)
		}
	}
}
