package trace

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/grl/grl/schema"
)

// What other programs call their columns.
var (
	timeName  = regexp.MustCompile(`(?i)^[_@]?(ts|(date|time|start)[ _]?(time|stamp)?)( ?\(utc\))?$`)
	countName = regexp.MustCompile(`(?i)^(_?value|n|count|hits|sum|total|calls|offered|(total[ _]?)?req(uest)?s?([ _]?(count|total))?)$`)
	rateName  = regexp.MustCompile(`(?i)^((request[ _]?)?rate|[rq]ps)$|(/s|per[ _]?sec(ond)?)$`)
	// A column with such a word in its name is unlikely to be a caller's requests.
	measureName = regexp.MustCompile(`(?i)(^|[^a-z])(min(imum)?|max(imum)?|avg|average|mean|median|peak|p\d\d+|latency|duration|ms|seconds|bytes|size|` +
		`ok|errors?|failed|failures|dropped|admitted|status|code|\dxx|id|index|cpu|memory)($|[^a-z])`)

	nameColumns = [3][]string{{"service"}, {"caller", "client", "series"}, {"procedure", "path", "route", "endpoint"}}
)

// columns are the places of what matters in a table, or -1.
type columns struct {
	time     int
	clock    int // the time of day, if time has only the date
	timeZone int
	zone     int
	// With several values, each is the caller that it is named for.
	values []int
	parts  [3]int // as in partsOf
}

// findColumns goes by the options, then by names, and then by what the columns hold.
// It refuses to guess between two.
func (f *File) findColumns(h *header) (c columns, err error) {
	if c.time, err = h.timeColumn(f.opts.TimeColumn); err != nil {
		return c, err
	}
	if c.time, c.clock, err = h.joinClock(c.time); err != nil {
		return c, err
	}
	c.zone, c.timeZone = f.zoneColumn(h), -1
	if found := h.called("timezone", "time zone", "tz"); len(found) > 0 && !h.isPlain() {
		c.timeZone = found[0]
	}
	taken := func(i int) bool {
		return i == c.time || i == c.clock || i == c.timeZone || i == c.zone || slices.Contains(c.parts[:], i) || slices.Contains(c.values, i)
	}
	c.parts = [3]int{-1, -1, -1}
	spokenFor := h.called(append([]string{f.opts.Columns.Service, f.opts.Columns.Caller, f.opts.Columns.Procedure}, f.opts.ValueColumns...)...)
	for i, given := range partsOf(&f.opts.Columns) {
		flag := "--" + f.names[i].part + "-column"
		found := slices.DeleteFunc(h.called(nameColumns[i]...), func(i int) bool { return slices.Contains(spokenFor, i) })
		if own := h.called(f.names[i].part); len(own) == 1 && slices.Contains(found, own[0]) {
			found = own
		}
		if *given != "" {
			c.parts[i], err = h.given(*given, flag)
		} else if len(found) > 0 {
			c.parts[i], err = h.only(found, "the "+f.names[i].part, flag)
		}
		if err != nil {
			return c, err
		}
	}
	if c.values, err = f.valueColumns(h, taken); err != nil {
		return c, err
	}
	if err := f.settleUnit(h, h.namesOf(c.values)); err != nil {
		return c, err
	}
	if len(c.values) > 1 {
		seen := map[schema.Bucket]bool{}
		for _, name := range h.namesOf(c.values) {
			caller := cleaned(schema.Bucket{Caller: name})
			if seen[caller] {
				return c, fmt.Errorf("two columns are called %.60q, and each column is a caller; rename one, or add them up", name)
			}
			seen[caller] = true
		}
		if caller := c.parts[1]; caller >= 0 {
			return c, fmt.Errorf("%q names the callers, so only one of %.60q can hold the requests; name it with --value-column", h.names[caller], h.namesOf(c.values))
		}
		f.Notes = append(f.Notes, fmt.Sprintf("each of the columns %.60q is taken for a caller; --value-column chooses among them", h.namesOf(c.values)))
	}
	if unused := h.where(func(i int) bool { return !taken(i) }); len(unused) > 0 && h.kind == Table {
		f.unusedColumns = fmt.Sprintf("; if one of %.60q tells series apart, name it with --caller-column or --procedure-column", h.namesOf(unused))
		f.Notes = append(f.Notes, fmt.Sprintf("the columns %.60q are not read", h.namesOf(unused)))
	}
	return c, nil
}

