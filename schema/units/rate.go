package units

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	rateSyntax = regexp.MustCompile(`^([-+]?[\d.][\d.,_' ]*?(?:e[-+]?\d+)?) *(?:rps|qps|(?:r|reqs?|requests?)? *(?:/|per |an? ) *([a-z]+))?$`)
	// Commas and the like count only between groups of three: 1,5 is not 15.
	numberSyntax = regexp.MustCompile(`^[-+]?(?:\d+(?:_\d+)*|[1-9]\d{0,2}(?:[,' ]\d{3})+)?(?:\.\d+)?(?:e[-+]?\d+)?$`)
	// In much of the world 1.500 is fifteen hundred.
	dottedThousands = regexp.MustCompile(`^\+?[1-9]\d{0,2}\.\d{3}$`)
	digitSeparators = strings.NewReplacer(",", "", "_", "", "'", "", " ", "")

	unitSeconds = map[string]float64{
		"": 1, "s": 1, "sec": 1, "second": 1,
		"m": 60, "min": 60, "minute": 60,
		"h": 3600, "hr": 3600, "hour": 3600,
		"d": 86400, "day": 86400,
	}
)

// ParseRate reads a number with an optional unit of time, and returns it in
// events a second. The result is finite and not negative.
func ParseRate(text string) (float64, error) {
	rate, _, err := parseRate(text)
	return rate, err
}

// ParseLimit is ParseRate for a limit, which holds in each second. It refuses an
// hour's or a day's worth, whose writer most likely expects to spend it at any pace.
func ParseLimit(text string) (float64, error) {
	rate, seconds, err := parseRate(text)
	if err == nil && rate > 0 && seconds > unitSeconds["min"] {
		return 0, fmt.Errorf("a limit holds in each second, and %.60q is %.3g a second; write it as a quota in a rule file "+
			"to allow that many at any pace, or give the rate a second", text, rate)
	}
	return rate, err
}

func parseRate(text string) (rate, unitSize float64, _ error) {
	parts := rateSyntax.FindStringSubmatch(plain(text))
	if parts == nil {
		return 0, 0, fmt.Errorf("%.60q is not a rate; write it as 1000, 1000/s or 60000/min", text)
	}
	number, unit := parts[1], parts[2]
	seconds, known := unitSeconds[unit]
	count, err := strconv.ParseFloat(digitSeparators.Replace(number), 64)
	switch {
	case !known:
		return 0, 0, fmt.Errorf("%.60q has an unknown unit; use /s, /min, /h or /day", text)
	case !numberSyntax.MatchString(number) || dottedThousands.MatchString(number):
		return 0, 0, fmt.Errorf("%.60q is ambiguous; write thousands as 1500 or 1,500, and a fraction as 1.5", text)
	case strings.HasPrefix(number, "-"):
		return 0, 0, fmt.Errorf("%.60q is negative", text)
	case err != nil || count/seconds == 0 && strings.Trim(number, "+0.") != "":
		// A rate too small for a float must not turn into 0, which blocks.
		return 0, 0, fmt.Errorf("%.60q is out of range", text)
	}
	return count / seconds, seconds, nil
}
