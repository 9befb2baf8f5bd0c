//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/grl/grl/streams/polltest"
)

// TestTheTutorial types what the page shows, with free ports in place of the
// page's, and compares what comes back.
func TestTheTutorial(t *testing.T) {
	statistical(t)
	t.Parallel()
	upstream, proxy, proxyAdmin, admin, nats := freeAddr(t), freeAddr(t), freeAddr(t), freeAddr(t), freeAddr(t)
	_, upstreamPort, err := net.SplitHostPort(upstream)
	must(t, err)
	page := strings.NewReplacer("8000", upstreamPort, "127.0.0.1:8081", proxy, "127.0.0.1:9081", proxyAdmin).
		Replace(readCheckout(t, "docs/tutorial.md"))
	// The page leaves the other addresses at their defaults, which these variables move.
	env := []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "no_proxy=*",
		"GRL_NATS=nats://" + nats, "GRL_NATS_LISTEN=" + nats, "GRL_MONITOR_LISTEN=" + freeAddr(t),
		"GRL_LISTEN=" + admin, "GRL_ADMIN=" + proxyAdmin,
	}
	dir := t.TempDir()
	shell := func(script string) []string { return append(env, "sh", "-ec", "cd \"$0\"\n"+script, dir) }
	// A reader gives each server, in the page's order, a moment to start.
	readyAt := []string{upstream + "/", admin + "/readyz", proxyAdmin + "/readyz"}

	compared := 0
	for _, step := range tutorialSteps(page) {
		if server, ok := strings.CutSuffix(step.script, " &"); ok {
			if len(readyAt) == 0 {
				t.Fatalf("no address is known for %s", server)
			}
			startProgram(t, "env", "", shell("exec "+server)...)
			polltest.Within(t, patience, func() error { return answersOK("http://" + readyAt[0]) })
			readyAt = readyAt[1:]
			continue
		}
		run := func() error {
			var log strings.Builder
			cmd := command(t, "env", shell(step.script)...)
			cmd.Stderr = &log
			got, err := cmd.Output()
			if err != nil {
				return fmt.Errorf(noExcuse+"%s: %w\n%s%s", step.script, err, got, &log)
			}
			return step.check(string(got))
		}
		if strings.HasPrefix(step.script, "grl history export") {
			polltest.Within(t, patience, run) // the page says that counts take a few seconds
		} else {
			must(t, run())
		}
		if step.output != "" {
			compared++
		}
	}
	if want := strings.Count(page, "```console"); compared == 0 || compared < want {
		t.Errorf("compared %d outputs, and the page has %d blocks of them", compared, want)
	}
}

func answersOK(url string) error {
	resp, err := adminClient.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, resp.Status)
	}
	return nil
}

// A tutorialStep is something to type, and what the page says that it prints.
type tutorialStep struct{ script, output string }

var (
	codeBlock = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")
	// In an output, ... stands for any text, and ~N for a number near N.
	wildcard = regexp.MustCompile(`\.\.\.|~\d+`)
)

// tutorialSteps splits the page's code blocks into steps. In a console block, a
// command follows "$ ". An sh block prints nothing, and is one script unless its
// lines start servers.
func tutorialSteps(page string) (steps []tutorialStep) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		kind, text := block[1], block[2]
		switch {
		case kind == "console":
			for _, typed := range strings.Split("\n"+text, "\n$ ")[1:] {
				script, output, _ := strings.Cut(typed, "\n")
				steps = append(steps, tutorialStep{script, output})
			}
		case strings.HasSuffix(text, " &\n"):
			for line := range strings.Lines(text) {
				steps = append(steps, tutorialStep{script: strings.TrimSpace(line)})
			}
		default:
			steps = append(steps, tutorialStep{script: text})
		}
	}
	return steps
}

// check compares an output with the page's, apart from the amount of white space.
func (s tutorialStep) check(got string) error {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	want := squeeze(s.output)
	literals := wildcard.Split(want, -1)
	pattern := regexp.QuoteMeta(literals[0])
	var numbers []float64
	for i, mark := range wildcard.FindAllString(want, -1) {
		if n, err := strconv.ParseFloat(mark[1:], 64); err == nil {
			pattern, numbers = pattern+`(\d+)`, append(numbers, n)
		} else {
			pattern += ".*"
		}
		pattern += regexp.QuoteMeta(literals[i+1])
	}

	differs := fmt.Errorf("%s printed\n%s\nand the page says\n%s", s.script, got, s.output)
	match := regexp.MustCompile("^" + pattern + "$").FindStringSubmatch(squeeze(got))
	if match == nil {
		return differs
	}
	for i, near := range numbers {
		if n, err := strconv.ParseFloat(match[i+1], 64); err != nil || math.Abs(n-near) > near/10 {
			return differs
		}
	}
	return nil
}
