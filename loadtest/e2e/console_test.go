//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/grl/grl/streams/polltest"
)

func TestConsoleFindsASurgeAndThrottlesIt(t *testing.T) {
	t.Parallel()
	const (
		token   = "a-token-for-this-test-only"
		hostile = "<img src=x onerror=alert(1)>"
	)
	tokenFile := filepath.Join(t.TempDir(), "token")
	writeFile(t, tokenFile, token+"\n")
	f, standalone := standaloneFleet(t, "--console-token-file", tokenFile, "--rules", rulesFile(t, `
service: maps
rules:
  - {name: eats-geocode, callers: [eats], limit: 20}
  - {name: trial, callers: ["<img*"], limit: 2, mode: shadow}
  - {name: exports, callers: [batch], per: [address], quota: 3/year, except: {procedures: /healthz}}
---
service: billing
rules:
  - {name: total, limit: 1000}
`))
	maps := f.proxies("maps", "us/a")[0]
	traffic := send(t, stream("surge", maps, "eats", 80, "/geocode"), stream("hostile", maps, hostile, 10, "/eta"), stream("spent", maps, "batch", 5, "/export"))
	defer traffic.cancel()
	b := openBrowser(t, "http://"+standalone.admin)

	// The service under most pressure comes first, and the keyboard opens it.
	b.await("#services tbody tr", `^maps\s+limiting.*eats-geocode.*billing`)
	b.press(input.Slash)
	b.write("MAP")
	b.await("#services tbody", `^maps[^b]*$`)
	b.press(input.Enter)
	b.await("#limited tbody tr", `^eats /geocode eats-geocode us/a [678]\d(\.\d)?% `)
	b.await("#rules tbody", `eats-geocode enforced eats → all procedures 20/s global .*file`)
	b.await("#limited tbody", `batch /export exports quota us/a 100% `)
	b.await("#rules tbody", `exports enforced batch → all procedures, except \(procedures /healthz\) quota 3/year global, per address quota reached`)
	b.await(".u-legend", `Offered\d+/sAdmitted\d+/sLimit20/s`)
	b.await("#callers tbody", regexp.QuoteMeta(hostile)+` [\d.]+/s [\d.]+/s 0 Throttle`)
	for range 8 { // over two refreshes
		if time.Sleep(300 * time.Millisecond); b.text(".stale #limited") != absent {
			t.Fatal("a live service's callers are shown as stale")
		}
	}

	b.activate(`#callers [aria-label="Throttle ` + hostile + `"]`)
	b.await("dialog[open]", "Throttle maps")
	b.write("0")
	b.press(input.Tab, input.Tab)
	b.write(hostile)
	b.press(input.Tab)
	b.write("dana")
	b.press(input.Tab)
	b.write(token)
	b.press(input.Enter)
	b.await("#limited tbody", regexp.QuoteMeta(hostile)+` /eta throttle-\S+ us/a 100% [\d.]+/s [\d.]+/s`)
	b.await("#rules tbody", `ends in 10 min blocks throttle by dana \(console\), [^<]*`+regexp.QuoteMeta(hostile))
	if maps.metric("grl_requests_total", labels{"caller": hostile, "outcome": "dropped"}) == 0 {
		t.Error("the proxy dropped none of the throttled caller's requests")
	}
	if images := b.text("main img"); images != absent {
		t.Error("a caller's name became an image")
	}

	b.activate(`#rules [aria-label^="Lift"]`)
	b.await("dialog[open]", "^Lift throttle-")
	b.press(input.Enter)
	b.await("#callers tbody", regexp.QuoteMeta(hostile)+` [\d.]+/s [\d.]+/s 0 Throttle`)

	b.activate(`main a[href^="#/history"]`)
	b.await("#changes", `Limits and their reasons .*(eats-geocode|trial)`)
	b.activate(`nav a[href="#/shadow"]`)
	b.await("#shadow tbody", `^maps / trial shadow <img\* → all procedures 2/s global \S+ [\d.]+/s`)
	b.activate(`nav a[href="#/fleet"]`)
	b.await("#zones tbody", `^us/a 1 1 1 `)
	b.await("#roles tbody", `aggregator .*controller .*console`)
	b.wantNoComplaints()

	b.activate(`nav a[href="#/"]`)
	b.await("#services tbody", "maps")
	b.await("#pulse", "^live$")
	standalone.kill()
	b.await("#banner", "does not answer.*out of date")
	b.await("main.stale", "maps")
	if strings.Contains(standalone.logTail(), token) {
		t.Error("the token is in the log")
	}
}

