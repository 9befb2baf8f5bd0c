package historyapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/grl/grl/services/internal/usage"
)

const (
	// partSize leaves gaps for the loop's messages, which may share the connection.
	partSize = 128 << 10
	// Requests past these wait no longer: NATS drops them.
	maxWaiting, maxWaitingBytes = 1024, 16 << 20
)

// A refusal is the asker's fault.
type refusal struct{ error }

type server struct {
	nc       *nats.Conn
	history  usage.History
	answered func(query string, err error)
}

// Serve answers from history until stop is called, one request at a time on
// each subject. It tells answered of each: the subject's last word, and
// nil, an ErrRefused or another error.
func Serve(nc *nats.Conn, history usage.History, answered func(query string, err error)) (stop func(), err error) {
	service, err := micro.AddService(nc, micro.Config{Name: "grl-history-queries", Version: "1.0.0", Description: "Past traffic of each bucket"})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stop = func() {
		cancel()
		_ = service.Stop() // fails only when the connection is down
	}
	s := server{nc, history, answered}
	err = errors.Join(
		s.add(ctx, service, servicesSubject, s.services),
		s.add(ctx, service, listSubject, inRange(history.List)),
		s.add(ctx, service, exportSubject, inRange(s.page)),
		s.add(ctx, service, sumSubject, inRange(history.Sum)),
		s.add(ctx, service, rulesSubject, inRange(history.Rules)),
		s.add(ctx, service, readSubject, s.read),
	)
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (s server) add(ctx context.Context, service micro.Service, subject string, answer func(context.Context, []byte) ([]byte, error)) error {
	query := strings.TrimPrefix(path.Ext(subject), ".")
	handle := func(req micro.Request) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		data, err := answer(ctx, req.Data())
		if err == nil {
			s.answered(query, s.respond(req, data))
			return
		}
		// The cause may quote a name, and must stay one header line.
		code, cause := codeFailed, fmt.Sprintf("%.500s", strings.Join(strings.Fields(err.Error()), " "))
		if _, refused := errors.AsType[refusal](err); refused {
			code, err = codeRefused, fmt.Errorf("%w: %w", ErrRefused, err)
		}
		s.answered(query, errors.Join(err, req.Error(code, cause, nil)))
	}
	return service.AddEndpoint(query, micro.HandlerFunc(handle),
		micro.WithEndpointSubject(subject), micro.WithEndpointPendingLimits(maxWaiting, maxWaitingBytes))
}

func (s server) respond(req micro.Request, data []byte) error {
	const headerRoom = 128
	size := max(min(partSize, int(s.nc.MaxPayload())-headerRoom), headerRoom)
	for offset := 0; offset < len(data); offset += size {
		headers := micro.Headers{offsetHeader: {strconv.Itoa(offset)}, sizeHeader: {strconv.Itoa(len(data))}}
		if err := req.Respond(data[offset:min(offset+size, len(data))], micro.WithHeaders(headers)); err != nil {
			return err
		}
	}
	return nil
}

func (s server) services(ctx context.Context, _ []byte) ([]byte, error) {
	return encodeList(s.history.Services(ctx))
}

// inRange answers a question about one service between two times.
func inRange[T any](answer func(ctx context.Context, service string, from, to time.Time) ([]T, error)) func(context.Context, []byte) ([]byte, error) {
	return func(ctx context.Context, body []byte) ([]byte, error) {
		var req rangeRequest
		if err := json.Unmarshal(body, &req); err != nil {
			return nil, refusal{err}
		}
		if req.Service == "" {
			return nil, refusal{errors.New("the query needs a service")}
		}
		return encodeList(answer(ctx, req.Service, req.From, req.To))
	}
}

func (s server) page(ctx context.Context, service string, from, to time.Time) (rows []usage.Row, _ error) {
	for r, err := range s.history.Export(ctx, service, from, to) {
		if err != nil || len(rows) >= pageRows && r.Time != rows[len(rows)-1].Time {
			return rows, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func (s server) read(ctx context.Context, body []byte) ([]byte, error) {
	var q usage.Query
	if err := json.Unmarshal(body, &q); err != nil {
		return nil, refusal{err}
	}
	if err := q.Validate(); err != nil {
		return nil, refusal{err}
	}
	points, err := s.history.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	return usage.Encode(points), nil
}

func encodeList[T any](list []T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]T{}, list...)) // [], never null
}
