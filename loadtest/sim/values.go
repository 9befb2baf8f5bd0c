package sim

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

func signedDuration(n yamlfile.Node) (time.Duration, bool) {
	d, ok := n.Duration()
	if d.Abs() > MaxDuration {
		n.Problemf("%s is too long; the most is %s", d, MaxDuration)
		return 0, false
	}
	return d, ok
}

func duration(n yamlfile.Node, fallback time.Duration) time.Duration {
	d, ok := signedDuration(n)
	if ok && d < 0 {
		n.Problemf("the time cannot be negative")
	}
	if !ok || d < 0 {
		return fallback
	}
	return d
}

func count(n yamlfile.Node, fallback, least, most int) int {
	v, ok := n.Rate() // for its spellings of thousands
	if ok && (v != math.Trunc(v) || v < float64(least) || v > float64(most)) {
		ok = n.Check(fmt.Errorf("want a whole number from %d to %d", least, most))
	}
	if !ok {
		return fallback
	}
	return int(v)
}

func share(n yamlfile.Node) float64 {
	text, ok := n.Text()
	if !ok {
		return 0
	}
	number, percent := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		v /= 100
	}
	if err != nil || math.IsNaN(v) || v < 0 || v > 1 {
		n.Problemf("%q is not a share such as 0.02 or 2%%", text)
		return 0
	}
	return v
}

// period reads a time that something repeats at, which zero would make endless.
func period(n yamlfile.Node, fallback time.Duration) time.Duration {
	d := duration(n, fallback)
	if d == 0 {
		n.Problemf("want a time above 0")
		return fallback
	}
	return d
}

func yes(n yamlfile.Node) bool {
	word, _ := n.Choice("true", "false", "yes", "no")
	return word == "true" || word == "yes"
}
