package controller

import (
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/wire"
)

// A zone is one service's traffic in one zone.
type zone struct {
	name schema.Zone
	own  bool // this controller sends its ratios

	replicas wire.Replicas
	clients  int
	outbox
}

// refresh chooses the totals to believe, and reports whether there are any.
func (z *zone) refresh(now time.Duration) bool {
	z.replicas.Choose(now)
	z.clients = z.replicas.Clients()
	return len(z.replicas.All()) > 0
}

// age returns the mean age of the totals that are followed.
func (z *zone) age(now time.Duration) (age time.Duration) {
	n := time.Duration(0)
	for src := range z.replicas.Followed {
		age, n = age+now-src.Heard, n+1
	}
	return age / max(n, 1)
}
