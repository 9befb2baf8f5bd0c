package gateway

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"
)

func TestTheFirstCallForAServiceMeetsItsRules(t *testing.T) {
	req := request("caller=eats")
	req.Domain = "closed"
	if got := start(t, Config{}).ask(req).GetOverallCode(); got != over {
		t.Errorf("the first call got %v", got)
	}
}

func TestTheFirstCheckOfAServiceMeetsItsRules(t *testing.T) {
	if status, h := start(t, Config{}).check("GET /check/closed"); status != http.StatusTooManyRequests || h.Get("Grl-Rule") != "shut" {
		t.Errorf("the first check got %d %v", status, h)
	}
}

func TestOnlyTheFirstCallsWaitForRulesThatNeverCome(t *testing.T) {
	t.Parallel()
	r, req := start(t, Config{}), request("caller=eats")
	req.Domain = "silent"
	began := time.Now()
	if got := r.ask(req).GetOverallCode(); got != ok || time.Since(began) < rulesWait {
		t.Errorf("the first call got %v after %v", got, time.Since(began))
	}
	const calls = 20
	began = time.Now()
	for range calls {
		r.ask(req)
	}
	if took := time.Since(began); took > calls*rulesWait/4 {
		t.Errorf("%d more calls took %v", calls, took)
	}
}

func TestAWaitForNATSEndsBeforeTheCallAndNotWithItsClient(t *testing.T) {
	for _, timeout := range []time.Duration{20 * time.Millisecond, time.Minute} {
		call, hangUp := context.WithTimeout(t.Context(), timeout)
		judging, cancel := answerInTime(call)
		hangUp()
		callEnds, _ := call.Deadline()
		if ends, bounded := judging.Deadline(); bounded != (timeout < time.Second) || !ends.Before(callEnds.Add(time.Millisecond)) || errors.Is(judging.Err(), context.Canceled) {
			t.Errorf("a call with %v is judged until %v before its end: %v", timeout, callEnds.Sub(ends), judging.Err())
		}
		cancel()
	}
}

func TestAWaitLeavesHalfOfACallsTime(t *testing.T) {
	for timeout, most := range map[time.Duration]time.Duration{20 * time.Millisecond: 10 * time.Millisecond, time.Minute: rulesWait} {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		if got := waitWithin(ctx); got > most || timeout == time.Minute && got != most {
			t.Errorf("a call with %v waits %v, want %v", timeout, got, most)
		}
		cancel()
	}
}
