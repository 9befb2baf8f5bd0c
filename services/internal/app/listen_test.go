package app

import (
	"errors"
	"strings"
	"testing"
)

func TestTheFlagAllowsAnOpenListenerWithAWarning(t *testing.T) {
	for addr, beyond := range map[string]bool{"127.0.0.1:80": false, "127.0.0.2:80": false, "[::1]:80": false, ":80": true, "0.0.0.0:80": true, "[::]:80": true} {
		for _, flag := range []bool{false, true} {
			var said strings.Builder
			_, err := (&Process{insecureListen: flag}).allowOpen("admin", addr, "", LogFlags{}.Logger(&said))
			if refused, warned := err != nil, strings.Contains(said.String(), "WARN"); refused != (beyond && !flag) || warned != (beyond && flag) {
				t.Errorf("%s, flag %v: error %v, log %q", addr, flag, err, &said)
			}
		}
	}
}

func TestTheLogHidesPasswordsInURLs(t *testing.T) {
	const url = "nats://ann:hunter2@127.0.0.1:4222"
	for _, format := range []string{"text", "json"} {
		var said strings.Builder
		LogFlags{LogFormat: format}.Logger(&said).With("url", url).Warn("at "+url, "error", errors.New(url))
		if strings.Count(said.String(), "nats://xxxxx@127.0.0.1:4222") != 3 {
			t.Error(said.String())
		}
	}
}
