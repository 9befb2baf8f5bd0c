package backtest_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/services/internal/configurator/backtest"
	"github.com/grl/grl/services/internal/configurator/backtest/traffictest"
)

var traces = flag.String("traces-in", "", "folder that holds nyc-taxi-30m.csv and nasa-http-1m.csv")

// BenchmarkTraces prints the tables of docs/internals/benchmarks.md. Attacks and doublings
// are tried on every day from the 31st, or on every fifth of a long trace, and
// the worst is shown.
func BenchmarkTraces(b *testing.B) {
	if *traces == "" {
		b.Skip("needs -traces-in")
	}
	fmt.Println("| trace | policy | drops fed back | clipped | slack | attack: most rise | days over 10% | doubling: most clipped | days over 1% |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	for _, name := range []string{"nyc-taxi-30m", "nasa-http-1m"} {
		t, err := trace.Load(filepath.Join(*traces, name+".csv"))
		if err != nil {
			b.Fatal(err)
		}
		rows, err := backtest.FromTrace(t, 1)
		if err != nil {
			b.Fatal(err)
		}
		for i, o := range []backtest.Options{traffictest.Options("history", false), traffictest.Options("history", true),
			traffictest.Options("forecast", false), traffictest.Options("forecast", true)} {
			r, err := traffictest.Walk(b, rows, o).Report(traffictest.WarmUp)
			if err != nil {
				b.Fatal(err)
			}
			if i == 0 {
				fmt.Printf("| %s | plain rule | | %.4f%% | %.2f | | | | |\n", name, 100*r.Plain.Clipped, r.Plain.Slack)
			}
			rises, clips := disturb(b, rows, o)
			fmt.Printf("| %s | `%s` | %s | %.4f%% | %.2f | %s | %s |\n", name, o.Settings.Kind, map[bool]string{true: "yes", false: "no"}[o.Enforce],
				100*r.Clipped, r.Slack, worst(rises, 0.1), worst(clips, 0.01))
		}
	}
}

func disturb(b *testing.B, rows traffictest.Rows, o backtest.Options) (rises, clips []float64) {
	start, end := time.Unix(rows[0].Start, 0).Truncate(day), time.Unix(rows[len(rows)-1].End, 0)
	stride := day
	if end.Sub(start) > 100*day {
		stride = 5 * day
	}
	for d := start.Add(31 * day); d.Add(7 * day).Before(end); d = d.Add(stride) {
		near := rows.Between(d.Add(-45*day), d.Add(35*day))
		if hour, ok := near.BusiestHour(d); ok {
			attacked := traffictest.Walk(b, near.Times(15, hour, time.Hour), o)
			rises = append(rises, traffictest.MostRise(traffictest.Walk(b, near, o), attacked))
		}
		doubled := traffictest.Walk(b, near.Times(2, d, traffictest.ForGood), o)
		score, _ := doubled.Score(doubled.Policy, d.Add(3*day), d.Add(17*day))
		clips = append(clips, score.Clipped)
	}
	return rises, clips
}

func worst(values []float64, target float64) string {
	over := slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return v <= target })
	return fmt.Sprintf("%.2f%% | %d of %d", 100*slices.Max(values), len(over), len(values))
}

const day = 24 * time.Hour
