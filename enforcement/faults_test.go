package enforcement

import (
	"testing"

	"github.com/grl/grl/schema/wire"
)

func TestOnlyWhatLastsOrGoesOnIsAFault(t *testing.T) {
	down := symptoms{failingOpen: true, quotaOffline: true}
	old := symptoms{ignoredPasses: 100, untracked: 5, forgotten: 5}
	for _, c := range []struct {
		name        string
		before, now symptoms
		want        wire.Fault
	}{
		{"just gone down", symptoms{}, down, 0},
		{"still down", down, down, wire.FailingOpen | wire.QuotaOffline},
		{"back", down, symptoms{}, 0},
		{"a stray pass", symptoms{}, symptoms{ignoredPasses: 2}, 0},
		{"counts rise", symptoms{}, old, wire.IgnoringPasses | wire.Untracked | wire.ForgettingKeys},
		{"counts have stopped", old, old, 0},
	} {
		c.now.at = faultWindow
		if got := c.now.faultsSince(c.before); got != c.want {
			t.Errorf("%s: faults = %b, want %b", c.name, got, c.want)
		}
	}
}
