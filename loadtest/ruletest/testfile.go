package ruletest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
	"github.com/grl/grl/schema/yamlfile"
)

// The limits on one test.
const (
	maxSends    = 1000
	maxZones    = 16
	maxRequests = 10_000_000
	maxSending  = 24 * time.Hour // all its sends together
	maxAt       = 10 * 366 * 24 * time.Hour
)

const (
	defaultZone schema.Zone = "us/a"
	defaultFor              = time.Minute
)

// defaultStart is the simulator's, and begins a day, a month and a year.
var defaultStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Load reads test files, or folders of them, and the rules that they name. Its error
// lists every problem as file:line: cause.
func Load(paths ...string) ([]Test, error) {
	l := loader{rules: map[string][]schema.RuleSet{}}
	for _, path := range paths {
		before := len(l.tests)
		l.reader.Load(path, l.document)
		if len(l.tests) == before && l.reader.Err() == nil && l.badRules == nil {
			return nil, fmt.Errorf("%s: %w", path, yamlfile.ErrNoFiles)
		}
	}
	if err := errors.Join(l.reader.Err(), l.badRules); err != nil {
		return nil, err
	}
	return l.tests, nil
}

type loader struct {
	reader   yamlfile.Reader
	rules    map[string][]schema.RuleSet // by path
	badRules error
	tests    []Test
}

func (l *loader) document(doc yamlfile.Node) {
	f, ok := doc.Fields("rules", "service", "tests")
	if !ok {
		return
	}
	if _, isPath := f.Get("rules").Verbatim(); !isPath && f.Get("service").Present() && f.Get("rules").Present() && !f.Get("tests").Present() {
		doc.Problemf("this is a rule file; a test file has rules: with the path of one, and tests:")
		return
	}
	sets := l.readRules(f.Need("rules"))
	for _, item := range someOf(f.Need("tests")) {
		l.tests = append(l.tests, readTest(item, f.Get("service"), sets))
	}
}

// readRules returns nil if it has reported a problem.
func (l *loader) readRules(n yamlfile.Node) []schema.RuleSet {
	path, ok := n.Text()
	if !ok {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(n.File()), path)
	}
	if sets, read := l.rules[path]; read {
		return sets
	}
	l.rules[path] = nil
	files, err := yamlfile.Files(path)
	switch {
	case err != nil:
		n.Problemf("%v; the path starts from the test file's folder", err)
	case len(files) == 0:
		n.Problemf("%s: %v", path, yamlfile.ErrNoFiles)
	case slices.ContainsFunc(files, func(f yamlfile.File) bool { return filepath.Clean(f.Path) == filepath.Clean(n.File()) }):
		n.Problemf("this file would be read as one of the rules; keep tests in a folder beside them")
	default:
		l.rules[path], err = schema.LoadRules(path)
		l.badRules = errors.Join(l.badRules, err)
	}
	return l.rules[path]
}

// someOf refuses an empty list, which would pass without checking anything.
func someOf(n yamlfile.Node) []yamlfile.Node {
	items, ok := n.List()
	if ok && len(items) == 0 {
		n.Problemf("the list is empty")
	}
	return items
}

func readTest(n, service yamlfile.Node, sets []schema.RuleSet) Test {
	t := Test{position: n.Position(), start: defaultStart}
	f, ok := n.Fields("name", "service", "start", "send")
	if !ok {
		return t
	}
	t.name, _ = f.Need("name").Text()
	rules := findService(n, cmp.Or(f.Get("service"), service), sets)
	if rules != nil {
		t.rules = *rules
	}
	if start, ok := f.Get("start").Time(); ok {
		t.start = start
	} else if i := slices.IndexFunc(t.rules.Rules, func(r schema.Rule) bool { return r.Schedule != nil || !r.Expires.IsZero() }); i >= 0 {
		t.notes = append(t.notes, fmt.Sprintf("the rule %s depends on the date, which is %s unless the test gives start", t.rules.Rules[i].Name, t.start.Format(time.DateOnly)))
	}
	items := someOf(f.Need("send"))
	if len(items) > maxSends {
		f.Get("send").Problemf("a test has at most %d entries", maxSends)
		return t
	}
	var requests, sending float64
	zones, expects := map[schema.Zone]bool{}, false
	for _, item := range items {
		s, given := readSend(item, rules)
		t.sends, zones[s.zone], expects = append(t.sends, s), true, expects || given
		requests, sending = requests+float64(s.requests), sending+s.lasts.Seconds()
	}
	switch {
	case len(items) > 0 && !expects:
		n.Problemf("this test expects nothing; give expect to one of its entries")
	case requests > maxRequests || sending > maxSending.Seconds() || len(zones) > maxZones:
		n.Problemf("a test sends at most %d requests, for %v in all and in %d zones; cost uses a quota up sooner, and at skips time", maxRequests, maxSending, maxZones)
	}
	return t
}

