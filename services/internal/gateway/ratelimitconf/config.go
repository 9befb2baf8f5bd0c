package ratelimitconf

import (
	"math"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/units"
	"github.com/grl/grl/schema/yamlfile"
)

// maxEntries bounds the comparison of every entry with every rule.
const maxEntries = 10_000

// An entry is one item of a descriptors list, or a domain at the root of them.
type entry struct {
	domain string
	path   []step // from the domain down to this entry
	at     string // file:line
	limit  *limit // nil if it has none

	shadow, quota, metrics bool

	children  []*entry
	byName    map[step]*entry
	wildcards []*entry
}

// A step matches one entry of a descriptor. Without a value it matches any, and
// with a final * any that starts so.
type step struct {
	key, value string
	shared     bool // all values have one budget
}

func (s step) open() bool   { return s.value == "" || strings.HasSuffix(s.value, "*") }
func (s step) stem() string { return strings.TrimSuffix(s.value, "*") }

func (e *entry) last() step { return e.path[len(e.path)-1] }

// String names e much as envoyproxy/ratelimit's statistics do.
func (e *entry) String() string {
	var parts []string
	for _, s := range e.path {
		parts = append(parts, strings.TrimSuffix(s.key+"_"+s.value, "_"))
	}
	return strings.Join(parts, ".")
}

type limit struct {
	name      string
	count     float64
	unit      string
	unlimited bool
	replaces  []string
}

type config struct {
	reader  yamlfile.Reader
	domains map[string]*entry
	entries []*entry // in the order of the files
}

func load(path string) (*config, error) {
	c := &config{domains: map[string]*entry{}}
	c.reader.Load(path, c.document)
	return c, c.reader.Err()
}

// document merges files of one domain, as MERGE_DOMAIN_CONFIG does.
func (c *config) document(doc yamlfile.Node) {
	f, ok := doc.Fields("domain", "descriptors")
	if !ok {
		return
	}
	domain, ok := f.Need("domain").Text()
	if !ok || !f.Get("domain").Check((&schema.RuleSet{Service: domain}).Validate()) {
		return
	}
	if c.domains[domain] == nil {
		c.domains[domain] = &entry{domain: domain, byName: map[step]*entry{}}
	}
	c.readEntries(c.domains[domain], f.Get("descriptors"))
}

func (c *config) readEntries(parent *entry, list yamlfile.Node) {
	items, _ := list.UnlessBlank().List()
	for _, item := range items {
		if len(c.entries) == maxEntries {
			item.Problemf("at most %d descriptors can be imported at once", maxEntries)
			return
		}
		if f, ok := item.Fields("key", "value", "rate_limit", "descriptors",
			"shadow_mode", "quota_mode", "share_threshold", "detailed_metric", "value_to_metric"); ok {
			c.readEntry(parent, item, f)
		}
	}
}

func (c *config) readEntry(parent *entry, item yamlfile.Node, f yamlfile.Fields) {
	key, named := f.Need("key").Text()
	value, _ := f.Get("value").UnlessBlank().Text()
	s := step{key, value, readBool(f.Get("share_threshold"))}
	e := &entry{
		domain:  parent.domain,
		path:    append(slices.Clip(parent.path), s),
		at:      item.Position(),
		limit:   readLimit(f.Get("rate_limit").UnlessBlank()),
		shadow:  readBool(f.Get("shadow_mode")),
		quota:   readBool(f.Get("quota_mode")),
		metrics: readBool(f.Get("detailed_metric")) || readBool(f.Get("value_to_metric")),
		byName:  map[step]*entry{},
	}
	if strings.HasSuffix(value, "*") {
		parent.wildcards = append(parent.wildcards, e)
	} else if s.shared {
		f.Get("share_threshold").Problemf("it needs a value that ends in *")
	}
	name := step{key: key, value: value}
	if first := parent.byName[name]; first != nil && named {
		item.Problemf("duplicate descriptor %.200q, first at %s", e, first.at)
	}
	parent.byName[name] = e
	parent.children, c.entries = append(parent.children, e), append(c.entries, e)
	c.readEntries(e, f.Get("descriptors"))
}

func readLimit(n yamlfile.Node) *limit {
	f, ok := n.Fields("unit", "requests_per_unit", "unlimited", "name", "replaces")
	if !ok {
		return nil
	}
	l := &limit{unlimited: readBool(f.Get("unlimited"))}
	l.name, _ = f.Get("name").UnlessBlank().Text()
	replaced, _ := f.Get("replaces").UnlessBlank().List()
	for _, item := range replaced {
		if other, ok := item.Fields("name"); ok {
			name, _ := other.Need("name").Text()
			l.replaces = append(l.replaces, name)
		}
	}
	if l.unlimited {
		if unit := f.Get("unit").UnlessBlank(); unit.Present() {
			unit.Problemf("an unlimited descriptor has no unit")
		}
		return l
	}
	l.unit, _ = f.Need("unit").Choice("second", "minute", "hour", "day", "week", "month", "year")
	// Left out, it would be 0 and block: too grave to guess.
	count := f.Need("requests_per_unit")
	if text, ok := count.Text(); ok {
		var err error
		l.count, err = units.ParseRate(text + "/s")
		// To that tool's YAML reader, 010 is eight.
		if err != nil || l.count != math.Trunc(l.count) || l.count > math.MaxUint32 || (text[0] == '0' && l.count != 0) {
			count.Problemf("%.60q is not a plain whole number from 0 to %d", text, uint32(math.MaxUint32))
		}
	}
	return l
}

func readBool(n yamlfile.Node) bool {
	word, _ := n.UnlessBlank().Choice("true", "false", "yes", "no", "on", "off")
	return word == "true" || word == "yes" || word == "on"
}

// find returns the entry that envoyproxy/ratelimit would choose for these values,
// or nil. At each level it takes the exact value, else the first wildcard, else
// the bare key, and it never turns back.
func (e *entry) find(path []step) *entry {
	if e == nil || len(path) == 0 {
		return e
	}
	key, value := path[0].key, path[0].sample()
	next := e.byName[step{key: key, value: value}]
	for _, w := range e.wildcards {
		if next == nil && w.last().key == key && strings.HasPrefix(value, w.last().stem()) {
			next = w
		}
	}
	if next == nil {
		next = e.byName[step{key: key}]
	}
	return next.find(path[1:])
}

// anything stands for the open part of a value. No rule can hold it.
const anything = "\x00"

// sample returns a value that s matches, and that nothing narrower does.
func (s step) sample() string {
	if s.open() {
		return s.stem() + anything
	}
	return s.value
}
