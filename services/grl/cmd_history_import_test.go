package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grl/grl/services/internal/apptest"
)

func TestLogsThatShareSecondsLoseNoRequest(t *testing.T) {
	t.Parallel()
	log := func(seconds ...int) string {
		var text strings.Builder
		for _, second := range seconds {
			fmt.Fprintf(&text, `192.0.2.1 - - [03/Mar/2020:18:00:%02d +0000] "GET /a HTTP/1.1" 200 1`+"\n", second)
		}
		return apptest.TempFile(t, "access,1.log", text.String())
	}
	data, first, next, otherHost, later := t.TempDir(), log(0, 2), log(2, 3), log(0, 0, 1), log(50)
	refuse := func(cause string, files ...string) {
		t.Helper()
		launch(t, append([]string{"history", "import", "--service", "maps", "--data", data}, files...)...).expectFailure(t, cause)
	}
	importRows(t, data, first, "--service", "maps")
	refuse("give --overwrite", next)
	refuse("give --overwrite", otherHost)
	refuse("count them twice", first, log(0, 2))
	refuse("only access logs", first, dailyTrace(t, 3, 2))
	if r := importRows(t, data, first, "--service", "maps"); r.Added+r.Replaced != 0 {
		t.Errorf("the same log again: %+v", r)
	}

	importRows(t, data, later, next, log(), first, otherHost, "--service", "maps", "--overwrite")
	rules, _ := replayFiles(t)
	if got := replayReport(t, "--rules", rules, "--service", "maps", "--data", data); !strings.HasPrefix(got, `{"offered":8,`) || !strings.Contains(got, `"missing_seconds":46`) {
		t.Errorf("all the logs gave %s", got)
	}
}
