package ruleops

import (
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/rulestore"
)

func connect(t *testing.T, server *natstest.Server) *rulestore.Store {
	t.Helper()
	nc, err := nats.Connect(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	store, err := rulestore.New(nc, rulestore.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestConcurrentThrottlesAreAllKeptAndRecorded(t *testing.T) {
	callers := []string{"a-b", "a.b", "a*", "é", "è", "*"} // alike, once made into names
	server := natstest.Start(t)
	var wg sync.WaitGroup
	for _, caller := range callers {
		editor := Editor{Store: connect(t, server), Author: caller}
		wg.Go(func() {
			if _, err := editor.Throttle(t.Context(), rulestore.Throttle{Service: "maps", Caller: caller, For: time.Hour}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	store := connect(t, server)
	if _, err := (Editor{Store: store, Author: "cy", Reason: "over"}).LiftTarget(t.Context(), Target{Service: "maps"}); err != nil {
		t.Fatal(err)
	}
	if left, err := Throttles(t.Context(), store, "maps"); err != nil || len(left) != len(callers)-1 {
		t.Errorf("throttles = %+v, %v", left, err)
	}
	records, err := History(t.Context(), store, "maps")
	if err != nil || len(records) != len(callers)+1 {
		t.Fatalf("history = %+v, %v", records, err)
	}
	if r := records[0]; r.Revision != 7 || r.Author != "cy" || r.Reason != "over" || r.Edits[0].After != nil {
		t.Errorf("the lifting was recorded as %+v", r)
	}
}
