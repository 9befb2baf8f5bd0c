package status

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/bus"
)

const (
	// listen is long enough to hear a client ask for ratios, and the answer.
	listen = pace.Hold
	// lastLook is for the questions that follow the listening.
	lastLook = 1500 * time.Millisecond

	// Clients report at random phases, so the first reports to come are a fair
	// sample, and the server stops sending after these.
	maxReports = 10_000
	maxAnswers = 10_000 // of one kind of role

	// defaultMaxLag is how long a record may wait in the archive stream.
	defaultMaxLag = time.Minute
	// defaultMaxPlanAge is how old generated rules may be with no configurator running.
	defaultMaxPlanAge = 24 * time.Hour
)

// Config tunes a survey. All of it is optional.
type Config struct {
	// Monitors are the URLs of NATS servers' monitoring pages.
	Monitors []string
	// MonitorsGuessed makes one that does not answer a note, not a problem.
	MonitorsGuessed bool
	// MaxLag and MaxPlanAge replace their defaults.
	MaxLag, MaxPlanAge time.Duration
	// View, which must watch every service, spares the survey one of its own.
	View *live.View
}

// observations are what a survey gathers. Diagnosing them needs no I/O.
type observations struct {
	cfg      Config
	now      time.Time
	roles    []Role
	services []live.Service
	// reporting counts the clients in the sample of reports.
	reporting map[schema.Zone]int
	archive   archiveState
	rules     ruleState
	servers   []serverState
	// refused is what NATS did not permit, and missed what came too fast.
	refused, missed error
}

// Survey listens for 2.5 s, and takes 4 s at most. Whatever is wrong with the
// fleet, NATS included, is in the Status; an error means that ctx ended or cfg
// is malformed.
func Survey(ctx context.Context, nc *nats.Conn, cfg Config) (Status, error) {
	monitors, err := parseMonitors(cfg.Monitors)
	if err != nil {
		return Status{}, err
	}
	cfg.MaxLag, cfg.MaxPlanAge = cmp.Or(cfg.MaxLag, defaultMaxLag), cmp.Or(cfg.MaxPlanAge, defaultMaxPlanAge)
	o := observations{cfg: cfg, servers: make([]serverState, len(monitors))}

	asking, cancel := context.WithTimeout(ctx, listen+lastLook)
	defer cancel()
	listening, stop := context.WithTimeout(asking, listen)
	defer stop()
	var jobs sync.WaitGroup
	for i, m := range monitors {
		jobs.Go(func() { o.servers[i] = m.read(asking, listening.Done()) })
	}
	err = o.gather(asking, listening, nc)
	jobs.Wait()
	if ctx.Err() != nil {
		return Status{}, ctx.Err()
	}
	o.now = time.Now()
	if err != nil {
		s := Unreachable(err)
		o.diagnoseServers(&s)
		return s, nil
	}
	return o.diagnose(), nil
}

// Unreachable is the Status of a fleet whose NATS cannot be asked.
func Unreachable(cause error) Status {
	s := newStatus(time.Now())
	if errors.Is(cause, nats.ErrAuthorization) {
		s.problem(natsUnreachable, "NATS refuses this login: %v", cause)
	} else {
		s.problem(natsUnreachable, "NATS is unreachable: %v", cause)
	}
	return s
}

// gather fails if the connection did, since silence then proves nothing.
func (o *observations) gather(asking, listening context.Context, nc *nats.Conn) (err error) {
	if !nc.IsConnected() {
		return errors.New("not connected")
	}
	reconnects, earlier := nc.Stats().Reconnects, nc.LastError()
	view := o.cfg.View
	if view == nil {
		if view, err = live.Watch(nc, ""); err != nil {
			return err
		}
		defer view.Close()
	}

	var jobs sync.WaitGroup
	answers, errs := make([][]Role, len(roleKinds)), make([]error, len(roleKinds)+1)
	for i, k := range roleKinds {
		if !k.numerous {
			jobs.Go(func() { answers[i], errs[i] = ask(listening, nc, k.role) })
		}
	}
	jobs.Go(func() { o.reporting, errs[len(roleKinds)] = sample(listening, nc) })
	jobs.Go(func() { o.rules = readRules(listening, nc) })
	<-listening.Done()
	for _, name := range view.Services() {
		o.services = append(o.services, view.Service(name))
	}
	if o.cfg.View == nil {
		o.missed = view.Missed()
	}
	jobs.Wait()
	o.roles = slices.Concat(answers...)

	if err := cmp.Or(cmp.Or(errs...), nc.FlushWithContext(asking)); err != nil {
		return fmt.Errorf("it stopped answering during the survey: %w", err)
	}
	if nc.Stats().Reconnects != reconnects {
		return errors.New("the connection broke during the survey")
	}
	o.archive = readArchive(asking, nc, o.zoneNames())
	if last := nc.LastError(); errors.Is(last, nats.ErrPermissionViolation) && !errors.Is(last, earlier) {
		o.refused = last
	}
	return nil
}

// ask returns the roles of one kind that answer before ctx ends.
func ask(ctx context.Context, nc *nats.Conn, role string) (roles []Role, err error) {
	subject, err := micro.ControlSubject(micro.StatsVerb, serviceName(role), "")
	if err != nil {
		return nil, err
	}
	// Not an _INBOX: a role that could answer there could forge JetStream's answers too.
	inbox := "grl.survey." + rand.Text()
	err = collect(ctx, nc, inbox, maxAnswers, func() error { return nc.PublishRequest(subject, inbox, nil) }, func(msg *nats.Msg) {
		if r, ok := decodeRole(role, msg.Data); ok {
			roles = append(roles, r)
		}
	})
	slices.SortFunc(roles, func(a, b Role) int {
		return cmp.Or(cmp.Compare(a.Place, b.Place), cmp.Compare(a.Host, b.Host), a.Started.Compare(b.Started))
	})
	return roles, err
}

// sample counts the clients that report, which is the only sign of a zone that
// has no aggregator. It ends early, so that their totals have time to follow.
func sample(ctx context.Context, nc *nats.Conn) (map[schema.Zone]int, error) {
	ctx, cancel := context.WithTimeout(ctx, live.Settle)
	defer cancel()
	zoneOf := map[string]schema.Zone{}
	err := collect(ctx, nc, bus.CountsSubject("", bus.AllShards), maxReports, func() error { return nil }, func(msg *nats.Msg) {
		switch r, err := bus.Counts.Decode(msg); {
		case err != nil:
		case r.Final:
			delete(zoneOf, r.Stamp.Source)
		case len(r.Services) > 0:
			zoneOf[r.Stamp.Source] = schema.Zone(r.Zone)
		}
	})
	clients := map[schema.Zone]int{}
	for _, zone := range zoneOf {
		clients[zone]++
	}
	return clients, err
}

// collect subscribes, calls start, and handles up to limit messages until ctx ends.
func collect(ctx context.Context, nc *nats.Conn, subject string, limit int, start func() error, handle func(*nats.Msg)) error {
	sub, err := nc.SubscribeSync(subject)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if it has ended already
	if err := cmp.Or(sub.AutoUnsubscribe(limit), start()); err != nil {
		return err
	}
	for {
		msg, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return nil //nolint:nilerr // Time is up, the limit is reached, or nobody listens.
		}
		handle(msg)
	}
}
