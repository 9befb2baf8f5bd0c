package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grl/grl/schema/units"
)

var (
	clockName = regexp.MustCompile(`(?i)time|hour|clock`)

	// How a header says where its clock is.
	zoneOffset = regexp.MustCompile(`(?i)(?:utc|gmt|[ (\[]) ?([-+−])(\d\d?):?([0-5]\d)?\b`)
	zonePlace  = regexp.MustCompile(`(?i)\b(Africa|America|Antarctica|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US)(/[\w+-]+)+`)
	// These do not say which offset: many stand for several, and people write PST in summer too.
	zoneWord = regexp.MustCompile(`(?i)(?:^|[^a-z])([pmce][sd]?t|ak[sd]t|[cwe]es?t|[abhijk]st|sast|sgt|hkt|brt|a[ecw][sd]t|nz[sd]t|msk|` +
		`local|pacific|mountain|central|eastern)(?:$|[^a-z])`)
)

func isClock(text string) bool {
	return strings.Contains(text, ":") && !isTime(text) && isTime("2030-01-31 "+text)
}

// joinClock finds the other half of a time that is split into a date and a time of day.
// The clock is -1 if it is not split.
func (h *header) joinClock(found int) (date, clock int, err error) {
	if len(h.sample) == 0 {
		return found, -1, nil
	}
	first := h.sample[0]
	dates := h.where(func(i int) bool {
		return isTime(cell(first, i)) && !isNumber(cell(first, i)) && !strings.Contains(cell(first, i), ":")
	})
	clocks := h.where(func(i int) bool { return isClock(cell(first, i)) && clockName.MatchString(h.names[i]) })
	switch {
	case isClock(cell(first, found)) && len(dates) == 1:
		return dates[0], found, nil
	case isClock(cell(first, found)):
		return 0, 0, fmt.Errorf("the column %.60q has times of day, so exactly one of %.60q must have their dates", h.names[found], h.names)
	case !slices.Contains(dates, found) || len(clocks) == 0 || sameName(h.names[found], "time"):
		return found, -1, nil
	}
	clock, err = h.only(clocks, "the time of day", "--time-column")
	return found, clock, err
}

// placeTime moves a time that has no zone of its own into that of the header, or of the row's column for it.
func (t *table) placeTime(when *units.Readings, cells []string) error {
	if when.HasZone() {
		return nil
	}
	if text := cell(cells, t.timeZone); t.location == nil || text != t.locationText {
		location, err := timeZone(t.names[t.time] + " " + cell(t.names, t.clock) + " " + text)
		if err != nil {
			return err
		}
		t.location, t.locationText = location, text
	}
	when.DayFirst, when.MonthFirst = inZone(when.DayFirst, t.location), inZone(when.MonthFirst, t.location)
	return nil
}

// timeZone is that which a text names, or UTC.
func timeZone(name string) (*time.Location, error) {
	if place := zonePlace.FindString(name); place != "" {
		return time.LoadLocation(place)
	}
	if m := zoneOffset.FindStringSubmatch(name); m != nil {
		hours, _ := strconv.Atoi(m[2])
		minutes, _ := strconv.Atoi(m[3])
		offset := 3600*hours + 60*minutes
		if m[1] != "+" {
			offset = -offset
		}
		return time.FixedZone("", offset), nil
	}
	if m := zoneWord.FindStringSubmatch(name); m != nil {
		return nil, fmt.Errorf(`the file says that times are %q, which is no one offset; write the zone as in "Time (UTC-08:00)" or "Time (America/Los_Angeles)"`, m[1])
	}
	return time.UTC, nil
}

// inZone reads a time that was taken for UTC as the same clock in a zone.
func inZone(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone).UTC()
}