// A browser is one tab of headless Chromium.
type browser struct {
	t    *testing.T
	page *rod.Page

	mu         sync.Mutex
	complaints []string
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	must(t, err)
	addr := freeAddr(t)
	_, port, _ := strings.Cut(addr, ":")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync",
		"--window-size=1280,900", "--remote-debugging-port=" + port, "--user-data-dir=" + profileDir(t),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium has none for root.
	}
	p := startProgram(t, chromium, addr, append(args, "about:blank")...)
	var control string
	polltest.Within(t, patience, func() error {
		version, err := p.get("/json/version")
		control = regexp.MustCompile(`ws://[^"]+`).FindString(string(version))
		return err
	})
	remote := rod.New().ControlURL(control).NoDefaultDevice().Context(t.Context())
	must(t, remote.Connect())
	page, err := remote.Page(proto.TargetCreateTarget{})
	must(t, err)

	b := &browser{t: t, page: page}
	go page.EachEvent(
		func(e *proto.RuntimeExceptionThrown) { b.complain(e.ExceptionDetails.Exception.Description) },
		func(e *proto.PageJavascriptDialogOpening) { b.complain("a script opened an alert: " + e.Message) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Level == proto.LogLogEntryLevelError { // as for a breach of the content policy
				b.complain(e.Entry.Text + " " + e.Entry.URL)
			}
		},
	)()
	must(t, page.Navigate(url))
	return b
}

// profileDir is not t.TempDir, whose removal would race with the last writes of Chromium's children.
func profileDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "grl-chromium-")
	must(t, err)
	t.Cleanup(func() { polltest.Within(t, patience, func() error { return os.RemoveAll(dir) }) })
	return dir
}

func (b *browser) complain(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.complaints = append(b.complaints, text)
}

func (b *browser) wantNoComplaints() {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, text := range b.complaints {
		b.t.Error("the browser says:", text)
	}
}

const absent = "(no such element)"

// text returns what the matching elements show, with single spaces.
func (b *browser) text(selector string) string {
	b.t.Helper()
	result, err := b.page.Timeout(patience).Eval(`(selector, absent) => {
		const found = [...document.querySelectorAll(selector)];
		return found.length ? found.map((e) => e.innerText).join(" ") : absent;
	}`, selector, absent)
	if err != nil {
		return err.Error() // as while the page loads
	}
	return strings.Join(strings.Fields(result.Value.Str()), " ")
}

func (b *browser) await(selector, pattern string) {
	b.t.Helper()
	want := regexp.MustCompile(pattern)
	polltest.Within(b.t, patience, func() error {
		if got := b.text(selector); !want.MatchString(got) {
			time.Sleep(100 * time.Millisecond) // Each look costs a layout.
			return fmt.Errorf("%s shows %q, want %s; the dialog: %q", selector, got, pattern, b.text("dialog[open]"))
		}
		return nil
	})
}

// run calls a function in the page, and returns its text.
func (b *browser) run(function string, args ...any) string {
	b.t.Helper()
	result, err := b.page.Timeout(patience).Eval(function, args...)
	must(b.t, err)
	return result.Value.Str()
}

func (b *browser) visit(hash string) {
	b.t.Helper()
	b.await("#pulse", `^[^(]`)
	b.run(`(hash) => new Promise((routed) => {
		if (location.hash === hash) return routed();
		addEventListener("hashchange", () => routed(), { once: true });
		location.hash = hash;
	})`, hash)
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	_, err := b.page.Timeout(patience).Element(selector)
	must(b.t, err)
	b.run(`(selector) => document.querySelector(selector).focus()`, selector)
}

// activate gives an element the focus, and presses Enter.
func (b *browser) activate(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.press(input.Enter)
}

// fill types over what a field holds.
func (b *browser) fill(field, text string) {
	b.t.Helper()
	b.focus(":is(main, dialog[open]) [name=" + field + "]")
	b.run(`() => document.activeElement.select()`)
	b.press(input.Backspace)
	b.write(text)
}

// middleOf scrolls an element into view, and returns where to point at it.
func (b *browser) middleOf(selector string) (p proto.Point) {
	b.t.Helper()
	must(b.t, json.Unmarshal([]byte(b.run(`(selector) => {
		const element = document.querySelector(selector);
		element.scrollIntoView({ block: "center" });
		const { x, y, width, height } = element.getBoundingClientRect();
		return JSON.stringify({ x: x + width / 2, y: y + height / 2 });
	}`, selector)), &p))
	return p
}

func (b *browser) press(keys ...input.Key) {
	b.t.Helper()
	must(b.t, b.page.Keyboard.Type(keys...))
}

func (b *browser) write(text string) {
	b.t.Helper()
	must(b.t, b.page.InsertText(text))
}
