package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/configurator/limits"
)

const (
	// Nothing is learnt from an event's traffic, so it must leave some of the window.
	maxEventLength = 14 * day
	maxMultiplier  = 100
)

// readEvents adds to the fleet's events.
func (d *draft) readEvents(n yamlfile.Node) {
	for _, item := range readList(n) {
		if f, ok := item.Fields("name", "from", "to", "time_zone", "rate", "multiplier"); ok {
			d.Limits.Events = append(slices.Clip(d.Limits.Events), d.readEvent(item, f))
		}
	}
}

func (d *draft) readEvent(item yamlfile.Node, f yamlfile.Fields) (e limits.Event) {
	if name, ok := f.Get("name").Text(); ok && f.Get("name").Check(checkAsRule(name, schema.Rule{})) {
		e.Name = name
	}
	zone := d.zone
	readZone(f.Get("time_zone"), &zone)
	from, fromOK := readTime(f.Need("from"), zone, 0)
	to, toOK := readTime(f.Need("to"), zone, day)
	e.From, e.To = from, to
	switch {
	case !fromOK || !toOK:
	case !to.After(from):
		f.Get("to").Problemf("the event must end after it starts")
	case to.Sub(from) > maxEventLength+time.Hour: // the clocks may go back in it
		f.Get("to").Problemf("an event lasts at most %s, and this one %s; for longer, raise the floor", days(maxEventLength), days(to.Sub(from)))
	}

	rate, multiplier := f.Get("rate"), f.Get("multiplier")
	if rate.Present() == multiplier.Present() {
		item.Problemf("give an event either a rate or a multiplier")
	}
	readLimit(rate, &e.Rate)
	if ceiling := d.Limits.Ceiling; ceiling > 0 && e.Rate > ceiling {
		rate.Problemf("%g is above the ceiling, %g, which also holds during events", e.Rate, ceiling)
	}
	if text, ok := multiplier.Text(); ok {
		e.Multiplier, _ = strconv.ParseFloat(strings.Trim(text, "xX× "), 64) // 0 if it is no number
		if !(e.Multiplier > 1 && e.Multiplier <= maxMultiplier) {
			multiplier.Problemf("%.60q is not a factor above 1 and up to %d, such as 2.5; events only add capacity", text, maxMultiplier)
		}
	}
	return e
}

func readZone(n yamlfile.Node, into **time.Location) {
	name, ok := n.Text()
	if !ok {
		return
	}
	// Also after a mistake, so that its times are not reported as having no zone.
	*into = time.UTC
	if strings.EqualFold(name, "UTC") {
		return
	}
	// EST is a zone too, but one without summer time, which few writers mean.
	if zone, err := time.LoadLocation(name); err == nil && strings.Contains(name, "/") {
		*into = zone
	} else {
		n.Problemf("%.60q is not a time zone; write UTC or an IANA name with its capitals, such as America/New_York", name)
	}
}

// readTime reads a time in a zone. A date alone is intoDay after that day starts.
func readTime(n yamlfile.Node, zone *time.Location, intoDay time.Duration) (time.Time, bool) {
	text, ok := n.Text()
	if !ok {
		return time.Time{}, false
	}
	clock, form, err := units.ParseTimeForm(text)
	switch {
	case !n.Check(err):
		return clock, false
	case form == units.Instant:
		return clock, true
	case zone == nil:
		n.Problemf("%q is in no time zone; add time_zone, such as UTC or America/New_York", text)
		return clock, false
	case form == units.Date:
		// Some clocks change at midnight, and the day still starts once.
		early, late := readings(clock.Add(intoDay), zone)
		if shows(early, clock.Add(intoDay)) {
			return early.UTC(), true
		}
		return late.UTC(), true
	}
	t, err := localTime(clock, zone)
	return t.UTC(), n.Check(err)
}

// localTime returns the one moment at which a zone's clocks show what clock does in UTC.
func localTime(clock time.Time, zone *time.Location) (time.Time, error) {
	const layout, withOffset = "2006-01-02 15:04", "2006-01-02 15:04 -07:00"
	early, late := readings(clock, zone)
	switch isEarly, isLate := shows(early, clock), shows(late, clock); {
	case isEarly && isLate && !early.Equal(late):
		return clock, fmt.Errorf("%s comes twice in %s, as the clocks go back; write %s for the first or %s for the second",
			clock.Format(layout), zone, early.Format(withOffset), late.Format(withOffset))
	case isEarly:
		return early, nil
	case isLate:
		return late, nil
	}
	return clock, fmt.Errorf("%s is skipped in %s, as the clocks go forward; write %s or %s",
		clock.Format(layout), zone, early.Format(layout), late.Format(layout))
}

// readings takes a clock time by the zone's offsets of the day before and the day after.
func readings(clock time.Time, zone *time.Location) (early, late time.Time) {
	_, before := clock.Add(-day).In(zone).Zone()
	_, after := clock.Add(day).In(zone).Zone()
	by := func(offset int) time.Time { return clock.Add(-time.Duration(offset) * time.Second).In(zone) }
	return by(max(before, after)), by(min(before, after))
}

func shows(t, clock time.Time) bool { return t.Format(time.DateTime) == clock.Format(time.DateTime) }
