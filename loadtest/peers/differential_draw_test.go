//go:build differential

package main

import (
	"math/rand/v2"
	"slices"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A style keeps a case clear of the differences that the migration guide lists. All come
// from what envoyproxy/ratelimit charges for a request that is over a limit.
type style int

const (
	// Several descriptors, and the same cost in every request.
	evenCosts style = iota
	// Several descriptors, each with hits of its own.
	ownHits
	// One descriptor, which looks or has hits of its own.
	looks
	// One descriptor, with shadow_mode and quota_mode in the config.
	shadows
	styles
)

// largeCount is enough for gateways to take leases.
const largeCount = 2000

var (
	// Elsewhere GRL cleans, folds or hides the values of these keys.
	drawnKeys   = []string{"remote_address", "host", "PATH", "caller", "procedure", "api_key"}
	drawnValues = []string{"a", "A", "ab", "abc", "/a/", "/a", " a", "::1", "::2", "é"}
	// The pinned version takes * only at the end.
	drawnWildcards = []string{"*", "a*", "ab*", "/a/*", "::*"}
	drawnUnits     = []string{"second", "minute", "hour", "day", "week", "month", "year"}
	drawnNames     = []string{"", "", "first", "second", "third"}
)

type node struct {
	Key         string     `json:"key"`
	Value       string     `json:"value,omitempty"`
	Shared      bool       `json:"share_threshold,omitempty"`
	Shadow      bool       `json:"shadow_mode,omitempty"`
	QuotaMode   bool       `json:"quota_mode,omitempty"`
	Limit       *rateLimit `json:"rate_limit,omitempty"`
	Descriptors []node     `json:"descriptors,omitempty"`
}

type rateLimit struct {
	Name      string      `json:"name,omitempty"`
	Unit      string      `json:"unit,omitempty"`
	Count     int         `json:"requests_per_unit,omitempty"`
	Unlimited bool        `json:"unlimited,omitempty"`
	Replaces  []rateLimit `json:"replaces,omitempty"`
}

// A drawnCase is a config, and an endless sequence of requests for it.
type drawnCase struct {
	*rand.Rand
	style style
	cost  uint32
	tree  []node
}

func drawCase(seed uint64) *drawnCase {
	c := &drawnCase{Rand: rand.New(rand.NewPCG(seed, 1)), style: style(seed % uint64(styles))}
	c.cost, c.tree = c.Uint32N(4), c.level(0)
	return c
}

func pick[T any](c *drawnCase, from []T) T { return from[c.IntN(len(from))] }

func (c *drawnCase) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *drawnCase) level(depth int) (nodes []node) {
	keys := []string{pick(c, drawnKeys), pick(c, drawnKeys)}
	for range 7 - 2*depth {
		n := node{Key: pick(c, keys), Value: pick(c, []string{"", pick(c, drawnValues), pick(c, drawnWildcards)})}
		if slices.ContainsFunc(nodes, func(other node) bool { return other.Key == n.Key && other.Value == n.Value }) {
			continue
		}
		n.Shared = strings.HasSuffix(n.Value, "*") && c.oneIn(2)
		if !c.oneIn(6) {
			n.Limit = c.limit()
		}
		n.Shadow, n.QuotaMode = c.style == shadows && c.oneIn(3), c.style == shadows && c.oneIn(6)
		if depth < 2 && c.oneIn(3) {
			n.Descriptors = c.level(depth + 1)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (c *drawnCase) limit() *rateLimit {
	l := &rateLimit{Name: pick(c, drawnNames), Unlimited: c.oneIn(10)}
	if !l.Unlimited {
		l.Unit, l.Count = pick(c, drawnUnits), pick(c, []int{0, 1, 2, 3, 5, 5, 8, 8, 13, 20, largeCount})
	}
	if other := pick(c, drawnNames); other != "" && other != l.Name && c.oneIn(3) {
		l.Replaces = []rateLimit{{Name: other}}
	}
	return l
}

func (c *drawnCase) request(domain string) *rls.RateLimitRequest {
	req, most := &rls.RateLimitRequest{Domain: domain, HitsAddend: c.cost}, 1
	if c.style == evenCosts || c.style == ownHits {
		most = 3
	}
	for range 1 + c.IntN(most) {
		d := c.descriptor()
		// Two with the same keys could draw on one counter, which the pinned version tests before it adds either.
		if slices.ContainsFunc(req.Descriptors, func(other *common.RateLimitDescriptor) bool {
			return slices.EqualFunc(d.Entries, other.Entries, func(a, b *common.RateLimitDescriptor_Entry) bool { return a.Key == b.Key })
		}) {
			continue
		}
		switch {
		case c.style == looks && c.oneIn(2):
			d.HitsAddend = wrapperspb.UInt64(0)
		case c.style == looks || c.style == ownHits:
			d.HitsAddend = wrapperspb.UInt64(1 + c.Uint64N(4))
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	return req
}

// descriptor mostly follows the config, and sometimes strays, stops short or runs past it.
func (c *drawnCase) descriptor() *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	add := func(key, value string) {
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	if c.oneIn(20) {
		return d
	}
	if c.oneIn(15) {
		add("own", pick(c, drawnValues[:2]))
		d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 4, Unit: envoytype.RateLimitUnit_MONTH}
		return d
	}
	for level := c.tree; len(level) > 0 && (len(d.Entries) == 0 || !c.oneIn(4)); {
		n := pick(c, level)
		stem, open := strings.CutSuffix(n.Value, "*")
		switch {
		case c.oneIn(6):
			add(n.Key, pick(c, drawnValues))
		case open || n.Value == "":
			add(n.Key, stem+pick(c, []string{"", "b", "B"}))
		default:
			add(n.Key, n.Value)
		}
		level = n.Descriptors
	}
	if c.oneIn(15) {
		add(pick(c, drawnKeys), pick(c, drawnValues))
	}
	return d
}
