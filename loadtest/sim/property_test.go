package sim

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grl/grl/enforcement/core"
	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/pace"
)

var cases = flag.Uint64("cases", 100, "how many seeded cases of traffic, fleet and rules to run")

// The first instant of an overload is the firstInstant that follows a refusal by a
// budget's bucket, when that bucket has refused nothing for calm. What the bucket
// refuses then, a law may admit.
const (
	firstInstant = 500 * time.Millisecond
	calm         = 5 * time.Second
)

// Each promise returns how it was broken for a budget, or "".
var promises = []struct {
	name  string
	check func(*account) string
}{
	{"the mean holds", meanHolds},
	{"no drop without cause", noDropWithoutCause},
	{"one client never admits more than the bucket", oneClientIsExact},
	{"every rule holds", ruleHolds},
}

// A client cannot tell its first few requests from chance, and admits them before
// anyone can know of an overload.
const firstRequests = 3

// meanHolds: over any 10 s, no more passes than 1.1 times what the bucket admits,
// apart from the first instant of an overload and each client's first few requests.
func meanHolds(a *account) string { return meanWithin(a, firstRequests) }

// meanHoldsStrictly makes no exception for those requests.
func meanHoldsStrictly(a *account) string { return meanWithin(a, 0) }

func meanWithin(a *account, requestsEach int) string {
	const window = 10 * time.Second
	var passed, byBucket float64
	first, clients := 0, map[*client]int{}
	for i, e := range a.entries {
		passed, byBucket = passed+e.passed(), byBucket+e.byBucket()
		clients[e.client]++
		for ; a.entries[first].at <= e.at-window; first++ {
			old := a.entries[first]
			passed, byBucket = passed-old.passed(), byBucket-old.byBucket()
			clients[old.client]--
			if clients[old.client] == 0 {
				delete(clients, old.client)
			}
		}
		if i+1 < len(a.entries) && a.entries[i+1].at == e.at {
			continue // a window cannot end inside a batch
		}
		// Where the edge of a window cuts a burst, even two exact buckets differ by
		// what one of them holds. That matters only in a window with little traffic.
		if passed > max(1.1*byBucket, byBucket+a.rule.Limit)+a.dearest*float64(1+requestsEach*(len(clients)-1)) {
			return fmt.Sprintf("%.0f passed in the 10 s up to %v, and the bucket admits %.0f", passed, e.at, byBucket)
		}
	}
	return ""
}

// noDropWithoutCause: traffic that never passes the limit in any second loses
// nothing, and random traffic below the limit loses at most half a percent more
// than under the bucket. A request is judged if that is so of all its budgets.
func noDropWithoutCause(a *account) string {
	var offered, lost, lostCentrally float64
	for _, e := range a.entries {
		if e.outcome == core.Dropped && e.onlyMeets(func(a *account) bool { return a.neverOver }) {
			return fmt.Sprintf("a request was dropped at %v, though none of its budgets is ever passed in a second", e.at)
		}
		if e.onlyMeets(func(a *account) bool { return a.neverOver || a.randomBelow }) {
			offered += float64(e.cost)
			lost += e.costIf(e.outcome == core.Dropped)
			lostCentrally += e.costIf(e.central == core.Dropped)
		}
	}
	if a.randomBelow && lost > lostCentrally+0.005*offered+a.dearest {
		return fmt.Sprintf("random traffic below the limit lost %.0f of %.0f, and %.0f under the central law", lost, offered, lostCentrally)
	}
	return ""
}

// oneClientIsExact: a bucket that is given just what one client admitted refuses
// none of it, give or take one unit and what it earns in a look. A client that
// reads no clock cannot tell when in a look its full bucket began to be spent.
func oneClientIsExact(a *account) string {
	buckets, limit := map[*client]tokenBucket{}, a.rule.Limit
	for _, e := range a.entries {
		if e.outcome == core.Dropped || limit == 0 {
			continue
		}
		b, needed := buckets[e.client], min(float64(e.cost), limit)
		if !b.take(e.at, needed, limit, limit*(1+pace.Look.Seconds())+1) {
			return fmt.Sprintf("at %v, client %d of %s admitted a request when its own bucket held %.1f", e.at, e.client.node.Replica, e.client.zone(), limit-b.spent)
		}
		b.spent += float64(e.cost) - needed
		buckets[e.client] = b
	}
	return ""
}

