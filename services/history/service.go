// Package history is the role that keeps the store fed and tidy, and answers
// questions about it over NATS.
package history

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/grl/grl/services/history/store"
	"github.com/grl/grl/services/internal/historyapi"
	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/archive"
	"github.com/grl/grl/streams/kafka"
	"github.com/grl/grl/streams/retry"
)

const maintainEvery = 30 * time.Second

var errOpening = errors.New("opening the store")

// Config says where history comes from and where it is kept.
type Config struct {
	Dir   string
	Store store.Config
	// Kafka is nil to read the archive stream itself.
	Kafka *kafka.Config
	// Guest is for a process that also runs the loop, which must outlive any
	// fault here. The role then waits for a store that it cannot open, and
	// reports its troubles in logs and metrics only.
	Guest bool
}

// A Service is history on NATS.
type Service struct {
	cfg     Config
	nc      *nats.Conn
	log     *slog.Logger
	metrics *metrics
	stream  *archive.Reader // nil with Kafka

	store   *store.Store
	serving atomic.Bool
	writes  *retry.Outage
	// skipLog keeps a topic full of junk from filling the log.
	skipLog *rate.Limiter
}

// New returns a history that has not started.
func New(cfg Config, nc *nats.Conn, log *slog.Logger, reg prometheus.Registerer) (_ *Service, err error) {
	s := &Service{
		cfg: cfg, nc: nc, log: log, metrics: newMetrics(reg),
		writes:  retry.NewOutage(log, "write to the history store"),
		skipLog: rate.NewLimiter(1, 100),
	}
	if cfg.Kafka == nil {
		s.stream, err = archive.NewReader(nc, "history", log, reg)
		return s, err
	}
	return s, cfg.Kafka.Check()
}

// Run works until ctx ends, and then stores what its source still holds.
func (s *Service) Run(ctx context.Context) error {
	if err := s.open(ctx); err != nil || s.store == nil {
		return err
	}
	defer s.store.Close()
	stop, err := historyapi.Serve(s.nc, s.store, s.answered)
	if err != nil {
		return err
	}
	defer stop()
	s.serving.Store(true)

	jobs, ctx := errgroup.WithContext(ctx)
	jobs.Go(func() error { return s.feed(ctx) })
	jobs.Go(func() error { s.maintain(ctx); return nil })
	return jobs.Wait()
}

// open leaves the store nil if ctx ends while a guest waits.
func (s *Service) open(ctx context.Context) error {
	try := func() (err error) {
		s.store, err = store.Open(s.cfg.Dir, s.cfg.Store)
		return s.metrics.countError("open", err)
	}
	if !s.cfg.Guest {
		return try()
	}
	outage := retry.NewOutage(s.log, "open the history store")
	_ = outage.Until(ctx, try) // The outage has logged it.
	return nil
}

func (s *Service) maintain(ctx context.Context) {
	ticker := time.NewTicker(maintainEvery)
	defer ticker.Stop()
	outage := retry.Outage{Log: s.log, Began: "cannot maintain the history store; retrying", Ended: "can maintain the history store again", EachCause: true}
	for {
		err := errors.Join(s.store.Maintain(ctx, time.Now()), s.measure(ctx))
		if ctx.Err() != nil {
			return
		}
		outage.Note(s.metrics.countError("maintain", err))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// measure also covers what was imported, or stored before a restart.
func (s *Service) measure(ctx context.Context) error {
	size, err := s.store.Size(ctx)
	if err != nil {
		return err
	}
	s.metrics.size.Set(float64(size))
	services, err := s.store.Services(ctx)
	for _, service := range services {
		s.metrics.saw(service.Latest.Unix())
	}
	return err
}

func (s *Service) answered(query string, err error) {
	outcome := "answered"
	if errors.Is(err, historyapi.ErrRefused) {
		outcome = "refused"
	} else if err != nil {
		outcome = "failed"
		s.log.Warn("cannot answer a history query", "query", query, "error", err)
	}
	s.metrics.queries.WithLabelValues(query, outcome).Inc()
}

// Describe adds to history's NATS stats what a guest's readiness leaves out.
func (s *Service) Describe(r *status.Report) {
	if !s.serving.Load() {
		r.Trouble(errOpening)
	}
	r.Trouble(s.writes.Err())
	if s.stream != nil {
		r.Reads = s.stream.Name()
		r.Trouble(s.stream.Loss(status.Recently))
	}
}

// Ready returns nil while history answers questions and can write. Kafka may be
// down: what is stored is still worth asking for, and its age is a metric.
func (s *Service) Ready() error {
	switch {
	case s.cfg.Guest:
		return nil
	case !s.serving.Load():
		return errOpening
	case !s.nc.IsConnected():
		return errors.New("not connected to NATS")
	}
	return s.writes.Err()
}
