package configurator

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/services/internal/status"
)

func TestDescribeSaysWhyLimitsMayBeOutOfDate(t *testing.T) {
	now := time.Now()
	c := &Configurator{cfg: Config{Interval: time.Hour, Now: func() time.Time { return now }}}
	for h, want := range map[*health][]string{
		{planned: now.Add(-2 * time.Hour)}:                                   nil,
		{planned: now.Add(-3 * time.Hour), heldUp: errors.New("no history")}: {"stale: no plan has succeeded for 3h", "no history"},
		{planned: now, refused: true}:                                        {"the policy files are refused"},
	} {
		var r status.Report
		c.health.Store(h)
		if c.Describe(&r); !slices.EqualFunc(r.Troubles, want, strings.HasPrefix) {
			t.Errorf("%+v: troubles = %q, want %q", h, r.Troubles, want)
		}
	}
}
