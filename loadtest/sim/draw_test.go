package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	// No traffic comes until the control plane has started and told its rules.
	caseStart = 3 * time.Second
	caseEnd   = 28 * time.Second
	// A client that starts later has this long to hear the rules.
	readyAfter = 100 * time.Millisecond
)

// A drawnCase is a fleet, rules and traffic, drawn from a seed. It is kept as the
// text of a scenario file, so what fails is what gets printed.
type drawnCase struct {
	*rand.Rand
	zones []string
	// limit is what the rules' limits and the streams' rates are drawn around.
	limit               int
	callers, procedures int
	text                strings.Builder
}

func oneOf[T any](c *drawnCase, from ...T) T { return from[c.IntN(len(from))] }

func (c *drawnCase) oneIn(n int) bool { return c.IntN(n) == 0 }

// sometimes returns further keys for a mapping one time in n.
func (c *drawnCase) sometimes(n int, format string, args ...any) string {
	if !c.oneIn(n) {
		return ""
	}
	return ", " + fmt.Sprintf(format, args...)
}

func (c *drawnCase) linef(format string, args ...any) { fmt.Fprintf(&c.text, format+"\n", args...) }

func (c *drawnCase) timeWithin(from, to time.Duration) time.Duration {
	return (from + time.Duration(c.Int64N(int64(to-from)))).Truncate(time.Millisecond)
}

func drawCase(seed uint64) string {
	c := &drawnCase{Rand: rand.New(rand.NewPCG(seed, 0))}
	c.limit = oneOf(c, 2, 10, 10, 50, 50, 300, 300, 2000)
	c.callers, c.procedures = oneOf(c, 1, 3, 3, 100), oneOf(c, 1, 3, 3, 50)
	c.linef("about: drawn case %d\nduration: %v\nwarmup: %v\nlimit: %d", seed, caseEnd, caseStart, c.limit)
	c.drawFleet()
	c.linef("traffic:")
	streams := oneOf(c, 1, 1, 2, 3)
	for range streams {
		c.drawStream(float64(c.limit) / float64(streams))
	}
	c.linef("rules: |\n  service: sim\n  rules:")
	for i := range oneOf(c, 1, 1, 2, 3) {
		c.drawRule(i + 1)
	}
	if c.oneIn(6) {
		c.drawManyRules()
	}
	return c.text.String()
}

func (c *drawnCase) drawFleet() {
	clients := oneOf(c, 1, 1, 2, 4, 4, 4, 8, 30)
	if c.oneIn(12) {
		clients = oneOf(c, 100, 300, 1000)
		// Many names on each of many clients would take ten seconds to play.
		c.callers, c.procedures = min(c.callers, 3), min(c.procedures, 3)
	}
	c.zones = []string{"us/a", "us/b", "eu/a"}[:min(clients, oneOf(c, 1, 2, 3, 3))]
	c.linef("zones: [%s]\nclients: %d", strings.Join(c.zones, ", "), clients)
	at := c.timeWithin(caseStart, caseEnd)
	switch {
	case clients > len(c.zones) && c.oneIn(4): // so that us/a keeps a living client
		c.linef("faults: {do: %s, role: client, where: us/a, replica: 1, at: %v}", oneOf(c, Kill, Stop), at)
	case c.oneIn(8):
		c.linef("replicas: 2\nfaults: {do: kill, role: %s, replica: %d, at: %v}", oneOf(c, "aggregator", "controller"), oneOf(c, 1, 2), at)
	}
}

