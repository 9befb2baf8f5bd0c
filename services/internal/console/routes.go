package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/grl/grl/services/internal/ruleops"
	"github.com/grl/grl/streams/rulestore"
)

//go:embed web
var web embed.FS

const (
	maxBodyBytes = 8 << 10
	// Trusted Types make the browser refuse any string as markup or script.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// Mount adds the pages and their API to mux.
func (c *Console) Mount(mux *http.ServeMux) {
	access := c.cfg.Access
	for pattern, handler := range map[string]http.Handler{
		// The pages hold no data, and must load for anyone to sign in.
		"GET /{$}":              file(func(*http.Request) string { return "index.html" }),
		"GET /static/{file...}": file(func(r *http.Request) string { return r.PathValue("file") }),
		"GET /api/session":      answer(access.readSession),

		"GET /api/services": access.Reading(answer(c.readServices)),
		"GET /api/service":  access.Reading(answer(c.readService)),
		"GET /api/recent":   access.Reading(answer(c.readRecent)),
		"GET /api/shadow":   access.Reading(answer(c.readShadow)),
		"GET /api/history":  access.Reading(answer(c.readHistory)),
		"GET /api/trial":    access.Reading(c.connected(answer(c.readTrial))),
		"GET /api/fleet":    access.Reading(answer(c.readFleet)),

		"GET /api/preview/throttle": access.Reading(c.connected(answer(c.previewThrottle))),
		"GET /api/preview/lift":     access.Reading(c.connected(answer(c.previewLift))),
		"GET /api/preview/approve":  access.Reading(c.connected(answer(c.previewApprove))),

		"POST /api/throttle": c.metrics.count("throttle", change(c, c.throttle)),
		"POST /api/lift":     c.metrics.count("lift", change(c, c.lift)),
		"POST /api/approve":  c.metrics.count("approve", change(c, c.approve)),
	} {
		mux.Handle(pattern, strict(access.checkHost(handler)))
	}
}

func strict(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func file(name func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/"+name(r)) })
}

// A refusal is an error with an HTTP status of its own.
type refusal struct {
	status int
	error
}

func answer[A any](read func(*http.Request) (A, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a, err := read(r)
		if refused, ok := errors.AsType[refusal](err); ok {
			http.Error(w, err.Error(), refused.status)
		} else if errors.Is(err, rulestore.ErrRefused) {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(a) // fails only if the reader has left
		}
	})
}

type signed interface {
	editor(*rulestore.Store) (ruleops.Editor, error)
}

// change is the only way to a write, so that none can miss its guard.
func change[R signed, A any](c *Console, write func(context.Context, R, ruleops.Editor) (A, error)) http.Handler {
	return c.cfg.Access.changing(c.connected(answer(func(r *http.Request) (a A, err error) {
		var request R
		body := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
		body.DisallowUnknownFields() // A misspelt caller would throttle everyone.
		if err := body.Decode(&request); err != nil {
			return a, refusal{http.StatusBadRequest, fmt.Errorf("want a JSON object of at most %d bytes: %w", maxBodyBytes, err)}
		}
		if _, err := body.Token(); !errors.Is(err, io.EOF) {
			return a, refusal{http.StatusBadRequest, errors.New("want one JSON object, and nothing after it")}
		}
		by, err := request.editor(c.store)
		if err != nil {
			return a, err
		}
		a, err = write(r.Context(), request, by)
		c.rulesChanged()
		if _, refused := errors.AsType[refusal](err); err != nil && !refused && !errors.Is(err, rulestore.ErrRefused) {
			// The pages read this status as a write that may have been stored, and 503 as one that was not.
			return a, refusal{http.StatusBadGateway, err}
		} else if err == nil {
			c.log.Info("rules changed in the console", "path", r.URL.Path, "author", by.Author, "reason", by.Reason, "from", r.RemoteAddr)
		}
		return a, err
	})))
}

// connected refuses at once what would otherwise wait in NATS's buffer, and take effect later.
func (c *Console) connected(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !c.nc.IsConnected() {
			http.Error(w, "the console cannot reach NATS", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}
