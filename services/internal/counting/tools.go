package counting

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
	"github.com/grl/grl/streams/bus"
)

const toolTimeout = 3 * time.Second

// Used asks a controller what a quota's counter holds. That includes the units
// that clients have taken and not yet spent.
func Used(ctx context.Context, nc *nats.Conn, service string, rule *schema.Rule, c wire.Counter) (int64, error) {
	r, err := ask(ctx, nc, &wire.QuotaChange{Service: service, Counter: c.Name(), Quota: rule.Quota.Count})
	return r.GetUsed(), err
}

// Clear sets a counter to zero in the JetStream that nc reaches. It returns what
// that freed, and what regions with a JetStream of their own have still used.
func Clear(ctx context.Context, nc *nats.Conn, service string, rule *schema.Rule, c wire.Counter) (freed, used int64, err error) {
	r, err := ask(ctx, nc, &wire.QuotaChange{Service: service, Counter: c.Name(), Quota: rule.Quota.Count, Clear: true})
	return r.GetGranted(), r.GetUsed(), err
}

func ask(ctx context.Context, nc *nats.Conn, change *wire.QuotaChange) (*wire.QuotaResult, error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	call := &wire.QuotaCall{Version: wire.Version, Client: rand.Text()[:16], Changes: []*wire.QuotaChange{change}}
	data, err := proto.Marshal(call)
	if err != nil {
		return nil, err
	}
	sub, err := nc.SubscribeSync(bus.GrantsSubject(bus.Tools, call.Client))
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	if err := nc.Publish(bus.QuotaSubject(schema.Place(bus.Tools), bus.AnyController), data); err != nil {
		return nil, err
	}
	msg, err := sub.NextMsgWithContext(ctx)
	if err != nil {
		if refused := nc.LastError(); errors.Is(refused, nats.ErrPermissionViolation) {
			return nil, fmt.Errorf("this NATS user may not reach the quotas: %w", refused)
		}
		return nil, fmt.Errorf("no controller answers about quotas: %w", err)
	}
	answer, err := wire.DecodeQuotaAnswer(msg.Data)
	switch {
	case err != nil:
		return nil, err
	case len(answer.Results) != 1 || answer.Results[0].Failed:
		return nil, errors.New("the controller cannot reach the counters in JetStream; its log says why")
	case answer.Results[0].Full:
		return nil, errors.New("NATS has no counter for this key and no room for one, so each client keeps its own count of it")
	}
	return answer.Results[0], nil
}
