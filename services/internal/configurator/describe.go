package configurator

import (
	"errors"
	"fmt"
	"time"

	"github.com/grl/grl/services/internal/status"
)

// health is what Run last found. A new value replaces it, so Describe needs no lock.
type health struct {
	// planned is when a full plan last succeeded, or else when the configurator was made.
	planned time.Time
	heldUp  error
	refused bool
}

// Describe adds to the configurator's NATS stats why its limits may be out of date.
func (c *Configurator) Describe(r *status.Report) {
	h := c.health.Load()
	if age := c.cfg.Now().Sub(h.planned); age > 2*c.cfg.Interval+time.Minute {
		r.Trouble(fmt.Errorf("stale: no plan has succeeded for %v", status.In(age)))
	}
	r.Trouble(h.heldUp)
	if h.refused {
		r.Trouble(errors.New("the policy files are refused, and older policies are in force; see its log"))
	}
}
