package yamlfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Rate reads a rate such as 1000, 1,000/s or 60000/min, in events a second.
func (n Node) Rate() (float64, bool) { return parsed(n, ParseRate) }

// Time reads a date or a time; see ParseTime.
func (n Node) Time() (time.Time, bool) { return parsed(n, ParseTime) }

func parsed[T any](n Node, parse func(string) (T, error)) (value T, ok bool) {
	text, ok := n.Text()
	if !ok {
		return value, false
	}
	value, err := parse(text)
	return value, n.Check(err)
}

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
	parts := rateSyntax.FindStringSubmatch(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	if parts == nil {
		return 0, fmt.Errorf("%.60q is not a rate; write it as 1000, 1000/s or 60000/min", text)
	}
	number, unit := parts[1], parts[2]
	seconds, known := unitSeconds[unit]
	count, err := strconv.ParseFloat(digitSeparators.Replace(number), 64)
	switch {
	case !known:
		return 0, fmt.Errorf("%.60q has an unknown unit; use /s, /min, /h or /day", text)
	case !numberSyntax.MatchString(number) || dottedThousands.MatchString(number):
		return 0, fmt.Errorf("%.60q is ambiguous; write thousands as 1500 or 1,500, and a fraction as 1.5", text)
	case strings.HasPrefix(number, "-"):
		return 0, fmt.Errorf("%.60q is negative", text)
	case err != nil || count/seconds == 0 && strings.Trim(number, "+0.") != "":
		// A rate too small for a float must not turn into 0, which blocks.
		return 0, fmt.Errorf("%.60q is out of range", text)
	}
	return count / seconds, nil
}

// timeLayouts put the year first or name the month: 01/02/2030 has two readings.
var timeLayouts = func() (layouts []string) {
	for _, date := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"} {
		layouts = append(layouts, date)
		for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04"} {
			for _, zone := range []string{"Z07:00", "", " Z07:00", "Z0700", " Z0700", "Z07", " UTC", " GMT"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	return layouts
}()

// ParseTime reads a date or a time, and returns it in UTC. As in YAML itself, a
// time without a zone is in UTC and a date alone is the start of that day.
func ParseTime(text string) (time.Time, error) {
	const longest = 64
	if len(text) <= longest {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
				// Zero passes for a time that was left out, and JSON holds no later year.
				if t = t.UTC(); !t.After(time.Time{}) || t.Year() > 9999 {
					return time.Time{}, fmt.Errorf("the year %d is out of range", t.Year())
				}
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a valid time with the year first; write it as 2030-01-31 or 2030-01-31T18:00:00Z", text)
}
