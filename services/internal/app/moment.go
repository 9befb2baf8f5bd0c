package app

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/grl/grl/schema/yamlfile"
)

// A Moment is a flag that names a time: RFC 3339, a date or a time in UTC, Unix
// seconds, now, or a time ago such as 90m or 7d. It is zero if it was not given.
type Moment struct{ time.Time }

// now is read once, so that 2h and 1h are exactly an hour apart.
var now = sync.OnceValue(time.Now)

// UnmarshalText reads the flag.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	m.Time, err = parseMoment(strings.TrimSpace(string(text)), now())
	return err
}

var (
	unixSeconds = regexp.MustCompile(`^\d{9,10}$`)
	timeAgo     = regexp.MustCompile(`^(?:now ?- ?|-)?(?:(\d{1,4})d)?(\d[\d.hms]*[hms])?(?: ago)?$`)
)

func parseMoment(text string, now time.Time) (time.Time, error) {
	lower := strings.ToLower(text)
	if lower == "now" {
		return now.UTC(), nil
	}
	if unixSeconds.MatchString(text) {
		seconds, err := strconv.ParseInt(text, 10, 64)
		return time.Unix(seconds, 0).UTC(), err
	}
	if m := timeAgo.FindStringSubmatch(lower); m != nil && m[1]+m[2] != "" {
		days, _ := strconv.Atoi(m[1]) // none is 0
		if rest, err := time.ParseDuration("0s" + m[2]); err == nil {
			return now.UTC().AddDate(0, 0, -days).Add(-rest), nil
		}
	}
	t, err := yamlfile.ParseTime(text)
	if err != nil {
		return t, fmt.Errorf("%w, or as a time ago such as 2h or 7d", err)
	}
	return t, nil
}
