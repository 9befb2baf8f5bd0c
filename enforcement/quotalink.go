package enforcement

import (
	"errors"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/enforcement/internal/quota"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

// A quotaLink carries a quota client's calls over a link's connection. It
// subscribes to nothing until the first one.
type quotaLink struct {
	link   *link
	id     string
	client *quota.Client

	nc       *nats.Conn      // that has the subscriptions
	services map[string]bool // whose freed counters are heard of
}

func (k *quotaLink) send(controller string, call *wire.QuotaCall) error {
	nc := k.link.nc.Load()
	if nc == nil {
		return errors.New("not connected to NATS")
	}
	if nc != k.nc {
		if _, err := nc.Subscribe(bus.GrantsSubject(k.link.zone, k.id), decoding(wire.DecodeQuotaAnswer, k.client.NoteAnswer)); err != nil {
			return err
		}
		k.nc, k.services = nc, map[string]bool{}
	}
	for _, c := range call.Changes {
		if k.services[c.Service] {
			continue
		}
		if _, err := nc.Subscribe(bus.FreedSubject(c.Service), decoding(wire.DecodeQuotaFreed, k.client.NoteFreed)); err != nil {
			return err
		}
		k.services[c.Service] = true
	}
	call.Client = k.id
	data, err := proto.Marshal(call)
	if err != nil {
		return err
	}
	return nc.Publish(bus.QuotaSubject(schema.Place(k.link.zone), controller), data)
}

// decoding skips what it cannot read, which then counts as no answer.
func decoding[M any](decode func([]byte) (*M, error), handle func(*M)) nats.MsgHandler {
	return func(msg *nats.Msg) {
		if m, err := decode(msg.Data); err == nil {
			handle(m)
		}
	}
}
