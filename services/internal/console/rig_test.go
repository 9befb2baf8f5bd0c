package console

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

const secret = "0123456789abcdef"

type headers map[string]string

var bearer = headers{"Authorization": "Bearer " + secret}

// A rig is a running console on a real NATS server.
type rig struct {
	*Console
	t      testing.TB
	server *natstest.Server
	mux    *http.ServeMux
	logged apptest.Output
}

func withToken(t testing.TB) Access {
	token, err := NewToken(secret)
	must(t, err)
	return Access{Token: token}
}

func newRig(t testing.TB, cfg Config) *rig {
	r := &rig{t: t, server: natstest.Start(t), mux: http.NewServeMux()}
	log := slog.New(slog.NewTextHandler(&r.logged, nil))
	nc, err := bus.Connect(r.server.URL(), "test", log)
	must(t, err)
	t.Cleanup(nc.Close)
	polltest.Until(t, "NATS", func() bool { return nc.Status() == nats.CONNECTED })
	store, err := rulestore.New(nc, rulestore.Config{Logger: log})
	must(t, err)
	r.Console, err = New(cfg, nc, store, log)
	must(t, err)
	r.Mount(r.mux)
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func (r *rig) apply(service string, rules ...schema.Rule) {
	_, err := r.store.Replace(context.Background(), schema.RuleSet{Service: service, Rules: rules},
		rulestore.Change{Source: rulestore.SourceFile, Author: "ana", Reason: "load test"})
	must(r.t, err)
}

// do sends a POST if there is a body.
func (r *rig) do(path, body string, extra ...headers) *httptest.ResponseRecorder {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request := httptest.NewRequest(method, "http://127.0.0.1:8428"+path, strings.NewReader(body))
	for _, h := range extra {
		for name, value := range h {
			request.Header.Set(name, value)
			if name == "Host" {
				request.Host = value
			}
		}
	}
	w := httptest.NewRecorder()
	r.mux.ServeHTTP(w, request)
	return w
}

func (r *rig) want(status int, text, path, body string, extra ...headers) {
	r.t.Helper()
	if w := r.do(path, body, extra...); w.Code != status || !strings.Contains(w.Body.String(), text) {
		r.t.Errorf("%s %.80s %v: %d %.200q, want %d with %q", path, body, extra, w.Code, w.Body, status, text)
	}
}

func read[P any](r *rig, path string) (page P) {
	r.t.Helper()
	w := r.do(path, "")
	if err := json.Unmarshal(w.Body.Bytes(), &page); err != nil {
		r.t.Fatalf("%s: %d %s: %v", path, w.Code, w.Body, err)
	}
	return page
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
