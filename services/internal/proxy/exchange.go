package proxy

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// An exchange is the client's side of a forwarded request. It keeps net/http's
// server from doing what suits an origin but not a proxy.
type exchange struct {
	http.ResponseWriter
	upload *upload // nil without a body
	http1  bool
	last   bool
}

// newExchange returns the writer and the request to forward in place of w and r.
func newExchange(w http.ResponseWriter, r *http.Request, last bool) (*exchange, *http.Request) {
	e := &exchange{ResponseWriter: w, http1: r.ProtoMajor == 1, last: last}
	if r.ContentLength != 0 {
		e.upload = &upload{ReadCloser: r.Body}
		// The server looks at the original's Body after the handler returns.
		copied := *r
		copied.Body = e.upload
		r = &copied
	}
	return e, r
}

func (e *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		h := e.Header()
		if _, ok := h["Content-Type"]; !ok {
			h["Content-Type"] = nil // or the server would guess one
		}
		// When a response starts early, an HTTP/1.1 server that means to keep the
		// connection throws away the rest of the body, which the upstream is still
		// reading.
		if e.http1 && (e.last || (e.upload != nil && !e.upload.ended.Load())) {
			h.Set("Connection", "close")
		}
	}
	e.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// An upload is a request's body, read by the transport on its own goroutine.
type upload struct {
	io.ReadCloser
	ended, broken atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	// The transport reads once more after the end, when the server may have
	// closed the body. An error then would cut the response short.
	if u.ended.Load() {
		return 0, io.EOF
	}
	n, err := u.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		u.ended.Store(true)
	} else if err != nil {
		u.broken.Store(true)
	}
	return n, err
}

// brokenUpload reports whether w answers a client that failed to send its body.
func brokenUpload(w http.ResponseWriter) bool {
	e, ok := w.(*exchange)
	return ok && e.upload != nil && e.upload.broken.Load()
}
