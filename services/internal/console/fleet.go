package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/grl/grl/services/internal/status"
	"github.com/grl/grl/streams/retry"
)

// Surveys go on while nobody looks, so that each problem can raise an alert.
const surveyEvery = 30 * time.Second

// lastSurvey lets all who look share one survey, which asks every role.
type lastSurvey struct {
	sync.Mutex
	at     time.Time
	status status.Status
}

type fleetPage struct {
	frame
	status.Status
}

func (c *Console) readFleet(r *http.Request) (fleetPage, error) {
	found, err := c.surveyFleet(context.WithoutCancel(r.Context())) // Others may be waiting for it, and it ends by itself.
	f, _ := c.look()
	return fleetPage{f, found}, err
}

func (c *Console) watchFleet(ctx context.Context) {
	for retry.Pause(ctx, surveyEvery) {
		if _, err := c.surveyFleet(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("cannot survey the fleet", "error", err)
		}
	}
}

func (c *Console) surveyFleet(ctx context.Context) (status.Status, error) {
	const keep = 4 * time.Second
	last := &c.survey
	last.Lock()
	defer last.Unlock()
	if time.Since(last.at) > keep {
		found, err := status.Survey(ctx, c.nc, c.cfg.Fleet)
		if err != nil {
			return found, err
		}
		last.at, last.status = time.Now(), found
		c.metrics.setProblems(found.Kinds)
	}
	return last.status, nil
}
