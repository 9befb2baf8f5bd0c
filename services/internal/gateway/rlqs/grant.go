package rlqs

import (
	"math"
	"time"

	rlqspb "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// A limiting grant is renewed each second. It outlives the wait for Envoy's
	// next report, which is when Envoy turns to another gateway, and no more.
	renewEvery = time.Second
	limitTTL   = renewEvery + reportEvery
	allowTTL   = time.Minute

	// Envoy refills smoothly whatever the interval, so a long one gives a rate
	// two decimals. It must be whole seconds: under one, Envoy admits everything.
	fillInterval = 100 * time.Second

	// Below this rate, a report says little about the next few seconds, and a
	// token bucket would be mostly rounding.
	thinRate = 5.0
	// A token bucket is replaced only for a change of this much.
	minChange = 0.02
)

// A grant is the requests a second that one Envoy may admit to one bucket.
type grant float64

const (
	denyAll  grant = 0
	allowAll grant = math.MaxUint32 / grant(fillInterval/time.Second)
)

// grantFor turns a drop ratio into what Envoy can apply. A thin bucket is open
// or shut by draw, from 0 to 1, which on average drops the same share.
func grantFor(offered, drop, draw float64) grant {
	switch {
	case drop == 0, offered < thinRate && draw >= drop:
		return allowAll
	case offered < thinRate:
		return denyAll
	}
	return min(grant(offered*(1-drop)), allowAll)
}

func (g grant) blanket() bool { return g == allowAll || g == denyAll }

// outdates reports whether g should replace old, which has stood for age.
// Envoy rounds its tokens down at each replacement, so a change waits until it
// is worth more than the token that it may cost.
func (g grant) outdates(old grant, age time.Duration) bool {
	if g.blanket() || old.blanket() {
		return g != old
	}
	change := math.Abs(float64(g - old))
	return change > minChange*float64(old) && change*age.Seconds() > 1
}

func (g grant) renewAfter() time.Duration {
	if g == allowAll {
		return allowTTL / 2
	}
	return renewEvery
}

type action = rlqspb.RateLimitQuotaResponse_BucketAction

func assign(id *rlqspb.BucketId, g grant) *action {
	strategy, ttl := new(envoytype.RateLimitStrategy), limitTTL
	switch g {
	case allowAll:
		strategy.Strategy, ttl = &envoytype.RateLimitStrategy_BlanketRule_{BlanketRule: envoytype.RateLimitStrategy_ALLOW_ALL}, allowTTL
	case denyAll:
		strategy.Strategy = &envoytype.RateLimitStrategy_BlanketRule_{BlanketRule: envoytype.RateLimitStrategy_DENY_ALL}
	default:
		strategy.Strategy = &envoytype.RateLimitStrategy_TokenBucket{TokenBucket: &envoytype.TokenBucket{
			// A limit is for a whole second. The spare token keeps the fraction
			// that a full bucket would spill.
			MaxTokens:     uint32(g) + 2,
			TokensPerFill: wrapperspb.UInt32(uint32(max(1, math.Round(float64(g)*fillInterval.Seconds())))),
			FillInterval:  durationpb.New(fillInterval),
		}}
	}
	return &action{BucketId: id, BucketAction: &rlqspb.RateLimitQuotaResponse_BucketAction_QuotaAssignmentAction_{
		QuotaAssignmentAction: &rlqspb.RateLimitQuotaResponse_BucketAction_QuotaAssignmentAction{
			AssignmentTimeToLive: durationpb.New(ttl), RateLimitStrategy: strategy,
		},
	}}
}

func abandon(id *rlqspb.BucketId) *action {
	return &action{BucketId: id, BucketAction: &rlqspb.RateLimitQuotaResponse_BucketAction_AbandonAction_{
		AbandonAction: new(rlqspb.RateLimitQuotaResponse_BucketAction_AbandonAction),
	}}
}
