package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/enforcement/core"
)

const (
	maxRows   = 10_000
	maxListed = 100
	// A note names this many services or rules.
	maxNamed = 5
)

// A summary is a report in the making.
type summary struct {
	report                        Report
	services, callers, procedures table
}

func newSummary() *summary { return &summary{services: table{}, callers: table{}, procedures: table{}} }

func (m *summary) add(bucket *core.Name, t Totals) {
	if t.Offered > 0 && !bucket.IsExtra() {
		m.report.add(t)
		m.services.add(rowKey{service: bucket.Service}, t)
		m.callers.add(rowKey{bucket.Service, bucket.Caller}, t)
		m.procedures.add(rowKey{bucket.Service, bucket.Procedure}, t)
	}
}

// cover notes that a second has data.
func (m *summary) cover(second time.Time) {
	r := &m.report
	if r.Seconds == 0 {
		r.From = second
	} else if second.After(r.To) {
		r.MissingSeconds += second.Unix() - r.To.Unix()
		if len(r.Gaps) < maxListed {
			r.Gaps = append(r.Gaps, Gap{r.To, second})
		}
	}
	r.Seconds++
	r.To = second.Add(time.Second)
}

func (m *summary) skip(record SkippedRecord) {
	m.report.Skipped++
	if m.report.Skipped <= maxListed {
		m.report.SkippedRecords = append(m.report.SkippedRecords, record)
	}
}

func (m *summary) bound() {
	m.services.bound()
	m.callers.bound()
	m.procedures.bound()
}

func (m *summary) close(rules map[string][]*ruleResult) *Report {
	m.bound()
	r := m.report
	r.Services, r.Callers, r.Procedures, r.Rules = m.services.rows(), m.callers.rows(), m.procedures.rows(), []RuleRow{}
	var unruled, unmatched, expired []string
	var replayed []*ruleResult
	for _, s := range r.Services {
		if rules[s.Service] == nil && s.Service != others.service {
			unruled = append(unruled, s.Service)
		}
	}
	for _, service := range slices.Sorted(maps.Keys(rules)) {
		for _, t := range rules[service] {
			switch {
			case t.row.Offered == 0 && m.services[rowKey{service: service}] == nil:
				continue
			case t.untried():
				replayed = append(replayed, t)
				continue
			case t.rule.Expired(r.From):
				expired = append(expired, t.rule.Name)
			case t.row.Offered == 0:
				unmatched = append(unmatched, t.rule.Name)
			}
			r.Rules, replayed = append(r.Rules, t.row), append(replayed, t)
		}
	}
	r.note("no rule for service %s: all of its traffic is admitted", unruled)
	r.note("none of the traffic matches rule %s", unmatched)
	r.note("rule %s had expired before this traffic", expired)
	r.noteQuotas(replayed)
	if r.Offered == 0 {
		r.Notes = append(r.Notes, "the range has data, but no requests")
	}
	for _, t := range []table{m.services, m.callers, m.procedures} {
		if t[others] != nil {
			r.Notes = append(r.Notes, "there were too many names: light ones are summed under service *, so a name that was light at first may be short")
			break
		}
	}
	return &r
}

func (r *Report) note(format string, names []string) {
	for _, name := range names[:min(len(names), maxNamed)] {
		r.Notes = append(r.Notes, fmt.Sprintf(format, fmt.Sprintf("%q", name)))
	}
	if more := len(names) - maxNamed; more > 0 {
		r.Notes[len(r.Notes)-1] += fmt.Sprintf(" (and so for %d more)", more)
	}
}

type table map[rowKey]*Totals

type rowKey struct{ service, name string }

// others cannot be a real row, since no clean service ends in *.
var others = rowKey{"*", "*"}

func (t table) add(key rowKey, d Totals) {
	sum := t[key]
	if sum == nil {
		sum = new(Totals)
		t[key] = sum
	}
	sum.add(d)
}

// bound folds the lighter rows, so that junk names cannot keep out a heavy one
// that comes after them.
func (t table) bound() {
	if len(t) <= maxRows {
		return
	}
	for _, row := range t.rows()[maxRows/2:] {
		if key := (rowKey{row.Service, row.Name}); key != others {
			delete(t, key)
			t.add(others, row.Totals)
		}
	}
}

func (t table) rows() []Row {
	rows := make([]Row, 0, len(t))
	for key, sum := range t {
		rows = append(rows, Row{key.service, key.name, *sum})
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.Dropped, a.Dropped), cmp.Compare(b.Offered, a.Offered),
			strings.Compare(a.Service, b.Service), strings.Compare(a.Name, b.Name))
	})
	return rows
}
