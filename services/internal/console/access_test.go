package console

import (
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

const throttleEats = `{"service": "maps", "caller": "eats", "limit": "5", "for": "10m", "author": "dana", "reason": "retry storm"}`

var writes = []string{"/api/throttle", "/api/lift", "/api/approve"}

func TestWithNoTokenNothingChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	for _, path := range writes {
		for _, h := range []headers{nil, bearer, {"Authorization": "Bearer "}} {
			r.want(http.StatusForbidden, "--console-token-file", path, throttleEats, h)
		}
	}
	r.want(http.StatusOK, `"has_token":false,"signed_in":false`, "/api/session", "", headers{"Authorization": "Bearer "})
	r.want(http.StatusOK, `"rules":[]`, "/api/service?service=maps", "")
}

func TestChangesNeedTheTokenAndThisSite(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Access: withToken(t)})
	for _, path := range writes {
		for _, h := range []headers{nil, {"Authorization": "Bearer " + secret + "0"}, {"Authorization": "Basic " + secret}, {"Cookie": "token=" + secret}} {
			r.want(http.StatusUnauthorized, "token", path, throttleEats, h)
		}
		for _, h := range []headers{{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://other.example"}, {"Host": "other.example:8428"}} {
			r.want(http.StatusForbidden, "", path, throttleEats, bearer, h)
		}
		r.want(http.StatusMethodNotAllowed, "", path, "", bearer)
	}
	r.want(http.StatusOK, `"rules":[]`, "/api/service?service=maps", "")
	r.want(http.StatusOK, "throttle-eats", "/api/throttle", throttleEats, bearer, headers{"Sec-Fetch-Site": "same-origin"})
	if log := r.logged.String(); strings.Contains(log, secret) || !strings.Contains(log, "dana") {
		t.Errorf("want the author in the log, and not the token:\n%s", log)
	}
}

func TestOnlyKnownHostsAreAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Access: Access{Hosts: []string{"GRL.example:443"}}})
	for _, host := range []string{"localhost:1", "LOCALHOST", "[::1]:8428", "192.0.2.1", "grl.example"} {
		r.want(http.StatusOK, "services", "/api/services", "", headers{"Host": host})
	}
	for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example:8428", ""} {
		r.want(http.StatusForbidden, "--console-host", "/api/services", "", headers{"Host": host})
	}
}

func TestAPrivateConsoleShowsOnlyItsSignIn(t *testing.T) {
	t.Parallel()
	access := withToken(t)
	access.Private = true
	r := newRig(t, Config{Access: access})
	for _, page := range []string{"services", "service", "recent", "shadow", "history", "trial", "fleet", "preview/throttle", "preview/lift", "preview/approve"} {
		r.want(http.StatusUnauthorized, "Sign in", "/api/"+page+"?service=maps", "")
	}
	r.want(http.StatusOK, "<title>", "/", "")
	r.want(http.StatusOK, "services", "/api/services", "", bearer, headers{"Host": "grl.example"})
}

func TestBadChangesNameTheirCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Access: withToken(t)})
	for cause, edit := range map[string][2]string{
		"needs a limit":        {`"limit": "5", `, ""},
		"needs an author":      {"dana", " "},
		`field "callers"`:      {`"caller"`, `"callers"`},
		"30 days":              {"10m", "0s"},
		"not a length of time": {"10m", "10"},
		"ambiguous":            {`"5"`, `"1.500"`},
		"a * before":           {"eats", "e*ts"},
		"the name is empty":    {"maps", ""},
		"too large":            {"retry storm", strings.Repeat("x", maxBodyBytes)},
	} {
		r.want(http.StatusBadRequest, cause, "/api/throttle", strings.Replace(throttleEats, edit[0], edit[1], 1), bearer)
	}
	const named = `{"service": "maps", "rule": "r", "author": "dana"}`
	r.want(http.StatusBadRequest, "no throttle named", "/api/lift", named, bearer)
	r.want(http.StatusBadRequest, "as its preview showed it", "/api/approve", named, bearer)
	r.want(http.StatusConflict, `no rule "r" now`, "/api/preview/approve?service=maps&rule=r", "")
	for query, cause := range map[string]string{"from=soon": "the range's start", "from=1h&to=2h": "start before it ends", "from=1971-01-01": "too long", "zone=us": "zone"} {
		r.want(http.StatusBadRequest, cause, "/api/history?service=maps&"+query, "")
	}
	r.want(http.StatusBadRequest, "name is empty", "/api/service", "")
}

func TestTokensAsPeopleSaveThem(t *testing.T) {
	want := *withToken(t).Token
	for _, text := range []string{secret + "\n", secret + "\r\n\r\n", "\uFEFF " + secret} {
		if got, err := NewToken(text); err != nil || *got != want {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"\n", "hunter2", secret + "\n" + secret, secret + "é"} {
		if _, err := NewToken(text); err == nil || strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestPagesAreOfflineAndMakeNoMarkupOfText(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	banned := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(|(src="|href="|from "|url\("?)(https?:)?//`)
	must(t, fs.WalkDir(web, "web", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		w := r.do(strings.Replace(strings.Replace(path, "web/index.html", "/", 1), "web/", "/static/", 1), "")
		if found := banned.Find(w.Body.Bytes()); w.Code != http.StatusOK || found != nil || w.Header().Get("Content-Security-Policy") != contentPolicy {
			t.Errorf("%s: status %d, holds %q, headers %v", path, w.Code, found, w.Header())
		}
		return nil
	}))
}