func findService(test, n yamlfile.Node, sets []schema.RuleSet) *schema.RuleSet {
	var names []string
	for _, set := range sets {
		names = append(names, set.Service)
	}
	name, ok := n.Text()
	switch i := slices.Index(names, name); {
	case sets == nil:
	case i >= 0:
		return &sets[i]
	case ok:
		n.Problemf("the rules have no service %.60q; %s", name, yamlfile.Hint(name, names))
	case n.Present():
	case len(sets) == 1:
		return &sets[0]
	default:
		test.Problemf("service is missing, and the rules have several")
	}
	return nil
}

// readSend also reports whether the entry has an expectation, or is too wrong to tell.
func readSend(n yamlfile.Node, rules *schema.RuleSet) (s send, expects bool) {
	f, ok := n.Fields("caller", "procedure", "attributes", "descriptor", "zone", "cost", "requests", "rate", "for", "at", "expect")
	if !ok {
		return s, true
	}
	var names schema.Bucket
	names.Caller, _ = f.Get("caller").Name()
	names.Procedure, _ = f.Get("procedure").Name()
	names = names.Clean()
	s = send{
		zone: defaultZone, cost: uint32(readCount(f.Get("cost"), math.MaxInt32)), requests: readCount(f.Get("requests"), maxRequests),
		at: readLength(f.Get("at"), 0, maxAt), lasts: readLength(f.Get("for"), time.Millisecond, maxSending),
		request: match.Request{Caller: names.Caller, Procedure: names.Procedure, Attributes: readAttributes(f.Get("attributes"), rules)},
	}
	for key, value := range f.Get("descriptor").Pairs() {
		var e schema.Entry
		e.Key, _ = key.Text()
		e.Value, _ = value.Text()
		s.request.Descriptor = append(s.request.Descriptor, e)
	}
	if text, ok := f.Get("zone").Text(); ok {
		var err error
		s.zone, err = schema.ParseZone(text)
		f.Get("zone").Check(err)
	}
	if f.Get("rate").Present() {
		s.lasts = cmp.Or(s.lasts, defaultFor)
	}
	if rate, ok := f.Get("rate").Rate(); ok {
		s.requests = int(min(math.Round(rate*s.lasts.Seconds()), maxRequests+1))
		if f.Get("requests").Present() {
			f.Get("rate").Problemf("give requests or rate, not both")
		} else if s.requests == 0 {
			f.Get("rate").Problemf("that is not one request in %v", s.lasts)
		}
	}
	s.expect = readExpectation(f.Get("expect"), &s)
	return s, f.Get("expect").Present() || f.Misspelt()
}

// readCount returns 1 for a count that is left out.
func readCount(n yamlfile.Node, most int) int {
	text, ok := n.Text()
	if ok && !bareNumber.MatchString(text) {
		n.Problemf("%.60q is not a whole number", text)
	} else if count, ok := n.Rate(); ok { // for its spellings of thousands
		if count == math.Trunc(count) && count >= 1 && count <= float64(most) {
			return int(count)
		}
		n.Problemf("want a whole number from 1 to %d", most)
	}
	return 1
}

func readLength(n yamlfile.Node, least, most time.Duration) time.Duration {
	d, ok := n.Duration()
	if ok && (d < least || d > most) {
		n.Problemf("want a time from %v to %.0fh", least, most.Hours())
		return least
	}
	return d
}

// readAttributes refuses a name that no quota looks at. Misspelt, it would free the
// request of a quota, and a test that expects it to be admitted would pass.
func readAttributes(n yamlfile.Node, rules *schema.RuleSet) map[string]string {
	if rules == nil {
		return nil
	}
	known := []string{"method", "host", "path", "address"}
	for i, r := range rules.Rules {
		if r.Quota != nil {
			for _, a := range match.Needs(&rules.Rules[i]) {
				known = append(known, a.Name())
			}
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	attributes := map[string]string{}
	for key, value := range n.Pairs() {
		text, _ := key.Text()
		name := schema.Attribute(text).Name()
		if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); i >= 0 && !slices.Contains(known, name) {
			name = known[i]
		}
		switch _, twice := attributes[name]; {
		case name == string(schema.AttributeCaller) || name == string(schema.AttributeProcedure):
			key.Problemf("write %s beside attributes, not among them", name)
		case !slices.Contains(known, name):
			key.Problemf("no quota of %s looks at %.60q; %s", rules.Service, text, yamlfile.Hint(name, known))
		case twice:
			key.Problemf("%s is given twice", name)
		default:
			attributes[name], _ = value.Text()
		}
	}
	return attributes
}
