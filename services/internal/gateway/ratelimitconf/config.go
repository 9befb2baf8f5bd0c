package ratelimitconf

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
)

// maxEntries bounds the comparison of every entry with its siblings.
const maxEntries = 10_000

// An entry is one item of a descriptors list, or a domain at the root of them.
type entry struct {
	step
	domain string
	parent *entry // nil for a domain
	at     string // file:line
	limit  *limit // nil if it has none

	shadow, quotaMode, metrics bool
	metadata                   json.RawMessage
	misplaced                  []string // keys that mean nothing where they stand

	children []*entry
	byName   map[step]*entry
}

// A step matches one entry of a descriptor. Without a value it matches any.
type step struct {
	key, value string
	shared     bool // all values have one budget
}

func (s step) wildcard() bool { return strings.Contains(s.value, "*") }
func (s step) exact() bool    { return s.value != "" && !s.wildcard() }

// path returns the entries from the domain down to e.
func (e *entry) path() []*entry {
	if e.parent == nil {
		return nil
	}
	return append(e.parent.path(), e)
}

// String names e much as envoyproxy/ratelimit's statistics do, but shows no secret.
func (e *entry) String() string {
	var parts []string
	for _, s := range e.path() {
		switch {
		case s.value == "":
			parts = append(parts, s.key)
		case s.exact() && schema.IsCredential(s.key):
			parts = append(parts, s.key+"_"+schema.Digest(s.value)[:len("sha256:")+8])
		default:
			value, _, _ := strings.Cut(s.value, "?")
			parts = append(parts, s.key+"_"+value)
		}
	}
	return strings.Join(parts, ".")
}

type limit struct {
	name     string
	count    int64
	window   schema.Window
	replaces []string
	noCount  bool
}

// windows count from the start of 1970 there, even those of a week and more.
var windows = map[string]schema.Window{
	"second": schema.Second, "minute": schema.Minute, "hour": schema.Hour, "day": schema.Day,
	"week": 7 * schema.Day, "month": 30 * schema.Day, "year": 365 * schema.Day,
}

type config struct {
	domains map[string]*entry
	entries []*entry  // in the order of the files
	notes   []Finding // about whole files
	strays  []string  // where a list of descriptors starts that is in no config
}

var (
	entryKeys = []string{"key", "value", "rate_limit", "descriptors", "shadow_mode", "quota_mode", "share_threshold", "detailed_metric", "value_to_metric", "metadata"}
	limitKeys = []string{"unit", "requests_per_unit", "unlimited", "name", "replaces"}
	// That service takes each of its keys at every level, and ignores one out of place.
	allKeys = slices.Concat(entryKeys, limitKeys, []string{"domain"})
)

// fields also notes the keys that are not among own.
func (e *entry) fields(n yamlfile.Node, own []string) (yamlfile.Fields, bool) {
	f, ok := n.Keeping(func(string) bool { return true }).Fields(allKeys...)
	for _, key := range allKeys {
		if f.Get(key).Present() && !slices.Contains(own, key) {
			e.misplaced = append(e.misplaced, key)
		}
	}
	return f, ok
}

// readDomain merges the configs of one domain, as MERGE_DOMAIN_CONFIG does. Any other
// keys beside its two are a chart's.
func (c *config) readDomain(n yamlfile.Node) {
	f, ok := n.Keeping(func(key string) bool {
		return strings.EqualFold(key, "domain") || strings.EqualFold(key, "descriptors")
	}).Fields("domain", "descriptors")
	if !ok {
		return
	}
	domain, ok := needText(f.Need("domain"))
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
		c.readEntry(parent, item)
	}
}

func (c *config) readEntry(parent *entry, item yamlfile.Node) {
	e := &entry{domain: parent.domain, parent: parent, at: item.Position(), byName: map[step]*entry{}}
	f, ok := e.fields(item, entryKeys)
	if !ok {
		return
	}
	key, named := needText(f.Need("key"))
	value, _ := needText(f.Get("value").UnlessBlank())
	e.step = step{key, value, readBool(f.Get("share_threshold"))}
	e.shadow, e.quotaMode = readBool(f.Get("shadow_mode")), readBool(f.Get("quota_mode"))
	e.metrics = readBool(f.Get("detailed_metric")) || readBool(f.Get("value_to_metric"))
	e.metadata, _ = f.Get("metadata").UnlessBlank().JSON()
	e.readLimit(f.Get("rate_limit").UnlessBlank())
	if e.shared && !e.wildcard() {
		f.Get("share_threshold").Problemf("it needs a value with a *")
	}
	name := step{key: key, value: value}
	if first := parent.byName[name]; first != nil && named {
		item.Problemf("duplicate descriptor %.200q, first at %s", e, first.at)
	}
	parent.byName[name] = e
	parent.children, c.entries = append(parent.children, e), append(c.entries, e)
	c.readEntries(e, f.Get("descriptors"))
}

func (e *entry) readLimit(n yamlfile.Node) {
	f, ok := e.fields(n, limitKeys)
	if !ok {
		return
	}
	l := new(limit)
	e.limit = l
	l.name, _ = f.Get("name").Verbatim()
	replaced, _ := f.Get("replaces").UnlessBlank().List()
	for _, item := range replaced {
		if other, ok := e.fields(item, []string{"name"}); ok {
			name, ok := needText(other.Need("name"))
			if ok && name == l.name {
				item.Problemf("a limit cannot replace itself")
			}
			l.replaces = append(l.replaces, name)
		}
	}
	if readBool(f.Get("unlimited")) {
		l.count, l.window = schema.Unlimited, schema.Second
		if unit, _ := f.Get("unit").Verbatim(); windows[strings.ToLower(unit)] != 0 {
			f.Get("unit").Problemf("an unlimited descriptor has no unit")
		}
		return
	}
	unit, _ := f.Need("unit").Choice("second", "minute", "hour", "day", "week", "month", "year")
	count := f.Get("requests_per_unit").UnlessBlank()
	l.window, l.count, l.noCount = windows[unit], readCount(count), !count.Present()
}

// readCount takes 010 for eight, as that service's YAML reader does.
func readCount(n yamlfile.Node) int64 {
	text, ok := needText(n)
	if !ok {
		return 0
	}
	count, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 0, 64)
	if large, floatErr := strconv.ParseFloat(text, 64); strings.Contains(text, "e+") && floatErr == nil && large == math.Trunc(large) {
		count, err = int64(min(large, 2*math.MaxUint32)), nil // as Helm writes a million
	}
	if err != nil || count < 0 || count > math.MaxUint32 {
		n.Problemf("%.60q is not a plain whole number from 0 to %d", text, uint32(math.MaxUint32))
	}
	return count
}

// needText keeps the spaces around a value, since that service does.
func needText(n yamlfile.Node) (string, bool) {
	if text, ok := n.Verbatim(); ok && text != "" {
		return text, !placeholder.MatchString(text) || n.Check(errTemplate)
	}
	return n.Text()
}

func readBool(n yamlfile.Node) bool {
	word, _ := n.UnlessBlank().Choice("true", "false", "yes", "no", "on", "off", "y", "n")
	return word == "true" || word == "yes" || word == "on" || word == "y"
}