// drawStream adds a stream that offers from a third of share to ten times it.
func (c *drawnCase) drawStream(share float64) {
	cost := oneOf(c, 1, 1, 1, 1, 5, max(1, c.limit/20), 3*c.limit)
	rate := func() float64 { return share / float64(cost) * oneOf(c, 0.3, 0.7, 0.9, 1.3, 2, 4, 10) }
	route := oneOf(c, "", "", ", pick: round_robin", ", clients: 1", ", in_turn: 2s", ", where: "+oneOf(c, c.zones...)) + ", reroute: true"
	var timing string
	switch c.IntN(7) {
	case 0, 1:
		timing = c.drawShape(rate) + c.sometimes(5, "retries: 2")
	case 2:
		timing = c.drawShape(rate) + ", arrivals: even"
	case 3, 4:
		every := oneOf(c, 300*time.Millisecond, 1200*time.Millisecond, 2*time.Second, 4*time.Second)
		timing = fmt.Sprintf("batch: %d, every: %v", max(1, int(rate()*every.Seconds())), every)
	case 5:
		latency := oneOf(c, 20*time.Millisecond, 100*time.Millisecond, 500*time.Millisecond)
		timing = fmt.Sprintf("workers: %d, latency: %v, backoff: %s", min(200, max(1, int(rate()*latency.Seconds()))), latency, oneOf(c, "20ms", "200ms", "1s"))
		route = oneOf(c, route, ", pick: random, reroute: true")
	default:
		const mostStarts = 20 // a second
		total := rate()
		requests := max(oneOf(c, 1, 5, 20), int(total/mostStarts))
		timing = fmt.Sprintf("rate: %.2f, short_lived: {wait: %v, requests: %d, lifetime: %s}", total/float64(requests), readyAfter, requests, oneOf(c, "200ms", "1500ms"))
		route = ""
	}
	names := oneOf(c, fmt.Sprintf("callers: %d, procedures: %d", c.callers, c.procedures), fmt.Sprintf("caller: caller-%d, procedure: /1", 1+c.IntN(c.callers)))
	c.linef("  - {%s, cost: %d, %s, from: %v%s%s}", names, cost, timing,
		c.timeWithin(caseStart, caseStart+3*time.Second), c.sometimes(5, "until: %v", c.timeWithin(caseEnd/2, caseEnd)), route)
}

func (c *drawnCase) drawShape(rate func() float64) string {
	shape := fmt.Sprintf("rate: %.2f", rate())
	var steps []string
	at := caseStart
	for range oneOf(c, 0, 0, 1, 3) {
		at += c.timeWithin(time.Second, 8*time.Second)
		steps = append(steps, fmt.Sprintf("{at: %v, %s: %.2f}", at, oneOf(c, "rate", "rate", "ramp_to"), rate()))
	}
	if steps == nil {
		return shape
	}
	return shape + ", steps: [" + strings.Join(steps, ", ") + "]"
}

func (c *drawnCase) drawRule(number int) {
	limit := oneOf(c, c.limit, c.limit, c.limit, c.limit/2, 3*c.limit)
	keys := c.sometimes(3, "callers: %s", c.drawNames("caller-", c.callers)) + c.sometimes(4, "procedures: %s", c.drawNames("/", c.procedures))
	if keys != "" && c.oneIn(4) {
		limit = 0
	}
	switch c.IntN(6) {
	case 0:
		keys, limit = keys+", per: caller", divideUp(limit, c.callers)
	case 1:
		keys, limit = keys+", per: procedure", divideUp(limit, c.procedures)
	}
	keys += c.sometimes(3, "scope: %s", oneOf(c, "regional", "zonal")) + c.sometimes(12, "mode: shadow")
	c.linef("    - {name: rule-%d, limit: %d%s}", number, limit, keys)
}

// drawManyRules gives each caller a rule, and each procedure one that is not reached.
func (c *drawnCase) drawManyRules() {
	for i := range c.callers {
		c.linef("    - {name: caller-%d, callers: caller-%[1]d, limit: %d}", i+1, divideUp(c.limit, c.callers))
	}
	for i := range c.procedures {
		c.linef("    - {name: procedure-%d, procedures: /%[1]d, limit: 1e9}", i+1)
	}
}

// drawNames returns one of the numbered names, a prefix of some, or a list of all.
func (c *drawnCase) drawNames(prefix string, count int) string {
	all := numbered(prefix, count)
	return "[" + strings.Join(oneOf(c, all[:1], []string{prefix + "1*"}, all), ", ") + "]"
}

func divideUp(a, b int) int { return (a + b - 1) / b }
