package enforcement

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

const (
	// While NATS stalls, this many reports wait and the rest are lost.
	maxQueued = 256
	// Ratio messages that wait to be applied.
	inboxSize    = 2 * core.MaxServices
	closeTimeout = time.Second
)

// A link does a Limiter's I/O on goroutines of its own, because any call on a
// NATS connection can block.
type link struct {
	nc      *nats.Conn
	zone    schema.Zone
	log     *slog.Logger
	metrics *metrics

	inbox          chan *nats.Msg
	subscriptions  map[string]*nats.Subscription
	wake, done     chan struct{}
	reader, writer sync.WaitGroup

	mu      sync.Mutex
	follow  map[string]bool // subscriptions to add (true) or end (false)
	reports []*wire.Report
}

func newLink(cfg Config, zone schema.Zone, log *slog.Logger, m *metrics, apply func(*schema.Ratios)) (*link, error) {
	nc, err := bus.Connect(cmp.Or(cfg.NATS, nats.DefaultURL), cmp.Or(cfg.Name, "grl-client "+string(zone)), log, cfg.NATSOptions...)
	if err != nil {
		return nil, err
	}
	k := &link{
		nc: nc, zone: zone, log: log, metrics: m,
		inbox: make(chan *nats.Msg, inboxSize), subscriptions: map[string]*nats.Subscription{},
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	handle := bus.Ratios.Handler(apply, func(string, error) { m.malformed.Inc() })
	k.reader.Go(func() {
		for {
			select {
			case msg := <-k.inbox:
				handle(msg)
			case <-k.done:
				return
			}
		}
	})
	k.writer.Go(func() {
		for range k.wake {
			k.write()
		}
	})
	return k, nil
}

// send queues effects and never blocks.
func (k *link) send(fx core.Effects) {
	if len(fx.Subscribe)+len(fx.Unsubscribe)+len(fx.Reports) == 0 {
		return
	}
	k.mu.Lock()
	if k.follow == nil {
		k.follow = map[string]bool{}
	}
	for _, service := range fx.Subscribe {
		k.follow[service] = true
	}
	for _, service := range fx.Unsubscribe {
		k.follow[service] = false
	}
	fits := min(len(fx.Reports), maxQueued-len(k.reports))
	k.reports = append(k.reports, fx.Reports[:fits]...)
	k.mu.Unlock()
	k.metrics.lost.Add(float64(len(fx.Reports) - fits))
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// write subscribes before it reports, since a report prompts the ratios.
func (k *link) write() {
	k.mu.Lock()
	follow, reports := k.follow, k.reports
	k.follow, k.reports = nil, nil
	k.mu.Unlock()
	for service, wanted := range follow {
		if err := k.setSubscribed(service, wanted); err != nil {
			k.log.Warn("cannot change a ratio subscription", "service", service, "error", err)
		}
	}
	for _, r := range reports {
		if err := bus.Counts.Publish(k.nc, r); err != nil {
			k.metrics.lost.Inc()
		} else {
			k.metrics.sent.Inc()
		}
	}
}

func (k *link) setSubscribed(service string, wanted bool) error {
	sub, has := k.subscriptions[service]
	switch {
	case wanted && !has:
		sub, err := k.nc.ChanSubscribe(bus.RatiosSubject(k.zone, service), k.inbox)
		if err == nil {
			k.subscriptions[service] = sub
		}
		return err
	case has && !wanted:
		delete(k.subscriptions, service)
		return sub.Unsubscribe()
	}
	return nil
}

// close stops applying ratios, sends what last returns, and disconnects.
func (k *link) close(last func() core.Effects) {
	close(k.done)
	k.reader.Wait()
	k.send(last())
	close(k.wake)

	// Each queued report could wait for a stalled peer in turn. Closing the
	// connection fails them all at once.
	giveUp := time.AfterFunc(closeTimeout, k.nc.Close)
	defer giveUp.Stop()
	k.writer.Wait()
	if !k.nc.IsConnected() || k.nc.Flush() != nil {
		k.log.Warn("the last counts may not have reached NATS")
	}
	k.nc.Close()
}
