// Package serverless judges requests by a Limiter's own code, but in virtual time and
// with the quotas' counters in memory. It is not offered to other programs.
package serverless

import (
	"context"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/enforcement/internal/quota"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/wire"
)

// A Judge has one service's quotas in each zone, and what they have counted.
type Judge struct {
	service string
	clients []*quota.Client
	swept   time.Time
}

// New returns a Judge that has counted nothing. Zones are numbered from 0.
func New(set schema.RuleSet, zones []schema.Zone) *Judge {
	j := &Judge{service: set.Service, clients: quota.NewClosed(zones)}
	for _, c := range j.clients {
		c.SetRules(set.Service, set.Rules, &wire.Control{Clients: 1})
	}
	return j
}

// Check judges a request by the limits that meter holds, and by the quotas. It returns
// the rules that dropped it or, if none did, that would have.
func (j *Judge) Check(ctx context.Context, meter *core.Meter, zone int, r *match.Request, cost uint32, now time.Time) (outcome core.Outcome, rules []string) {
	var claims []quota.Claim
	if s := j.clients[zone].Service(j.service); s != nil {
		claims = quota.Counted(s.AppendClaims(nil, r, quota.Claim{Cost: int64(cost)}, now))
	}
	if now.Sub(j.swept) > time.Minute {
		j.swept = now
		j.clients[zone].Sweep(now)
	}
	parts := []core.Part{{Caller: r.Caller, Procedure: r.Procedure, Cost: uint64(cost)}}
	claims = quota.Judge(ctx, meter, j.service, parts, claims)
	refusal := func(o core.Outcome, rule string) {
		if o > outcome {
			outcome, rules = o, nil
		}
		if o == outcome && o != core.Admitted {
			rules = append(rules, rule)
		}
	}
	refusal(parts[0].Outcome, parts[0].Rule)
	for i := range claims {
		if c := &claims[i]; c.Refused && c.Shadow() {
			refusal(core.ShadowDropped, c.Rule().Name)
		} else if c.Refused {
			refusal(core.Dropped, c.Rule().Name)
		}
	}
	return outcome, rules
}
