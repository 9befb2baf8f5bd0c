package demo

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/history/store"
)

//go:embed town
var townFiles embed.FS

// A habit is one bucket of the town, and its rate a second at the busiest hour.
type habit struct {
	service, caller, procedure string
	busiest                    float64
}

// The first one surges.
var habits = []habit{
	{"maps", "eats", "/geocode", 1500}, {"maps", "eats", "/eta", 700}, {"maps", "rides", "/route", 1800},
	{"maps", "rides", "/eta", 900}, {"maps", "analytics", "/geocode", 400},
	{"payments", "rides", "/charge", 420}, {"payments", "eats", "/charge", 260}, {"payments", "batch", "/refund", 40},
	{"profiles", "rides", "/user", 1100}, {"profiles", "eats", "/user", 600},
	{"search", "eats", "/restaurants", 800}, {"search", "rides", "/places", 350},
	{"receipts", "payments", "/send", 120},
}

// usual follows a daily tide.
func (h habit) usual(t time.Time) float64 {
	const day, peakHour = 24 * time.Hour, 18 * time.Hour
	turn := float64(t.Sub(t.Truncate(day))-peakHour) / float64(day)
	return h.busiest * (0.75 + 0.25*math.Cos(2*math.Pi*turn))
}

// Files are the paths that grl standalone needs to serve a town.
type Files struct{ Rules, Policies, Data string }

// Found writes a town's rules and policies in dir, and four weeks of generated history.
func Found(ctx context.Context, dir string, now time.Time) (Files, error) {
	files := Files{filepath.Join(dir, "town", "rules.yaml"), filepath.Join(dir, "town", "policies.yaml"), filepath.Join(dir, "data")}
	if err := os.CopyFS(dir, townFiles); err != nil {
		return files, err
	}
	const row = 10 * time.Minute
	noise := rand.New(rand.NewPCG(1, 1))
	traces := make([]store.Trace, len(habits))
	for i, h := range habits {
		traces[i] = store.Trace{Bucket: schema.Bucket{Service: h.service, Caller: h.caller, Procedure: h.procedure}, Zone: zones[0], Interval: row}
		for t := now.AddDate(0, 0, -28).Truncate(row); t.Add(row).Before(now); t = t.Add(row) {
			traces[i].Samples = append(traces[i].Samples, store.Sample{Time: t, Offered: uint64(h.usual(t) * (1 - 0.15*noise.Float64()) * row.Seconds())})
		}
	}
	history, err := store.OpenForImport(files.Data)
	if err != nil {
		return files, err
	}
	_, err = history.Import(ctx, traces...)
	return files, errors.Join(err, history.Close())
}

// A Town is a few services whose traffic goes on until it is stopped, through
// a real limiter in each zone.
type Town struct {
	limiters []*enforcement.Limiter
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// NewTown returns a town that sends nothing yet.
func NewTown(natsURL string, log *slog.Logger) (*Town, error) {
	t := &Town{stop: func() {}}
	for _, zone := range zones {
		limiter, err := enforcement.New(enforcement.Config{NATS: natsURL, Zone: string(zone), Logger: log})
		if err != nil {
			t.Stop()
			return nil, err
		}
		t.limiters = append(t.limiters, limiter)
	}
	return t, nil
}

// Start begins the traffic.
func (t *Town) Start() {
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.running.Go(func() { t.live(ctx) })
}

// Stop ends the traffic, and closes the limiters.
func (t *Town) Stop() {
	t.stop()
	t.running.Wait()
	for _, l := range t.limiters {
		_ = l.Close()
	}
}

func (t *Town) live(ctx context.Context) {
	const (
		surgeFrom, surgeTo, surgeFactor = 15 * time.Second, 45 * time.Second, 6 // in each minute
		longestStep                     = 20 * time.Millisecond                 // Catching up after a stall would look like a surge.
	)
	owed, last := make([]float64, len(habits)), time.Duration(0)
	for since := range ticks(ctx) {
		now, step := time.Now(), min(since-last, longestStep)
		last = since
		for i, h := range habits {
			rate := h.usual(now)
			if at := since % time.Minute; i == 0 && at >= surgeFrom && at < surgeTo {
				rate *= surgeFactor
			}
			for owed[i] += rate * step.Seconds(); owed[i] >= 1; owed[i]-- {
				t.limiters[rand.IntN(len(t.limiters))].Decide(enforcement.Request{Service: h.service, Caller: h.caller, Procedure: h.procedure})
			}
		}
	}
}
