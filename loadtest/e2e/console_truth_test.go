//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/nats-io/nats.go"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/polltest"
	"github.com/grl/grl/streams/rulestore"
)

const (
	incidentToken = "a-token-for-this-test-only"
	incidentRules = `
service: maps
rules:
  - {name: eats-cap, callers: [eats], procedures: [/geocode], limit: %d}
  - {name: batch-cap, callers: [batch], limit: 5}
`
)

// A consoleIncident is an overload by three callers under two rules, watched in one tab.
type consoleIncident struct {
	*browser
	fleet *fleet
	maps  proxy
	store *rulestore.Store
	// saves is locked to hold changes up on their way to the console.
	saves sync.Mutex
}

func TestConsoleTellsTheTruth(t *testing.T) {
	t.Parallel()
	tokenFile := filepath.Join(t.TempDir(), "token")
	writeFile(t, tokenFile, incidentToken)
	f, standalone := standaloneFleet(t, "--rules", rulesFile(t, fmt.Sprintf(incidentRules, 15)))
	console := f.role("console", "--console-token-file", tokenFile)
	c := &consoleIncident{fleet: f, maps: f.proxies("maps", "us/a")[0]}
	console.waitReady()
	nc, err := nats.Connect(f.nats)
	must(t, err)
	defer nc.Close()
	c.store, err = rulestore.New(nc, rulestore.Config{})
	must(t, err)

	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: console.admin})
	forward.ErrorLog = log.New(t.Output(), "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			c.saves.Lock()
			defer c.saves.Unlock()
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	c.browser = openBrowser(t, front.URL)

	surge := send(t, stream("eats", c.maps, "eats", 90, "/geocode"), stream("batch", c.maps, "batch", 20, "/export"), stream("rides", c.maps, "rides", 10, "/eta"))
	c.deadLinksSayWhatHappened()
	c.approvalIsOfWhatWasShown()
	c.throttleIsTheCommands()
	c.rowsHoldStill()
	c.aSentChangeIsNotCancelled()
	surge.cancel()
	surge.run.Wait()
	f.apply(fmt.Sprintf(incidentRules, 400))
	c.theChartIsTheCounts()
	c.historyHasEveryDrop()
	c.historyHasWhatWasInForce()
	c.anotherLimitCanBeTried()
	c.anyRangeCanBeChosen()
	standalone.kill()
	c.unknownIsUnknown()
	c.complaints = slices.DeleteFunc(c.complaints, func(text string) bool { return strings.Contains(text, "the server responded with a status") })
	c.wantNoComplaints()
}

func (c *consoleIncident) deadLinksSayWhatHappened() {
	c.visit("#/service?service=mpas")
	c.await("main", `^mpas No service named mpas has traffic, rules or history. Check the spelling in the list of services.$`)
	c.visit("#/history?service=mpas")
	c.await("#notice", `^No service named mpas`)
	c.visit("#/service?service=maps&rule=gone")
	c.await("#notice", `^maps has no rule gone now`)
	c.await("#rule-chart .chart[hidden] + .note", `^Choose a rule`)
	c.activate("#notice a")
	c.await("#notice", `^History knows of no rule gone of maps`)

	c.await("#sign", "^Sign in$")
	c.visit("#/?token=" + incidentToken)
	c.await("#sign, #toast", `^Sign out Signed in\.$`)
	c.visit("#/?token=the-token-of-another-console")
	c.await("#sign, #toast", `^Sign out That is not this console's token\.$`)
}

// generate stores a rule as the configurator does, whose soak has failed.
func (c *consoleIncident) generate(limit float64, schedule *schema.Schedule) {
	doc, err := c.store.Get(c.t.Context(), "search")
	must(c.t, err)
	now := time.Now().UTC()
	must(c.t, c.store.Generate(c.t.Context(), doc, []rulestore.Entry{{
		Rule: schema.Rule{Name: "rlc-all", Limit: limit, Schedule: schedule, Mode: schema.ModeShadow}, Changed: now,
		State: &rulestore.State{
			Version: rulestore.StateVersion, Stage: rulestore.StageSoaking, Since: now, Next: []string{"eu", "ap", "us"},
			Setback: &rulestore.Setback{At: now, Limit: limit, Peak: 900, PeakTime: now, Excess: 70, Hurt: []rulestore.Hurt{{Caller: "payroll", Procedure: "/find", Share: 1}}},
		},
	}}, ""))
}

