package units

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// A space counts within a number only between groups of three: 1 30m is not 130m.
var durationPart = regexp.MustCompile(`^((?:[1-9]\d{0,2}(?: \d{3})+|\d+)(?:\.\d*)?|\.\d+) ?(\pL+) ?`)

// A durationUnit is a multiple of one that time.ParseDuration knows.
type durationUnit struct {
	times int64
	of    string
}

// Months and years have no one length, so they are left out.
var durationUnits = func() map[string]durationUnit {
	byName := map[string]durationUnit{}
	for names, unit := range map[string]durationUnit{
		"ns":                          {1, "ns"},
		"us µs μs":                    {1, "us"},
		"ms millisecond milliseconds": {1, "ms"},
		"s sec secs second seconds":   {1, "s"},
		"m min mins minute minutes":   {1, "m"},
		"h hr hrs hour hours":         {1, "h"},
		"d day days":                  {24, "h"},
		"w week weeks":                {7 * 24, "h"},
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = unit
		}
	}
	return byName
}()

// ParseDuration reads a length of time such as 250ms, 1d12h or 4 weeks. It may
// have a sign. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	rest, negative := strings.CutPrefix(plain(text), "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	rest = strings.TrimSpace(rest)
	if rest == "0" {
		return 0, nil
	}
	var sum time.Duration
	for more := true; more; more = rest != "" {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || durationUnits[part[2]].times == 0 {
			return 0, fmt.Errorf("%.60q is not a length of time; write it with a unit, as in 90s, 30m, 12h or 28d", text)
		}
		unit := durationUnits[part[2]]
		d, err := time.ParseDuration(strings.ReplaceAll(part[1], " ", "") + unit.of)
		if err != nil || int64(d) > (math.MaxInt64-int64(sum))/unit.times {
			return 0, fmt.Errorf("%.60q is out of range", text)
		}
		sum += time.Duration(int64(d) * unit.times)
		rest = rest[len(part[0]):]
	}
	if negative {
		return -sum, nil
	}
	return sum, nil
}
