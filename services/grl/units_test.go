package main

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/apptest"
	"github.com/grl/grl/streams/natstest"
)

func TestEveryDurationFlagReadsAlike(t *testing.T) {
	const week = 168 * time.Hour
	checked := 0
	for _, node := range newParser(new(cli)).Model.Leaves(false) {
		for _, flag := range node.Flags {
			typ := flag.Target.Type()
			if typ.Kind() == reflect.Pointer {
				typ = typ.Elem()
			}
			want, isDuration := map[reflect.Type]any{
				reflect.TypeFor[time.Duration](): week,
				reflect.TypeFor[app.Period]():    app.Period{Duration: week},
			}[typ]
			if !isDuration {
				continue
			}
			checked++
			for _, text := range []string{"1w", "7 Days", "6d24h", "168h", "604800000ms"} {
				got := reflect.New(flag.Target.Type()).Elem()
				if err := flag.Parse(kong.Scan(text), got); err != nil || reflect.Indirect(got).Interface() != want {
					t.Errorf("%s --%s %q: got %v, %v", node.Path(), flag.Name, text, got, err)
				}
			}
		}
	}
	if checked < 15 {
		t.Errorf("the walk found only %d flags", checked)
	}
}

func TestCommandsAndFilesShareTheirUnits(t *testing.T) {
	t.Parallel()
	nats := " --nats " + natstest.Start(t).URL()
	wantRun(t, strings.Fields("throttle --no-preview --service maps --limit 600/min --for 1w"+nats), 0, `limit 10/s`, ``)
	wantRun(t, strings.Fields("throttle list"+nats), 0, `10/s +(168h|167h59m)`, ``)

	wantRun(t, []string{"history", "export", "--service", "maps", "--from", "31.01.2030", "--to", "Jan 30, 2030 6:00 PM"}, 1, `^$`,
		`--from 2030-01-31T00:00:00Z is not before --to 2030-01-30T18:00:00Z`)

	rules := apptest.TempFile(t, "rules.yaml", "service: maps\nrules: [{name: all, limit: 5, expires: 31.01.2130}]")
	wantRun(t, append([]string{"rules", "apply", rules, "--no-preview"}, strings.Fields(nats)...), 0, `expires 2130-01-31T00:00:00Z`, ``)
}

func TestLoadReadsARateOrAPlainNumber(t *testing.T) {
	for text, want := range map[string]loadRate{"600/min": 10, "1,000": 1000, "1.500": 1.5, "2e3": 2000} {
		var flags cli
		if _, err := newParser(&flags).Parse([]string{"load", "--target", "http://127.0.0.1", "--rate", text}); err != nil || flags.Load.Rate != want {
			t.Errorf("--rate %s: got %v, %v; want %v", text, flags.Load.Rate, err, want)
		}
	}
}
