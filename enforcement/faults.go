package enforcement

import (
	"time"

	"github.com/grl/grl/enforcement/httprpc/pass"
	"github.com/grl/grl/schema/wire"
)

// A fault is reported for a whole window, so that a short survey meets it.
const faultWindow = 5 * time.Second

// symptoms are a Limiter's state and running counts at one moment.
type symptoms struct {
	at                                  time.Duration
	failingOpen, quotaOffline           bool
	ignoredPasses, untracked, forgotten uint64
}

func (l *Limiter) symptoms(now time.Duration) symptoms {
	return symptoms{now, l.meter.FailingOpen(), l.quotas.Offline(), pass.Ignored(), l.meter.Untracked(), l.quotas.Forgotten()}
}

// faultsSince leaves out a state that has not lasted, and a trickle of bad passes.
func (s symptoms) faultsSince(before symptoms) (faults wire.Fault) {
	for fault, has := range map[wire.Fault]bool{
		wire.FailingOpen:    s.failingOpen && before.failingOpen,
		wire.QuotaOffline:   s.quotaOffline && before.quotaOffline,
		wire.IgnoringPasses: float64(s.ignoredPasses-before.ignoredPasses) > (s.at - before.at).Seconds(),
		wire.Untracked:      s.untracked > before.untracked,
		wire.ForgettingKeys: s.forgotten > before.forgotten,
	} {
		if has {
			faults |= fault
		}
	}
	return faults
}