func (c *consoleIncident) approvalIsOfWhatWasShown() {
	const refused = `Nothing was changed: rlc-all has changed since it was shown`
	c.generate(100, nil)
	c.visit("#/service?service=search")
	c.activate(`[aria-label="Approve rlc-all"]`)
	c.await("dialog[open]", `limit of 100/s on search will be enforced in eu\..*soak is not over, or has failed.*payroll`)
	c.fill("author", "dana")

	c.generate(700, &schema.Schedule{Start: time.Now().Add(-time.Hour).Truncate(time.Hour), StepSeconds: 3600, Limits: []float64{40, 40, 40, 700}})
	c.press(input.Enter)
	c.await("dialog[open]", `limit of 40/s, which follows a schedule, on search will be enforced in eu\..*`+refused)
	c.await("#rules tbody", `^rlc-all shadow, soaking`)

	grl(c.t, "rlc", "approve", "--service", "search", "--rule", "rlc-all", "--nats", c.fleet.nats)
	c.press(input.Enter)
	c.await("dialog[open]", `will be enforced in (eu, ap|ap, eu)\..*`+refused)
	c.await("#rules tbody", `^rlc-all enforced in eu all`)
	c.press(input.Enter)
	c.await("#rules tbody", `^rlc-all enforced in (eu, ap|ap, eu) .*dana \(console\)`)
}

func (c *consoleIncident) throttleIsTheCommands() {
	c.visit("#/service?service=maps")
	c.await("#limited tbody", `eats /geocode eats-cap`)
	c.activate(`#callers [aria-label="Throttle eats"]`)
	for typed, read := range map[string]string{"1k": `"1k" is not a rate`, "1.000": `"1.000" is ambiguous`, "1,5": `"1,5" is ambiguous`, "600/min": `be 10/s`} {
		c.fill("limit", typed)
		c.await(".preview", read)
	}
	// With no caller, 10 a second is for all three. A preview is of one moment, so ask again after a stall.
	c.fill("limit", "600/min")
	polltest.Within(c.t, patience, func() error {
		c.fill("caller", "eats")
		c.fill("caller", "")
		c.await(".preview", `after it`)
		if got := c.text(".preview"); !regexp.MustCompile(`\(9\d%\) after it`).MatchString(got) {
			return fmt.Errorf("the preview says %q, want about 110 of 120 dropped", got)
		}
		return nil
	})

	// Someone who is faster than the preview is stopped by its warning.
	c.fill("reason", "retry storm")
	c.run(`() => {
		const { form } = Object.assign(document.querySelector("[name=caller]"), { value: "east" });
		form.requestSubmit();
	}`)
	c.await("dialog[open]", `No current traffic matches throttle-east.*Nothing was changed`)

	c.fill("caller", "eats")
	c.fill("limit", "300/min")
	c.fill("for", "2 minutes")
	c.await(".preview", `^The limit will be 5/s\. maps: .* after it\.$`)
	grl(c.t, "throttle", "--service", "maps", "--caller", "eats", "--limit", "0", "--for", "1h", "--author", "omar", "--reason", "abuse", "--no-preview", "--nats", c.fleet.nats)
	c.press(input.Enter)
	c.await("dialog[open]", `Replaces the throttle of .* by omar: abuse.*Nothing was changed: .*has changed since it was shown`)
	c.press(input.Enter)
	c.await("#rules tbody", `throttle-eats\S+ enforced eats → all procedures 5/s global ends in (2 min|1?\d\d s) .*by dana`)

	// The rule cuts 90 to 15, and the throttle 15 to 5.
	c.await("#limited tbody", `eats /geocode eats-cap us/a [789]\d.*eats /geocode throttle-eats\S+ us/a \S+% \d+/s [\d.]+/s`)
}

