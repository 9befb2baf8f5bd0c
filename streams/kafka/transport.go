package kafka

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// A broker that does not answer in this time leaves some for the next.
const dialTimeout = 3 * time.Second

// anyBroker is the address at which the library asks for the cluster's layout. It
// is a broker's only in name: transport.dial picks one.
type anyBroker string

const anyNetwork = "any"

func (anyBroker) Network() string  { return anyNetwork }
func (a anyBroker) String() string { return string(a) }

// A transport asks for the layout at any broker that it has heard of. By itself
// the library asks only those that were named, and so never learns who took over
// from them.
type transport struct {
	pool  *kafkago.Transport
	tls   *tls.Config
	named []string

	mu     sync.Mutex
	learnt []string
	turn   int
}

func newTransport(cfg Config, topic string) *transport {
	t := &transport{tls: cfg.TLS, named: cfg.Brokers}
	t.pool = &kafkago.Transport{
		ClientID: "grl", Dial: t.dial, DialTimeout: requestTimeout, SASL: cfg.SASL,
		MetadataTopics: []string{topic}, MetadataTTL: metadataTTL,
	}
	return t
}

// RoundTrip makes a request, and notes the brokers of the layout.
func (t *transport) RoundTrip(ctx context.Context, addr net.Addr, req kafkago.Request) (kafkago.Response, error) {
	resp, err := t.pool.RoundTrip(ctx, addr, req)
	if err != nil {
		return nil, err
	}
	// The library answers this from memory.
	cached, _ := t.pool.RoundTrip(ctx, addr, &metadata.Request{TopicNames: []string{}})
	if layout, ok := cached.(*metadata.Response); ok {
		var learnt []string
		for _, b := range layout.Brokers {
			if address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))); !slices.Contains(t.named, address) {
				learnt = append(learnt, address)
			}
		}
		t.mu.Lock()
		t.learnt = learnt
		t.mu.Unlock()
	}
	return resp, nil
}

// dial does TLS itself, since only it knows whose certificate to expect.
func (t *transport) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	addresses := []string{address}
	if network == anyNetwork {
		addresses = t.inTurn()
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	dial := dialer.DialContext
	if t.tls != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: t.tls}).DialContext
	}
	for _, address := range addresses {
		if conn, err = dial(ctx, "tcp", address); err == nil {
			break
		}
	}
	return conn, err
}

// inTurn starts at another broker each time, since one that hangs still accepts connections.
func (t *transport) inTurn() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.Concat(t.named, t.learnt)
	first := t.turn % len(all)
	t.turn++
	return slices.Concat(all[first:], all[:first])
}
