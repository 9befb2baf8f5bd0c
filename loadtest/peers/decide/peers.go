package main

import (
	"context"
	"sync"
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	"github.com/alibaba/sentinel-golang/core/config"
	"github.com/alibaba/sentinel-golang/core/flow"
	"github.com/alibaba/sentinel-golang/logging"
	"github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"
)

// newPeers returns x/time/rate, go-limiter and Sentinel. Each refuses nearly every
// request, which spares it the work of taking a token.
func newPeers(requests []request) (_ []pass, stop func(), err error) {
	store, err := memorystore.New(&memorystore.Config{Tokens: 1, Interval: time.Minute})
	if err != nil {
		return nil, nil, err
	}
	if err := loadSentinel(requests); err != nil {
		return nil, nil, err
	}
	return []pass{timeRate(requests), goLimiter(store, requests), sentinelPass}, func() { _ = store.Close(context.Background()) }, nil
}

// timeRate releases the map's lock before it asks the bucket.
func timeRate(requests []request) pass {
	var mu sync.RWMutex
	limiters := map[string]*rate.Limiter{}
	for _, r := range requests {
		limiters[r.clone().Joined] = rate.NewLimiter(rate.Every(time.Minute), 1)
	}
	return func(requests []request) (dropped int) {
		for i := range requests {
			mu.RLock()
			l := limiters[requests[i].Joined]
			mu.RUnlock()
			if !l.Allow() {
				dropped++
			}
		}
		return dropped
	}
}

func goLimiter(store limiter.Store, requests []request) pass {
	decide := func(requests []request) (dropped int) {
		for i := range requests {
			// Its only error is for a closed store.
			if _, _, _, ok, _ := store.Take(context.Background(), requests[i].Joined); !ok {
				dropped++
			}
		}
		return dropped
	}
	for _, r := range requests {
		decide([]request{r.clone()})
	}
	return decide
}

var initSentinel = sync.OnceValue(func() error {
	logging.ResetGlobalLoggerLevel(logging.ErrorLevel)
	conf := config.NewDefaultConfig()
	conf.Sentinel.Log.Logger = logging.NewConsoleLogger()
	conf.Sentinel.Log.Metric.FlushIntervalSec = 0 // no metric files
	conf.Sentinel.UseCacheTime = true
	return sentinel.InitWithConfig(conf)
})

func loadSentinel(requests []request) error {
	if err := initSentinel(); err != nil {
		return err
	}
	var rules []*flow.Rule
	for _, r := range requests {
		rules = append(rules, &flow.Rule{Resource: r.clone().Joined, TokenCalculateStrategy: flow.Direct, ControlBehavior: flow.Reject, Threshold: 0, StatIntervalInMs: 1000})
	}
	_, err := flow.LoadRules(rules)
	return err
}

func sentinelPass(requests []request) (dropped int) {
	for i := range requests {
		if entry, blocked := sentinel.Entry(requests[i].Joined); blocked != nil {
			dropped++
		} else {
			entry.Exit()
		}
	}
	return dropped
}
