package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
)

// Bad input is the sender's fault, and a throttle that is taken is the one asked for.
func FuzzRequests(f *testing.F) {
	f.Add(`{"service": "maps", "author": "ana", "caller": "eats*", "procedure": "/geocode", "limit": "600/min", "for": "1m"}`, "maps", "cap")
	f.Add(`{"service": "maps", "author": "ana", "limit": "0", "for": "60s"} {"caller": "eats"}`, "<b>\xff", "*")
	f.Add(`{"service": "maps", "author": "ana", "rule": "cap"}`, "", "")
	shared := newRig(f, Config{Access: withToken(f)})
	shared.apply("maps", schema.Rule{Name: "cap", Limit: 100})
	f.Fuzz(func(t *testing.T, body, service, rule string) {
		send := func(path, body string) (answer []byte, ok bool) {
			w := shared.do(path, body, bearer)
			ok = w.Code == http.StatusOK
			if w.Code >= http.StatusInternalServerError || ok && !json.Valid(w.Body.Bytes()) {
				t.Fatalf("%s %q: %d %s", path, body, w.Code, w.Body)
			}
			return w.Body.Bytes(), ok
		}
		send("/api/service?"+url.Values{"service": {service}, "rule": {rule}}.Encode(), "")
		send("/api/lift", body)
		answer, ok := send("/api/throttle", body)
		if !ok {
			return
		}
		var asked throttleRequest
		var got outcome
		must(t, json.Unmarshal([]byte(body), &asked))
		must(t, json.Unmarshal(answer, &got))
		limit, err := units.ParseRate(asked.Limit)
		must(t, err)
		made := got.Edits[0].After
		if made.Limit != limit || made.Expires.IsZero() {
			t.Errorf("%s made %s", body, answer)
		}
		preview, _ := send("/api/preview/lift?"+url.Values{"service": {asked.Service}, "rule": {made.Name}}.Encode(), "")
		_ = json.Unmarshal(preview, &got) // A short throttle may have ended.
		asked.Seen = got.Seen
		lift, err := json.Marshal(ruleRequest{asked.changeRequest, made.Name})
		must(t, err)
		send("/api/lift", string(lift))
	})
}
