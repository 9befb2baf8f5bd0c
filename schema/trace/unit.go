package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// How a header says that its values are rates.
var (
	perUnit = regexp.MustCompile(`(?i)(?:(?:req|requests?|hits|calls|ops|queries|count|[(\[]1?) ?/ ?|(?:^|[^a-z]|requests)per[ _-]?)` +
		`(s|secs?|second|m|mins?|minute|h|hr|hour|day)(?:$|[^a-z])`)
	shortUnit = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:req|[rqt])p([sm])(?:$|[^a-z])`)
	rateQuery = regexp.MustCompile(`(?i)(?:\bi?|as_)rate ?\(|:i?rate\d`)
	unitCell  = regexp.MustCompile(`(?i)^(count|req|requests)/s(ec|econd)?$`)
	// With no arithmetic after it.
	increaseQuery = regexp.MustCompile(`\bincrease\(.*\[([1-9]\d{0,3}[smh])\][^*/]*$`)
)

// unitOf returns the time that a column's name says its values are for, or 0.
func unitOf(name string) time.Duration {
	if m := increaseQuery.FindStringSubmatch(name); m != nil {
		window, _ := time.ParseDuration(m[1])
		return window
	}
	for _, pattern := range []*regexp.Regexp{perUnit, shortUnit} {
		if m := pattern.FindStringSubmatch(name); m != nil {
			return map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[strings.ToLower(m[1][:1])]
		}
	}
	if rateName.MatchString(name) || rateQuery.MatchString(name) {
		return time.Second
	}
	return 0
}

// settleUnit sets f.per from the options and the names of the columns of values.
func (f *File) settleUnit(h *header, names []string) error {
	name := names[0]
	for _, other := range names {
		if unitOf(other) > unitOf(name) {
			name = other
		}
	}
	unit := unitOf(name)
	for _, other := range names {
		if unit > time.Second && unitOf(other) != unit {
			return fmt.Errorf("the columns %.60q and %.60q seem to have different units; name those of one unit with --value-column", name, other)
		}
	}
	if unit == 0 && !h.isPlain() && h.kind == Table && len(h.sample) > 0 &&
		slices.ContainsFunc(h.sample[0], func(text string) bool { return rateQuery.MatchString(text) || unitCell.MatchString(text) }) {
		unit = time.Second // Some monitors put the query or the unit in each row.
	}
	switch {
	case unit > time.Second:
		f.per = unit
		f.Notes = append(f.Notes, fmt.Sprintf("the values of %.60q are taken for the requests in %v, as its name says", name, unit))
	case f.opts.Rates:
		f.per = time.Second
	case unit > 0 && len(f.opts.ValueColumns) == 0:
		return fmt.Errorf("the column %.60q seems to hold rates; %s, and otherwise name it with --value-column", name, rateAdvice)
	case unit > 0:
		f.Warnings = append(f.Warnings, fmt.Sprintf("the column %.60q is read as counts; %s", name, rateAdvice))
	}
	return nil
}