// ruleHolds: no rule is switched off. A limit of 0 admits nothing, and a budget
// whose bucket refuses most of its traffic drops some.
func ruleHolds(a *account) string {
	var offered, dropped, refused float64
	for _, e := range a.entries {
		if a.rule.Limit == 0 && e.outcome != core.Dropped {
			return fmt.Sprintf("a blocked request passed at %v", e.at)
		}
		offered += float64(e.cost)
		dropped += e.costIf(e.outcome == core.Dropped)
		refused += e.costIf(e.refused && !e.excused)
	}
	if dropped == 0 && refused > offered/2 {
		return fmt.Sprintf("nothing was dropped, and the bucket refuses %.0f of %.0f", refused, offered)
	}
	return ""
}

// An account is one enforced budget's part of a run.
type account struct {
	budget
	rule    *schema.Rule
	entries []entry
	// dearest is the highest cost. Requests are whole, so a sum may be off by one.
	dearest                float64
	neverOver, randomBelow bool

	bucket                  tokenBucket
	overloaded, lastRefusal time.Duration
}

// A judged request has the central law's outcome beside its own.
type judged struct {
	decision
	central  core.Outcome
	accounts []*account
}

// An entry is a request in one account. The account's bucket sees every request of
// its budget, so a law is free in how it shares out another rule's limit.
type entry struct {
	*judged
	refused bool // by the bucket
	excused bool // as it was refused in the first instant of an overload
}

func (j *judged) costIf(counts bool) float64 {
	if counts {
		return float64(j.cost)
	}
	return 0
}

func (j *judged) onlyMeets(kind func(*account) bool) bool {
	return !slices.ContainsFunc(j.accounts, func(a *account) bool { return !kind(a) })
}

func (e entry) passed() float64   { return e.costIf(e.outcome != core.Dropped && !e.excused) }
func (e entry) byBucket() float64 { return e.costIf(!e.refused) }

func (a *account) add(j *judged) {
	e := entry{judged: j, refused: !a.bucket.take(j.at, float64(j.cost), a.rule.Limit, a.rule.Limit)}
	if e.refused {
		if j.at-a.lastRefusal >= calm {
			a.overloaded = j.at
		}
		a.lastRefusal = j.at
		e.excused = j.at < a.overloaded+firstInstant
	}
	a.entries, a.dearest = append(a.entries, e), max(a.dearest, float64(j.cost))
}

// peakSecond returns the most that was offered in any second, whole or not.
func (a *account) peakSecond() float64 {
	var sum, peak uint64
	first := 0
	for _, e := range a.entries {
		sum += e.cost
		for ; a.entries[first].at <= e.at-time.Second; first++ {
			sum -= a.entries[first].cost
		}
		peak = max(peak, sum)
	}
	return float64(peak)
}

// isRandomBelow reports whether all the traffic is Poisson, at a rate that stays
// below the limit. requests has each stream's count in the whole run.
func (a *account) isRandomBelow(streams []Stream, requests map[int]int) bool {
	rate := 0.0
	for _, e := range a.entries {
		s := &streams[e.stream]
		if s.Shape == nil || s.Arrivals == EvenArrivals || s.Retries > 0 || s.ShortLived != nil {
			return false
		}
		// Traffic that moves is not spread over places as its mean is.
		if a.place != "" && (s.InTurn > 0 || s.Clients > 0) {
			return false
		}
		rate += s.peak() * float64(e.cost) / float64(requests[e.stream])
	}
	return rate < a.rule.Limit
}

// audit puts a run's own requests to the central law, and sorts them by budget. A
// second run would not do, since workers and retries would send other requests.
func audit(s *Scenario, decisions []decision) (accounts []*account, unruledDrops int) {
	yardstick, byBudget := centralFor(s), map[budget]*account{}
	for _, d := range decisions {
		j := &judged{decision: d, central: yardstick.decide(d.at, d.client.zone(), &d.bucket, d.cost)}
		for i := range yardstick.rules {
			key, ok := budgetOf(yardstick.rules, i, d.client.zone(), &d.bucket)
			if !ok || yardstick.rules[i].Mode == schema.ModeShadow {
				continue
			}
			a := byBudget[key]
			if a == nil {
				a = &account{budget: key, rule: &yardstick.rules[i], lastRefusal: -calm}
				byBudget[key], accounts = a, append(accounts, a)
			}
			a.add(j)
			j.accounts = append(j.accounts, a)
		}
		if j.accounts == nil && d.outcome == core.Dropped {
			unruledDrops++
		}
	}
	requests := countBy(decisions, func(d decision) int { return d.stream })
	for _, a := range accounts {
		a.neverOver, a.randomBelow = a.peakSecond() <= a.rule.Limit, a.isRandomBelow(s.Traffic, requests)
	}
	return accounts, unruledDrops
}

