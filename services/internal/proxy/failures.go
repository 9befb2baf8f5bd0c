package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grl/grl/enforcement/httprpc/respond"
)

// A reason is why the upstream gave no whole response.
type reason string

const (
	unreachable reason = "unreachable"
	timedOut    reason = "timeout"
	badResponse reason = "bad_response"
	cutShort    reason = "cut_short"
)

// failures answers for, counts and logs the upstream's faults.
type failures struct {
	count *prometheus.CounterVec
	log   *quietLog
}

func newFailures(logger *slog.Logger, reg prometheus.Registerer) (*failures, error) {
	count := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "grl_proxy_upstream_errors_total",
		Help: "Admitted requests to which the upstream gave no whole response.",
	}, []string{"reason"})
	for _, r := range []reason{unreachable, timedOut, badResponse, cutShort} {
		count.WithLabelValues(string(r))
	}
	return &failures{count: count, log: newQuietLog(logger, "upstream failed")}, reg.Register(count)
}

func (f *failures) record(why reason, err error) {
	f.count.WithLabelValues(string(why)).Inc()
	f.log.warn(err.Error())
}

// answer stands in for a response that never started. The cause goes to the log
// only, because it names addresses that the client should not learn.
func (f *failures) answer(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // the client has gone, which is no fault of the upstream
	}
	if brokenUpload(w) {
		http.Error(w, "malformed request body", http.StatusBadRequest)
		return
	}
	why, status, message := badResponse, http.StatusBadGateway, "no valid response from the upstream"
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		why, message = unreachable, "the upstream is unreachable"
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		why, status, message = timedOut, http.StatusGatewayTimeout, "the upstream did not answer in time"
	}
	f.record(why, err)
	respond.Fail(w, r, status, respond.Unavailable, message)
}

// watchBody arranges to notice a response that breaks off.
func (f *failures) watchBody(res *http.Response) {
	if res.StatusCode != http.StatusSwitchingProtocols {
		res.Body = &download{ReadCloser: res.Body, res: res, failures: f}
	}
}

// A download is the body of the upstream's response.
type download struct {
	io.ReadCloser
	res      *http.Response
	failures *failures
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) || d.res.Request.Context().Err() != nil {
		return n, err
	}
	d.failures.record(cutShort, err)
	if !respond.IsGRPC(d.res.Header) {
		return n, err // aborts the response, so that the client sees it is not whole
	}
	// An aborted stream would read as INTERNAL, which gRPC clients do not retry.
	d.res.Trailer = http.Header{}
	respond.SetGRPCStatus(d.res.Trailer, respond.Unavailable, "the upstream broke off")
	return n, io.EOF
}
