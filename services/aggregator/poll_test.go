package aggregator

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/grl/grl/schema/pace"
	"github.com/grl/grl/schema/wire"
)

const crowd = 4000

// pollZone plays a crowd that sends only regular reports, for six seconds. rate
// gives a client's traffic, and see is shown the latest total each millisecond
// from the fourth second on.
func pollZone(t *testing.T, rate func(client int, at time.Duration) float64, see func(at time.Duration, total *wire.BucketTotal)) {
	const window = wire.SampleLooks * pace.Look
	r, rng := coldRig(t), rand.New(rand.NewPCG(1, 2))
	count := func(client int, back time.Duration) (expected float64) {
		for ago := pace.Look / 2; ago < back; ago += pace.Look {
			expected += rate(client, r.now-ago) * pace.Look.Seconds()
		}
		return expected
	}
	for i := range 6 * crowd {
		client, recent := i%crowd, 0.0
		for left := count(client, window) - rng.ExpFloat64(); left > 0; left -= rng.ExpFloat64() {
			recent++
		}
		entry := steady("a", float32(count(client, pace.Interval)))
		entry.RecentRate = float32(recent / window.Seconds())
		report := r.write(strconv.Itoa(client), entry)
		report.Services[0].Sample = true
		r.deliver(report)
		r.wait(pace.Interval / crowd)
		if r.now >= 3*time.Second && i%4 == 0 {
			see(r.now, r.sent[len(r.sent)-1].Buckets[0])
		}
	}
}

func TestAPollShowsAChangeLongBeforeTheSum(t *testing.T) {
	const change = 3500 * time.Millisecond
	for name, rates := range map[string][2]float64{"surge": {5, 75}, "fall": {75, 5}, "from nothing": {0, 75}} {
		t.Run(name, func(t *testing.T) {
			pollZone(t, func(_ int, at time.Duration) float64 {
				if at < change {
					return rates[0]
				}
				return rates[1]
			}, func(at time.Duration, total *wire.BucketTotal) {
				if at < change+200*time.Millisecond {
					return
				}
				if want := rates[1] * crowd; math.Abs(float64(total.Rate)-want) > 0.1*75*crowd {
					t.Fatalf("%v after the change the rate is %.0f, want about %.0f", at-change, total.Rate, want)
				}
			})
		})
	}
}

func TestAPollIsNotFooled(t *testing.T) {
	tests := []struct {
		name        string
		rate        func(client int, at time.Duration) float64
		least, most float32
	}{
		{"by noise", func(int, time.Duration) float64 { return 2 }, 8000, 8000},
		{"by five hosts that burst", func(client int, at time.Duration) float64 {
			if client/5 == 400 && at > 3400*time.Millisecond {
				return 4002
			}
			return 2
		}, 8000, 28000},
		{"by a heavy host that the sample misses", func(client int, _ time.Duration) float64 {
			if client == 7 {
				return 50002
			}
			return 2
		}, 58000, 58000},
		{"by bursts in every second", func(_ int, at time.Duration) float64 {
			if at >= 0 && at%time.Second < 300*time.Millisecond {
				return 100
			}
			return 0
		}, 120000, 120000},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			pollZone(t, tt.rate, func(at time.Duration, total *wire.BucketTotal) {
				if total.Rate < tt.least*0.99 || total.Rate > tt.most*1.01 {
					t.Fatalf("at %v the rate is %.0f, want %.0f to %.0f", at, total.Rate, tt.least, tt.most)
				}
			})
		})
	}
}
