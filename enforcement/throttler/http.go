package throttler

import (
	"bufio"
	"cmp"
	"net"
	"net/http"

	"github.com/grl/grl/enforcement/httprpc/respond"
)

// Handler guards next. It refuses with 503 and a Grl-Throttled header, or over
// gRPC with UNAVAILABLE. A request gives up its slot when next returns, flushes
// or takes over the connection, so streams and WebSockets hold none.
//
// The procedure is the request's Pattern if it has one, and otherwise its path.
func (t *Throttler) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, ok := t.Admit(r.Context(), cmp.Or(r.Pattern, r.URL.Path))
		if !ok {
			respond.Throttle(w, r)
			return
		}
		defer done()
		next.ServeHTTP(&response{ResponseWriter: w, done: done}, r)
	})
}

// A response notices when its handler starts to stream.
type response struct {
	http.ResponseWriter
	done func()
}

func (r *response) Flush() { _ = r.FlushError() }

func (r *response) FlushError() error {
	r.done()
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.done()
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

// Unwrap lets http.ResponseController set deadlines.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }
