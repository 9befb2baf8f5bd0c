package yamlfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration reads a length of time such as 90s, 1d12h or 4 weeks.
func (n Node) Duration() (time.Duration, bool) { return parsed(n, parseDuration) }

// Months have no one length, so they are left out.
var durationPart = regexp.MustCompile(`(\d{1,9}(?:\.\d+)?) ?(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) ?`)

func parseDuration(text string) (time.Duration, error) {
	const century = 100 * 365 * 86400
	plain := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if plain == "" || plain != "0" && durationPart.ReplaceAllString(plain, "") != "" {
		return 0, fmt.Errorf("%.60q is not a length of time; write it with a unit, as in 30m, 12h or 28d", text)
	}
	seconds := 0.0
	for _, part := range durationPart.FindAllStringSubmatch(plain, -1) {
		count, _ := strconv.ParseFloat(part[1], 64) // the syntax allows only numbers
		unit := part[2][:1]
		if unit == "w" {
			count, unit = 7*count, "d"
		}
		seconds += count * unitSeconds[unit]
	}
	if seconds > century {
		return 0, fmt.Errorf("%.60q is out of range", text)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}
