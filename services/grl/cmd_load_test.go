package main

import (
	"strings"
	"testing"
	"time"
)

// Nothing is sent here: only the check of the address runs.
func TestOnlyAFlagLetsATargetBeBeyondLoopback(t *testing.T) {
	const staging = "https://staging.invalid"
	for _, allowed := range []bool{false, true} {
		for command, err := range map[string]error{
			"load":   (&loadCmd{Target: []string{staging}, Rate: 1, For: time.Second, AllowRemote: allowed}).plan().Validate(),
			"replay": (&replayCmd{Target: staging, AllowRemote: allowed}).target().Validate(),
		} {
			if allowed != (err == nil) || err != nil && !strings.Contains(err.Error(), "--allow-remote") {
				t.Errorf("%s, with the flag %t: %v", command, allowed, err)
			}
		}
	}
}