func (c *consoleIncident) rowsHoldStill() {
	const button = `#callers [aria-label="Throttle rides"]`
	c.await("#callers td.lead", `^eats batch rides$`)
	at := c.middleOf(button)
	must(c.t, c.page.Mouse.MoveTo(at))
	c.await(button+":hover", "Throttle")
	// This caller outranks rides, and adds a row to the table above.
	more := send(c.t, stream("more", c.maps, "batch", 20, "/report"), stream("late", c.maps, "late", 55, "/eta"))
	defer func() { more.cancel(); more.run.Wait() }()
	c.await("#limited tbody, #callers tbody", `batch /report .* eats .* batch .* rides .* late [45]\d/s`)
	must(c.t, c.page.Mouse.Click(proto.InputMouseButtonLeft, 1))
	c.await("dialog[open]", "^Throttle maps")
	if caller := c.run(`() => document.querySelector("[name=caller]").value`); caller != "rides" {
		c.t.Errorf("the click met %q", caller)
	}
	must(c.t, c.page.Mouse.MoveTo(proto.Point{}))
	c.press(input.Escape)
	c.run(`() => document.activeElement.blur()`)
	c.await("#callers td.lead", `^eats (late batch|batch late) rides$`)

	c.focus(`#callers [aria-label="Throttle late"]`)
	held := c.text("#callers td.lead")
	more.cancel()
	c.await("#callers .gone", `^late – – –`)
	c.await("#callers td.lead", "^"+held+"$")
	c.await("#callers tr:focus-within .lead", `^late$`)
}

func (c *consoleIncident) aSentChangeIsNotCancelled() {
	c.activate(`#rules [aria-label^="Lift"]`)
	c.await(".preview", `It now allows 5/s`)
	func() {
		c.saves.Lock()
		defer c.saves.Unlock()
		c.press(input.Enter)
		c.await("dialog[open] [name=cancel]", "^Close$")
		c.press(input.Escape)
		c.await("#toast", `^The change had been sent, so closing does not cancel it`)
	}()
	c.await("#toast", `^Lifted throttle-eats`)
}

type exported struct {
	Time                       time.Time
	Caller, Rule               string
	Offered, Admitted, Dropped int
}

