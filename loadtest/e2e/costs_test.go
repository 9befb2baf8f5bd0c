//go:build e2e

package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/grl/grl/enforcement"
	"github.com/grl/grl/schema"
)

// A proxy gives no request a cost, so these are limiters in the test's own process.
func TestLimitsHoldOnCosts(t *testing.T) {
	statistical(t)
	t.Parallel()
	f, _ := standaloneFleet(t, "--rules", rulesFile(t, eatsLimits(map[string]int{
		"one-cheap": 20, "one-costly": 2000, "four-cheap": 20, "four-costly": 2000,
		"huge-at-one": 100, "huge-over-four": 100,
	})))
	together(t, map[string]func(*testing.T){
		"equal costs at one limiter":     func(t *testing.T) { playScaledCosts(t, f, "one", "us/a") },
		"equal costs over four limiters": func(t *testing.T) { playScaledCosts(t, f, "four", tableZones[:]...) },
		"ten seconds' worth at one limiter": func(t *testing.T) {
			playHugeCosts(t, "huge-at-one", f.liveLimiters(t, "huge-at-one", "us/a"))
		},
		"ten seconds' worth over four limiters": func(t *testing.T) {
			playHugeCosts(t, "huge-over-four", f.liveLimiters(t, "huge-over-four", tableZones[:]...))
		},
	})
}

// playScaledCosts gives the same random arrivals to two services, whose costs
// and limits differ by the same factor.
func playScaledCosts(t *testing.T, f *fleet, name string, zones ...schema.Zone) {
	const rate, length = 14, 38 * time.Second
	cheap, costly := f.liveLimiters(t, name+"-cheap", zones...), f.liveLimiters(t, name+"-costly", zones...)
	random := rand.New(rand.NewPCG(1, 1))
	var sent, cheapDrops, costlyDrops int
	began := time.Now()
	for due := time.Duration(0); due < length; due += time.Duration(random.ExpFloat64() / rate * float64(time.Second)) {
		time.Sleep(due - time.Since(began))
		i := random.IntN(len(zones))
		sent++
		if !cheap[i].Decide(enforcement.Request{Service: name + "-cheap", Caller: "eats", Cost: 1}).Allowed {
			cheapDrops++
		}
		if !costly[i].Decide(enforcement.Request{Service: name + "-costly", Caller: "eats", Cost: 100}).Allowed {
			costlyDrops++
		}
	}
	// The two draw apart and report at different moments.
	slack := sent * 2 / 100
	judge(t, cheapDrops-slack <= costlyDrops && costlyDrops <= cheapDrops+slack,
		"dropped of %d at random: %d at cost 100 and limit 2,000, want within %d of the %d at cost 1 and limit 20", sent, costlyDrops, slack, cheapDrops)
}

// playHugeCosts asks the limiters in turn. The limit pays for one request in five.
func playHugeCosts(t *testing.T, service string, limiters []*enforcement.Limiter) {
	passed, began := 0, time.Now()
	for i := range 20 {
		time.Sleep(time.Duration(i)*2*time.Second - time.Since(began))
		if limiters[i%len(limiters)].Decide(enforcement.Request{Service: service, Caller: "eats", Cost: 1000}).Allowed {
			passed++
		}
	}
	wantBetween(t, "passed of 20 that cost 1,000, limit 100", passed, 3, 5)
}