// brokenPromises plays a scenario's text, and names the first budget that breaks
// each promise. alter, if set, changes the decisions before they are judged.
func brokenPromises(t *testing.T, file string, law Law, seed uint64, alter func(*decision)) (broken []string, strict bool) {
	t.Helper()
	_, decisions := record(t, file, law, seed)
	if alter != nil {
		for i := range decisions {
			alter(&decisions[i])
		}
	}
	s, _ := parse(file) // record has read it
	accounts, unruledDrops := audit(s, decisions)
	if unruledDrops > 0 {
		broken = append(broken, fmt.Sprintf("no drop without cause: %d requests that meet no enforced rule were dropped", unruledDrops))
	}
	for _, promise := range promises {
		for _, a := range accounts {
			if how := promise.check(a); how != "" {
				name := strings.Join(strings.Fields(a.rule.Name+" "+a.place+" "+a.name), " ")
				broken = append(broken, fmt.Sprintf("%s: %s, limit %g: %s", promise.name, name, a.rule.Limit, how))
				break
			}
		}
	}
	return broken, !slices.ContainsFunc(accounts, func(a *account) bool { return meanHoldsStrictly(a) != "" })
}

// holdOnDrawnCases also requires that the mean holds strictly in a share of them.
func holdOnDrawnCases(t *testing.T, law Law, strictShare float64) {
	var played, strictly atomic.Int64
	t.Cleanup(func() {
		t.Logf("the mean held strictly in %d cases of %d", strictly.Load(), played.Load())
		if played.Load() == int64(*cases) && float64(strictly.Load()) < strictShare*float64(*cases) {
			t.Errorf("want that in %.0f%% of them", 100*strictShare)
		}
	})
	for i := range *cases {
		seed := i + 1
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			file := drawCase(seed)
			broken, strict := brokenPromises(t, file, law, seed, nil)
			played.Add(1)
			if strict {
				strictly.Add(1)
			}
			if broken != nil {
				t.Errorf("broken:\n%s\nSave this as FILE, and run grl sim FILE --seed %d --law grl,central --svg run.svg\n%s", strings.Join(broken, "\n"), seed, file)
			}
		})
	}
}

func TestLimitsHoldOnDrawnCases(t *testing.T) { holdOnDrawnCases(t, GRL, 0.9) }

// A promise that the yardstick broke would be no promise to hold a law to.
func TestTheYardstickKeepsThePromises(t *testing.T) { holdOnDrawnCases(t, Central, 1) }

func TestEachPromiseCanBeBroken(t *testing.T) {
	admitAll := func(d *decision) { d.outcome = core.Admitted }
	dropEachSecondsEnd := func(d *decision) {
		if d.at%time.Second > 950*time.Millisecond {
			d.outcome = core.Dropped
		}
	}
	for _, tt := range []struct {
		traffic string
		alter   func(*decision)
		want    []string
	}{
		{"{rate: 150, arrivals: even}", admitAll, []string{"the mean holds"}},
		{"{rate: 50, arrivals: even}", dropEachSecondsEnd, []string{"no drop without cause"}},
		{"{rate: 95}", dropEachSecondsEnd, []string{"no drop without cause"}},
		{"{batch: 104, every: 1h, clients: 1}", admitAll, []string{"one client never admits more than the bucket"}},
		{"{rate: 300, arrivals: even}", admitAll, []string{"the mean holds", "every rule holds"}},
		// One burst over several clients is a first instant.
		{"{batch: 400, every: 1h, pick: round_robin}", admitAll, nil},
	} {
		var got []string
		all, _ := brokenPromises(t, tenSeconds+"limit: 100\ntraffic: "+tt.traffic, Central, 1, tt.alter)
		for _, broken := range all {
			name, _, _ := strings.Cut(broken, ":")
			got = append(got, name)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s broke %q, want %q", tt.traffic, got, tt.want)
		}
	}
}