func (c *consoleIncident) export(flags ...string) (rows []exported) {
	for line := range strings.Lines(grl(c.t, append([]string{"history", "export", "--service", "maps", "--json", "--nats", c.fleet.nats}, flags...)...)) {
		var row exported
		must(c.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

// perSecond returns what a chart's legend should say of each second with traffic.
func perSecond(rows []exported) (legends []string) {
	sums := map[time.Time]exported{}
	for _, r := range rows {
		sums[r.Time] = exported{Offered: sums[r.Time].Offered + r.Offered, Admitted: sums[r.Time].Admitted + r.Admitted}
	}
	for _, second := range slices.SortedFunc(maps.Keys(sums), time.Time.Compare) {
		legends = append(legends, fmt.Sprintf("%s UTCOffered%d/sAdmitted%d/s", second.Format(time.DateTime), sums[second].Offered, sums[second].Admitted))
	}
	return legends
}

// legends points at each part of a chart in turn, and returns what its legend says.
func (b *browser) legends(chart string) string {
	return b.run(`async (chart) => {
		const over = document.querySelector(chart + " .u-over"), box = over.getBoundingClientRect(), said = new Set();
		for (let x = 2; x < box.width; x++) {
			over.dispatchEvent(new MouseEvent(x === 2 ? "mouseenter" : "mousemove", { clientX: box.left + x, clientY: box.top + 50, movementX: 1 }));
			await null;
			said.add(document.querySelector(chart + " .u-legend").textContent);
		}
		over.dispatchEvent(new MouseEvent("mouseleave"));
		return [...said].join("\n");
	}`, chart)
}

func (c *consoleIncident) theChartIsTheCounts() {
	c.visit("#/service?service=maps&rule=eats-cap")
	polltest.Within(c.t, patience, func() error {
		missing := int(c.maps.metric("grl_requests_total", nil))
		for _, r := range c.export() {
			missing -= r.Offered
		}
		if missing != 0 {
			time.Sleep(300 * time.Millisecond) // Each look starts a process.
			return fmt.Errorf("history lacks %d requests", missing)
		}
		return nil
	})
	for chart, rows := range map[string][]exported{"#all-chart": c.export(), "#rule-chart": c.export("--caller", "eats")} {
		want := perSecond(rows)
		polltest.Within(c.t, patience, func() error {
			got := regexp.MustCompile(`[\d-]+ [\d:]+ UTCOffered[1-9]\d*/sAdmitted\d+/s`).FindAllString(c.legends(chart), -1)
			if !slices.Equal(slices.Compact(slices.Sorted(slices.Values(got))), want) {
				time.Sleep(300 * time.Millisecond)
				return fmt.Errorf("%s shows\n%q, and the export has\n%q", chart, got, want)
			}
			return nil
		})
	}
}

// grouped writes a count as the pages do.
func grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func (c *consoleIncident) historyHasEveryDrop() {
	var total exported
	callers, rules, seconds := map[string]exported{}, map[string]int{}, map[time.Time]int{}
	plus := func(a, b exported) exported {
		return exported{Offered: a.Offered + b.Offered, Admitted: a.Admitted + b.Admitted, Dropped: a.Dropped + b.Dropped}
	}
	for _, r := range c.export("--by-rule") {
		total, callers[r.Caller] = plus(total, r), plus(callers[r.Caller], r)
		rules[r.Rule] += r.Dropped
		seconds[r.Time] += r.Offered
	}
	peak := slices.MaxFunc(slices.SortedFunc(maps.Keys(seconds), time.Time.Compare), func(a, b time.Time) int { return seconds[a] - seconds[b] })

	c.visit("#/history?service=maps")
	c.await(".tiles", fmt.Sprintf(`^Offered %s Admitted %s Dropped %s .*Busiest second %d/s %s UTC`,
		grouped(total.Offered), grouped(total.Admitted), grouped(total.Dropped), seconds[peak], peak.Format(time.DateTime)))
	for caller, sum := range callers {
		c.await("#callers tbody", fmt.Sprintf(`%s %s %s %s\b`, caller, grouped(sum.Offered), grouped(sum.Admitted), grouped(sum.Dropped)))
	}
	if delete(rules, ""); len(rules) != 3 {
		c.t.Errorf("the export has drops by %v, want two rules and a throttle", rules)
	}
	for rule, dropped := range rules {
		c.await("#drops tbody", fmt.Sprintf(`%s %s 0`, rule, grouped(dropped)))
		c.await("#callers tbody", fmt.Sprintf(`%s: %s\b`, rule, grouped(dropped)))
	}
	c.await("#zones tbody", fmt.Sprintf(`^us/a %s `, grouped(total.Offered)))
	c.activate(`#procedures a[href$="geocode"]`)
	c.await("#callers td.lead", `^eats$`)
}

func (c *consoleIncident) historyHasWhatWasInForce() {
	c.visit("#/history?service=search&rule=rlc-all&from=15m")
	c.await("#changes tbody", `^4 rlc-all enforced in .* 40/s global, scheduled now .* 3 rlc-all ended, was enforced in eu .* 2 rlc-all ended, was shadow .* 40/s .* 1 rlc-all ended, was shadow .* 100/s`)
	c.visit("#/history?service=maps&rule=eats-cap&from=15m")
	c.await(".tiles", `Busiest second \d+/s .* UTC limit then 15/s`)
	c.await("#changes tbody", `^\d eats-cap enforced .* 400/s global now .* throttle-eats\S+ ended, was enforced .* 5/s .* eats-cap ended, was enforced .* 15/s`)
	c.await("#changes td .number", `^4 3 2 1$`)
	c.await(".marks", `^1\b.*\b4$`)
	if throttles := c.run(`() => String(document.querySelectorAll(".mark.band").length)`); throttles != "2" {
		c.t.Errorf("%s throttles are shaded, want omar's and dana's", throttles)
	}
}

func (c *consoleIncident) anotherLimitCanBeTried() {
	var offered, dropped int
	for _, r := range c.export("--caller", "eats") {
		offered, dropped = offered+r.Offered, dropped+r.Dropped
	}
	for limit, wouldDrop := range map[string]int{"600000/min": 0, "0": offered} {
		c.fill("limit", limit)
		c.press(input.Enter)
		c.await("#trial tbody", fmt.Sprintf(`eats %s %s ≈ %s\b`, grouped(offered), grouped(dropped), grouped(wouldDrop)))
	}
}

func (c *consoleIncident) anyRangeCanBeChosen() {
	shown := func() (from, to time.Time) {
		times := strings.Fields(c.run(`() => [...document.querySelectorAll("#chart .note time")].map((t) => t.dateTime).join(" ")`))
		from, _ = time.Parse(time.RFC3339, times[0])
		to, _ = time.Parse(time.RFC3339, times[1])
		return from, to
	}
	awaitLength := func(least, most time.Duration) {
		c.t.Helper()
		polltest.Within(c.t, patience, func() error {
			if from, to := shown(); to.Sub(from) < least || to.Sub(from) > most {
				return fmt.Errorf("the range is from %v to %v, want %v to %v of it", from, to, least, most)
			}
			return nil
		})
	}
	middle := c.middleOf("#chart .u-over")
	must(c.t, c.page.Mouse.MoveTo(middle))
	must(c.t, c.page.Mouse.Down(proto.InputMouseButtonLeft, 1))
	must(c.t, c.page.Mouse.MoveLinear(proto.Point{X: 1270, Y: middle.Y}, 3))
	must(c.t, c.page.Mouse.Up(proto.InputMouseButtonLeft, 1))
	awaitLength(440*time.Second, 460*time.Second)
	c.press(input.Minus)
	awaitLength(880*time.Second, 920*time.Second)
	c.press(input.KeyP)
	awaitLength(220*time.Second, 231*time.Second)

	// One second, as typed, and then by its link in a page that is loaded anew.
	second := c.export("--caller", "eats")[3]
	c.fill("from", second.Time.Format(time.DateTime))
	c.fill("to", second.Time.Add(time.Second).Format(time.RFC3339))
	c.press(input.Enter)
	tiles := fmt.Sprintf(`^Offered %d Admitted %d Dropped %d `, second.Offered, second.Admitted, second.Dropped)
	c.await(".tiles", tiles)
	link := c.run(`() => document.querySelector("#link").href`)
	must(c.t, c.page.Navigate("about:blank"))
	must(c.t, c.page.Navigate(link))
	c.await(".tiles", tiles)
	c.await("#chart .u-legend", fmt.Sprintf(`Offered%d/s.*Limit15/s`, second.Offered))
	polltest.Until(c.t, "the one point to be drawn in the colour of Offered", func() bool {
		return c.run(`() => {
			const canvas = document.querySelector("#chart canvas"), accent = getComputedStyle(canvas).getPropertyValue("--accent").trim();
			const pixels = new DataView(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
			for (let i = 0; i < pixels.byteLength; i += 4) if (pixels.getUint32(i) === parseInt(accent.slice(1) + "ff", 16)) return "drawn";
			return "";
		}`) == "drawn"
	})
}

func (c *consoleIncident) unknownIsUnknown() {
	c.visit("#/service?service=maps")
	c.await("#pulse, #banner", `^unknown The console cannot reach NATS`)
	c.await(".tiles", `^Offered – Admitted – Dropped – Shadow would drop –$`)
	c.await("#limited, #callers", `^Who is being limited Not known[^.]*\. Callers Not known`)
	c.await("#all-chart", `The counts are unknown`)
	c.activate(`[aria-label="Throttle the service"]`)
	c.fill("limit", "5")
	c.fill("reason", "in the dark")
	c.press(input.Enter)
	c.await("dialog[open] .error", `^Nothing was changed: .*NATS`)
	c.visit("#/")
	c.await("#pulse, .tiles, #services tbody", `^unknown Services – Being limited – Offered – Dropped – .*maps unknown unknown .* – – – –`)
	c.visit("#/history?service=maps")
	c.await("#pulse, #notice", `^unknown Past traffic is unknown`)
	c.visit("#/fleet")
	c.await("#pulse, #zones", `^unknown Zones Not known`)
}