// zoneColumn leaves alone a column of that name which holds something else, such as time zones.
func (f *File) zoneColumn(h *header) int {
	found := h.called("zone")
	if len(found) == 0 || h.kind == Export {
		return -1
	}
	for _, row := range h.sample {
		text := cell(row, found[0])
		if isAbsent(text) || sameName(text, "zone") {
			continue
		}
		_, notZone := schema.ParseZone(text)
		if _, notTimeZone := time.LoadLocation(text); notZone != nil || notTimeZone == nil {
			f.Warnings = append(f.Warnings, fmt.Sprintf("the column %.60q is not read, because %.60q is not a region and zone such as us/a", h.names[found[0]], text))
			return -1
		}
	}
	return found[0]
}

func (h *header) timeColumn(given string) (int, error) {
	if given != "" {
		return h.given(given, "--time-column")
	}
	found := h.called("time")
	if len(found) == 0 {
		found = h.where(func(i int) bool { return isTime(cell(h.sample[0], i)) })
		if named := slices.DeleteFunc(slices.Clone(found), func(i int) bool { return !timeName.MatchString(h.names[i]) }); len(named) > 0 {
			found = named
		} else if len(found) == 0 {
			found = h.where(func(i int) bool { return timeName.MatchString(h.names[i]) })
		}
	}
	return h.only(found, "the time", "--time-column")
}

func (f *File) valueColumns(h *header, taken func(column int) bool) (found []int, err error) {
	const what, flag = "the requests", "--value-column"
	for _, name := range f.opts.ValueColumns {
		column, err := h.given(name, flag)
		if err != nil {
			return nil, err
		}
		found = append(found, column)
	}
	if len(found) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(found))), nil
	}
	if found = h.called("requests"); h.kind == Export {
		found = h.called("offered")
	}
	if len(found) > 0 {
		_, err = h.only(found, what, flag)
		return found, err
	}

	// A column that is empty so far may be a series that starts later.
	found = h.where(func(i int) bool {
		numbers, texts := h.tally(i)
		return !taken(i) && h.names[i] != "" && (numbers > texts || texts == 0)
	})
	named := func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(h.namesOf(found), pattern.MatchString) }
	known := named(countName) || named(rateName)
	if known {
		found = slices.DeleteFunc(found, func(i int) bool { numbers, _ := h.tally(i); return numbers == 0 })
	} else {
		// Any column may be a series, so one with unreadable cells must be refused, not passed over.
		found = h.where(func(i int) bool {
			return slices.Contains(found, i) || !taken(i) && h.names[i] != "" && slices.ContainsFunc(h.sample, func(row []string) bool { return isFigure(cell(row, i)) })
		})
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("none of the columns %.60q has numbers of requests; name the one with %s", h.names, flag)
	case len(found) > 1 && (known || named(measureName)):
		_, err = h.only(found, what, flag)
		return nil, fmt.Errorf("%w, or repeat that for each one that is a caller", err)
	case len(found) == 1 && !known && named(measureName):
		return nil, fmt.Errorf("the column %.60q may not hold requests; if it does, name it with %s", h.names[found[0]], flag)
	}
	return found, nil
}

func (h *header) given(name, flag string) (int, error) {
	found := h.called(name)
	if len(found) == 0 {
		return 0, fmt.Errorf("%s %.60q: the columns are %.60q", flag, name, h.names)
	}
	return h.only(found, "what is meant", flag)
}

func (h *header) only(found []int, what, flag string) (int, error) {
	switch first := h.names[found[0]]; {
	case len(found) == 1:
		return found[0], nil
	case len(h.called(first)) > 1:
		return 0, fmt.Errorf("two columns are called %.60q; rename the one to leave out", first)
	}
	return 0, fmt.Errorf("any of the columns %.60q may hold %s; name the one with %s", h.namesOf(found), what, flag)
}

func (c *columns) bucket(cells []string) schema.Bucket {
	return schema.Bucket{Service: cell(cells, c.parts[0]), Caller: cell(cells, c.parts[1]), Procedure: cell(cells, c.parts[2])}
}
