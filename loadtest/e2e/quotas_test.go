//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
)

const quotaRules = `
service: maps
rules:
  - {name: logins, procedures: [/login], per: [query.user], quota: 10/min}
  - {name: plan, procedures: [/plan], per: [query.user], quota: 500/year}
  - {name: burst, procedures: [/burst], per: [query.user], quota: 2/s}
`

// as returns the proxies with a path and a user in their URLs.
func as(proxies []proxy, path, user string) []proxy {
	proxies = slices.Clone(proxies)
	for i := range proxies {
		proxies[i].url += path + "?user=" + user
	}
	return proxies
}

// inTurn sends requests one after another, to each proxy in turn, and returns how many passed.
func (c *client) inTurn(proxies []proxy, requests int) (passed int) {
	for i := range requests {
		passed += c.inARow(proxies[i%len(proxies)].url, "app", 1)
	}
	return passed
}

func sumOf(proxies []proxy, metric string) (sum float64) {
	for _, p := range proxies {
		sum += p.metric(metric, nil)
	}
	return sum
}

func waitOnline(t *testing.T, proxies []proxy) {
	t.Helper()
	polltest.Until(t, "the proxies to count through NATS", func() bool { return sumOf(proxies, "grl_quota_offline") == 0 })
}

func wantPassed(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %d passed, want %d", what, got, want)
	}
}

// It runs alone, since a call that the machine holds up for 40 ms is no longer exact.
func TestQuotasAreExactAndOutlastNATS(t *testing.T) {
	statistical(t)
	f, standalone := standaloneFleet(t, "--rules", rulesFile(t, quotaRules))
	proxies, c := f.proxies("maps", tableZones[:]...), newClient(t)
	c.batch(proxies, "early", 40) // opens the connections

	if _, end := schema.Minute.Around(time.Now()); time.Until(end) < 2*time.Second {
		time.Sleep(time.Until(end))
	}
	wantPassed(t, "40 logins at once against 10/min", c.batch(as(proxies, "/login", "ann"), "app", 40), 10)
	_, end := schema.Minute.Around(time.Now())
	if got := c.ask(as(proxies, "/login", "ann")[0].url, "app").retryAfter; (got - time.Until(end)).Abs() > 1100*time.Millisecond {
		t.Errorf("Retry-After is %v, and the minute ends in %v", got, time.Until(end))
	}

	bob := as(proxies, "/plan", "bob")
	first := c.inTurn(bob, 500)
	if first < 495 {
		t.Errorf("of the first 500 against a quota of 500, only %d passed", first)
	}
	wantPassed(t, "a key that keeps asking", first+c.inTurn(bob, 100), 500)
	playHeavyKeysInACrowd(t, c, proxies)

	cat := as(proxies, "/plan", "cat")
	wantPassed(t, "before a restart", c.inTurn(cat, 300), 300)
	standalone.terminate()
	standalone.start()
	standalone.waitReady()
	waitFailingOpen(t, proxies, 0)
	fresh := f.proxies("maps", "us/a")
	wantPassed(t, "a used-up key at a new proxy, after a restart", c.inTurn(as(fresh, "/plan", "bob"), 10), 0)
	waitOnline(t, proxies)
	wantPassed(t, "the rest of a quota after a restart", c.inTurn(cat, 300), 200)

	f.playFrozenNATS(c, proxies, standalone)
}

// playHeavyKeysInACrowd sends three keys at four times their quota among 20,000 within it.
func playHeavyKeysInACrowd(t *testing.T, c *client, proxies []proxy) {
	const seconds, crowd, senders = 10, 20_000, 40
	start, _ := schema.Second.Around(time.Now().Add(time.Second))
	var requests sync.WaitGroup
	var light atomic.Int64
	for sender := range senders {
		requests.Go(func() {
			for i := sender; i < crowd; i += senders {
				time.Sleep(time.Until(start.Add(time.Duration(i) * seconds * time.Second / crowd)))
				light.Add(int64(c.inARow(fmt.Sprintf("%s/burst?user=%d", proxies[i%len(proxies)].url, i), "app", 1)))
			}
		})
	}
	for key := range 3 {
		requests.Go(func() {
			heavy, passed := as(proxies, "/burst", fmt.Sprint("heavy", key)), make([]int, seconds)
			for i := range 8 * seconds {
				time.Sleep(time.Until(start.Add(time.Duration(i)*time.Second/8 + 20*time.Millisecond)))
				passed[i/8] += c.inARow(heavy[i%len(heavy)].url, "app", 1)
			}
			if !slices.Equal(passed, slices.Repeat([]int{2}, seconds)) {
				t.Errorf("a key at four times 2/s passed %v", passed)
			}
		})
	}
	requests.Wait()
	wantPassed(t, "keys within their quota", int(light.Load()), crowd)
}

func (f *fleet) playFrozenNATS(c *client, proxies []proxy, standalone *process) {
	t := f.t
	standalone.freeze()
	var took []time.Duration
	for i := range 200 {
		began := time.Now()
		wantPassed(t, "a new key with NATS frozen", c.inARow(fmt.Sprintf("%s/plan?user=frozen%d", proxies[i%len(proxies)].url, i), "app", 1), 1)
		took = append(took, time.Since(began))
	}
	first, later := slices.Max(took[:len(proxies)]), slices.Max(took[len(proxies):])
	t.Logf("with NATS frozen, each proxy's first request took up to %v, and the rest up to %v", first, later)
	if offline := sumOf(proxies, "grl_quota_offline"); int(offline) != len(proxies) || first > 50*time.Millisecond || later >= 40*time.Millisecond {
		t.Errorf("%v proxies are offline; want all, and only the first request of each to wait, for at most 50 ms", offline)
	}
	dan := as(proxies[:1], "/plan", "dan")
	wantPassed(t, "one proxy on its own count", c.inTurn(dan, 600), 500)
	standalone.thaw()
	waitOnline(t, proxies)
	waitUsed(t, 500, "quota", "show", "--service", "maps", "--rule", "plan", "query.user=dan", "--nats", f.nats)
	wantPassed(t, "that key at the other proxies, once NATS is back", c.inTurn(as(proxies[1:], "/plan", "dan"), 30), 0)
}

// waitUsed runs grl quota show until it says that so much is used.
func waitUsed(t *testing.T, used int, args ...string) {
	t.Helper()
	polltest.Within(t, patience, func() error {
		out, err := command(t, binary, append(args, "--json")...).CombinedOutput()
		if err != nil || !regexp.MustCompile(fmt.Sprintf(`"used": *%d\b`, used)).Match(out) {
			return fmt.Errorf("want %d used in %s (%w)", used, out, err)
		}
		return nil
	})
}
