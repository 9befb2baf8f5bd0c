package sim

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

var schedules = flag.Uint64("schedules", 1000, "how many seeded fault schedules to run")

// worst is the nearest that any schedule came to breaking a promise.
type worst struct {
	sync.Mutex
	replicaCost, missAfterRepair float64
}

func TestPromisesHoldUnderSeededFaults(t *testing.T) {
	var w worst
	t.Cleanup(func() {
		t.Logf("at worst, losing a replica cost %.2f limit-seconds, and admitted was %.1f%% off the limit after a repair", w.replicaCost, 100*w.missAfterRepair)
	})
	for seed := range *schedules {
		t.Run(strconv.FormatUint(seed+1, 10), func(t *testing.T) {
			t.Parallel()
			s := newSchedule(seed + 1)
			s.hold(t, scheduleLimit*8/10, judgeWithinLimit)
			s.hold(t, s.overload, func(_ *Scenario, r *Result) (broken []string) {
				for _, e := range s.episodes {
					broken = append(broken, w.judgeOverload(e, r)...)
				}
				return broken
			})
		})
	}
}

// hold plays the schedule at a rate, and fails with its file if a promise broke.
func (s *schedule) hold(t *testing.T, rate int, judge func(*Scenario, *Result) (broken []string)) {
	t.Helper()
	file := s.file(rate)
	scenario, err := parse(file)
	if err != nil {
		t.Fatalf("%v in\n%s", err, file)
	}
	for _, broken := range judge(scenario, play(t, scenario, GRL, s.seed)) {
		t.Errorf("%s. Save this as FILE, and run grl sim FILE --seed %d --svg run.svg\n%s", broken, s.seed, file)
	}
}

func parse(file string) (s *Scenario, err error) {
	var reader yamlfile.Reader
	reader.Parse("scenario.yaml", []byte(file), func(n yamlfile.Node) { s = readScenario(n, "scenario.yaml") })
	return s, reader.Err()
}

// judgeWithinLimit allows no drop, whoever dies.
func judgeWithinLimit(_ *Scenario, r *Result) []string {
	if i := slices.IndexFunc(r.Bins, func(bin Tally) bool { return bin.Dropped > 0 }); i >= 0 {
		return []string{fmt.Sprintf("a service within its limit lost requests at %v", time.Duration(i)*Bin)}
	}
	return nil
}

func (w *worst) judgeOverload(e episode, r *Result) (broken []string) {
	w.Lock()
	defer w.Unlock()
	back := e.to + backWithin
	miss := float64(r.Between(back, back+watchedFor).Admitted)/watchedFor.Seconds()/r.Limit - 1
	w.missAfterRepair = max(w.missAfterRepair, math.Abs(miss))
	if math.Abs(miss) > 0.1 {
		broken = append(broken, fmt.Sprintf("%v after the repair at %v, admitted is %+.0f%% off the limit", backWithin, e.to, 100*miss))
	}
	if e.noRatios > 0 {
		if dropped := r.Between(e.noRatios+Bin, e.to).Dropped; dropped > 0 {
			broken = append(broken, fmt.Sprintf("%d requests were dropped after the ratios expired at %v", dropped, e.noRatios))
		}
	}
	if e.oneReplica {
		// Excess and shortfall together, with the noise of random drops left in.
		cost := 0.0
		for at := e.from.Truncate(time.Second); at < back; at += time.Second {
			cost += math.Abs(float64(r.Between(at, at+time.Second).Admitted)/r.Limit - 1)
		}
		w.replicaCost = max(w.replicaCost, cost)
		if cost > 1 {
			broken = append(broken, fmt.Sprintf("losing a replica at %v cost %.2f limit-seconds", e.from, cost))
		}
	}
	return broken
}

// A fault that did nothing would keep every promise.
func TestFaultsOfTheLinkBite(t *testing.T) {
	for fault, wantDrops := range map[string]bool{
		"loss, role: client, by: 1%":      true,
		"loss, role: client, by: 100%":    false,
		"delay, role: client, by: 100ms":  true,
		"delay, role: client, by: 1m":     false,
		"stall, role: client":             false,
		"stall, role: client, replica: 1": true,
	} {
		s, err := parse("{duration: 20s, limit: 100, clients: 8, traffic: [{rate: 500}], faults: [{at: 5s, do: " + fault + "}]}")
		if err != nil {
			t.Fatal(err)
		}
		if dropped := play(t, s, GRL, 1).Between(15*time.Second, 20*time.Second).Dropped; dropped > 0 != wantDrops {
			t.Errorf("%s: %d dropped in the last 5 s", fault, dropped)
		}
	}
}
