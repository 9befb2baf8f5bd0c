package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

const consoleSecret = "0123456789abcdef"

func TestBeyondLoopbackReadingNeedsTheToken(t *testing.T) {
	t.Setenv(tokenVariable, consoleSecret)
	for _, c := range []struct {
		listen            string
		insecure, private bool
	}{{"127.0.0.1:1", false, false}, {":1", false, true}, {"192.0.2.1:1", false, true}, {":1", true, false}} {
		var f consoleFlags
		if err := f.setAccess(c.listen, &app.Env{ListenFlags: app.ListenFlags{InsecureListen: c.insecure}}); err != nil || f.access.Private != c.private {
			t.Errorf("%+v: private = %v, %v", c, f.access.Private, err)
		}
	}

	// The same parts as beyond loopback, on it.
	c := consoleCmd{Listen: anyPort}
	c.NATS = natstest.Start(t).URL()
	var log apptest.Output
	env := &app.Env{Log: app.LogFlags{}.Logger(&log)}
	if err := c.setAccess(":1", env); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- app.Run(t.Context(), env, c.parts()) }()
	t.Cleanup(func() { <-ended })
	for path, want := range map[string]int{"/": 200, "/readyz": 200, "/metrics": 401, "/api/services": 401} {
		if got, _ := apptest.Get(t, "http://"+log.Addr(t, "admin")+path); got != want {
			t.Errorf("%s: status %d, want %d", path, got, want)
		}
	}

	help := launch(t, "console", "--help")
	help.wait()
	if strings.Contains(help.stdout.String()+log.String(), consoleSecret) {
		t.Error("the token is in the help or the log")
	}
}

func TestConsoleRefusesToStart(t *testing.T) {
	t.Parallel()
	empty, nats := filepath.Join(t.TempDir(), "token"), natstest.Start(t).URL()
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	launch(t, "console", "--nats", nats, "--listen", anyPort, "--console-token-file", empty).expectFailure(t, empty+": a console token is")
	launch(t, "console", "--nats", nats, "--listen", ":0").expectFailure(t, "--insecure-listen")
	launch(t, "demo", "--stay", "--listen", ":0").expectFailure(t, "stays on loopback")
}

func TestDemoStaysAndItsLinkCanApprove(t *testing.T) {
	t.Parallel()
	l := launch(t, "demo", "--stay", "--listen", anyPort)
	base, token, _ := strings.Cut(l.stdout.Await(t, `http://\S+\n`), "/#/?token=")
	page := func() string {
		_, body := apptest.Get(t, base+"/api/service?service=search")
		return body
	}
	polltest.Until(t, "traffic and a generated rule", func() bool {
		body := page()
		return strings.Contains(body, `"caller":"eats"`) && strings.Contains(body, `"source":"rlc"`)
	})
	_, rule, _ := strings.Cut(page(), `"tightest":{"name":`)
	rule, _, _ = strings.Cut(rule, ",")
	_, preview := apptest.Get(t, base+"/api/preview/approve?service=search&rule="+strings.Trim(rule, `"`))
	_, seen, _ := strings.Cut(preview, `"seen":`)
	request, _ := http.NewRequest(http.MethodPost, base+"/api/approve", strings.NewReader(`{"service": "search", "author": "dana", "rule": `+rule+`, "seen": `+seen))
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); !strings.Contains(page(), `"author":"dana (console)"`) {
		t.Errorf("the approval left no mark: %s %s", response.Status, answer)
	}
	l.terminate(t)
}
