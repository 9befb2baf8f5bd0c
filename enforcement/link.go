package enforcement

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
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
	dial    func() (*nats.Conn, error)
	nc      atomic.Pointer[nats.Conn] // nil during the first dial
	up      atomic.Bool               // as the writer last found it
	zone    schema.Zone
	log     *slog.Logger
	metrics *metrics
	// These two go into each report.
	lasting bool
	faults  atomic.Uint32

	inbox          chan *nats.Msg
	subscriptions  map[string]*nats.Subscription
	wake, done     chan struct{}
	reader, writer sync.WaitGroup

	mu      sync.Mutex
	follow  map[string]bool // subscriptions to add (true) or end (false)
	reports []*wire.Report
}

// newLink waits for the first dial for up to startWait. A bad setting fails at once.
func newLink(cfg Config, zone schema.Zone, log *slog.Logger, m *metrics, apply func(*wire.Broadcast)) (*link, error) {
	dial := func() (*nats.Conn, error) {
		return bus.Connect(cmp.Or(cfg.NATS, nats.DefaultURL), cmp.Or(cfg.Name, "grl-client "+string(zone)), log, cfg.NATSOptions...)
	}
	k := &link{
		dial: dial, zone: zone, log: log, metrics: m, lasting: len(cfg.Services) > 0,
		inbox: make(chan *nats.Msg, inboxSize), subscriptions: map[string]*nats.Subscription{},
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	dialled := make(chan error, 1)
	k.writer.Go(func() {
		err := k.connect()
		dialled <- err
		if err != nil {
			return
		}
		for range k.wake {
			k.revive()
			if !k.up.Load() {
				k.up.Store(k.nc.Load().IsConnected())
			}
			k.write()
		}
	})
	select {
	case err := <-dialled:
		if err != nil {
			return nil, err
		}
	case <-time.After(startWait):
	}
	handle := bus.Broadcasts.Handler(apply, func(string, error) { m.malformed.Inc() })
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
	return k, nil
}

func (k *link) connect() error {
	nc, err := k.dial()
	if err != nil {
		return err
	}
	k.up.Store(nc.IsConnected())
	k.nc.Store(nc)
	if k.closing() {
		nc.Close() // close may have given up already, without it.
	}
	return nil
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
	k.wakeWriter()
}

func (k *link) wakeWriter() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// revive replaces a connection that was closed for good.
func (k *link) revive() {
	old := k.nc.Load()
	if !old.IsClosed() || k.closing() {
		return
	}
	if k.connect() != nil || k.closing() {
		return // The next report tries again, and failing open is logged.
	}
	k.log.Warn("NATS closed the connection for good; made a new one", "error", old.LastError())
	followed := k.subscriptions
	k.subscriptions = map[string]*nats.Subscription{}
	for service := range followed {
		k.setSubscribed(service, true)
	}
}

func (k *link) closing() bool {
	select {
	case <-k.done:
		return true
	default:
		return false
	}
}

// write subscribes before it reports, since a report prompts the ratios.
func (k *link) write() {
	k.mu.Lock()
	follow, reports := k.follow, k.reports
	k.follow, k.reports = nil, nil
	k.mu.Unlock()
	for service, wanted := range follow {
		k.setSubscribed(service, wanted)
	}
	for _, r := range reports {
		r.Lasting, r.Faults = k.lasting, k.faults.Load()
		err := bus.Counts.Publish(k.nc.Load(), r)
		k.up.Store(err == nil)
		if err != nil {
			k.metrics.lost.Inc()
		} else {
			k.metrics.sent.Inc()
		}
	}
}

func (k *link) setSubscribed(service string, wanted bool) {
	var err error
	switch sub, has := k.subscriptions[service]; {
	case wanted && !has:
		// This fails only on a connection that is closing. The entry stays, for revive to find.
		k.subscriptions[service], err = k.nc.Load().ChanSubscribe(bus.RatiosSubject(k.zone, service), k.inbox)
	case has && !wanted:
		delete(k.subscriptions, service)
		err = sub.Unsubscribe()
	}
	if err != nil {
		k.log.Warn("cannot change a ratio subscription", "service", service, "error", err)
	}
}

// close stops applying ratios, sends what last returns, and disconnects.
func (k *link) close(last func() core.Effects) {
	close(k.done)
	k.reader.Wait()
	k.send(last())
	close(k.wake)

	// Each queued report could wait for a stalled peer in turn. Closing the
	// connection fails them all at once.
	giveUp := time.AfterFunc(closeTimeout, func() { k.nc.Load().Close() })
	defer giveUp.Stop()
	k.writer.Wait()
	nc := k.nc.Load()
	if nc == nil || !nc.IsConnected() || nc.Flush() != nil {
		k.log.Warn("the last counts may not have reached NATS")
	}
	nc.Close()
}
