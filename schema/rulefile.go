package schema

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/yamlfile"
)

// LoadRules reads a YAML rule file, or every one in and below a folder. It
// returns one set for each service, sorted by service, with defaults filled in.
// If anything is wrong it returns no rules, and an error that lists every
// problem as file:line: cause.
func LoadRules(path string) ([]RuleSet, error) {
	files := ruleFiles{services: map[string]*serviceRules{}}
	files.reader.Load(path, files.document)
	return files.result()
}

// ParseRules is LoadRules for the contents of one file. Errors call it name.
func ParseRules(name string, data []byte) ([]RuleSet, error) {
	files := ruleFiles{services: map[string]*serviceRules{}}
	files.reader.Parse(name, data, files.document)
	return files.result()
}

// ruleFiles merges documents, since several may speak of one service.
type ruleFiles struct {
	reader   yamlfile.Reader
	services map[string]*serviceRules
}

type serviceRules struct {
	rules []Rule
	named map[string]string // where each rule's name first stood
	// replacing has the replaces of each rule with any, by its number.
	replacing map[int]yamlfile.Node
}

func (f *ruleFiles) result() ([]RuleSet, error) {
	for _, s := range f.services {
		s.checkReplaced()
	}
	if err := f.reader.Err(); err != nil {
		return nil, err
	}
	sets := make([]RuleSet, 0, len(f.services))
	for _, name := range slices.Sorted(maps.Keys(f.services)) {
		sets = append(sets, RuleSet{Service: name, Rules: f.services[name].rules})
	}
	return sets, nil
}

func (f *ruleFiles) document(doc yamlfile.Node) {
	fields, ok := doc.Fields("service", "rules")
	if !ok {
		return
	}
	name := readText(fields.Need("service"), checkService)
	service := f.services[name]
	if service == nil || name == "" { // documents without a valid name share nothing
		service = &serviceRules{rules: []Rule{}, named: map[string]string{}, replacing: map[int]yamlfile.Node{}}
		f.services[name] = service
	}
	items, _ := fields.Need("rules").List()
	for _, item := range items {
		if len(service.rules) == bounds.MaxRules {
			item.Problemf("a service has at most %d rules, and this is one more", bounds.MaxRules)
			break
		}
		service.add(item)
	}
}

func (s *serviceRules) add(item yamlfile.Node) {
	fields, ok := item.Fields("name", "callers", "procedures", "except", "limit", "quota", "match", "counts",
		"descriptor", "replaces", "metadata",
		"schedule", "scope", "mode", "per", "where", "enforce_in", "expires", "shed", "priority")
	if !ok {
		return
	}
	rule := readRule(fields)
	for _, f := range rule.conflicts() {
		fields.Get(f.field).Check(f.err)
	}
	if first, taken := s.named[rule.Name]; taken {
		fields.Get("name").Problemf("duplicate rule name %q, first used at %s", rule.Name, first)
	} else if rule.Name != "" {
		s.named[rule.Name] = fields.Get("name").Position()
	}
	if rule.Quota != nil && len(rule.Quota.Replaces) > 0 {
		s.replacing[len(s.rules)] = fields.Get("replaces")
	}
	s.rules = append(s.rules, rule)
}

// checkReplaced waits for the last file, since a rule may name one that follows it.
func (s *serviceRules) checkReplaced() {
	for i, at := range s.replacing {
		for _, name := range s.rules[i].Quota.Replaces {
			if !slices.ContainsFunc(s.rules, func(r Rule) bool { return r.Name == name && len(r.Quota.keys()) > 0 }) {
				at.Problemf("the service has no quota with a descriptor that is named %q", name)
			}
		}
	}
}

// readRule leaves a field that has a problem at its default.
func readRule(f yamlfile.Fields) Rule {
	rule := Rule{
		Name:       readText(f.Need("name"), checkRuleName),
		Callers:    readPatterns(f.Get("callers"), checkCaller),
		Procedures: readPatterns(f.Get("procedures"), checkProcedure),
		Schedule:   readSchedule(f.Get("schedule")),
		Scope:      cmp.Or(yamlfile.Word(f.Get("scope"), ScopeGlobal, ScopeRegional, ScopeZonal), ScopeGlobal),
		Mode:       readMode(f.Get("mode")),
		Where:      readPlaces(f.Get("where")),
		EnforceIn:  readPlaces(f.Get("enforce_in")),
		Shed:       cmp.Or(yamlfile.Word(f.Get("shed"), ShedEqual, ShedFair), ShedEqual),
		Priority:   readTiers(f.Get("priority")),
	}
	if f.Get("quota").Present() {
		rule.Quota = readQuota(f)
	} else {
		rule.readAsLimit(f)
	}
	rule.Except = readExceptions(f.Get("except"), rule.Quota.keys())
	if expires, ok := f.Get("expires").Time(); ok && f.Get("expires").Check(checkYear(expires)) {
		rule.Expires = expires
	}
	return rule
}

// readAsLimit reads the fields that make a rule a limit.
func (r *Rule) readAsLimit(f yamlfile.Fields) {
	r.Per, r.Limit = readPerOfLimit(f.Get("per")), r.Schedule.highest()
	if f.Get("limit").Present() || !f.Get("schedule").Present() {
		if limit, ok := readLimit(f.Need("limit")); ok {
			r.Limit = limit
		}
	}
	if f.Get("match").Present() {
		f.Get("match").Check(errOnlyQuotas)
	}
	for _, field := range []string{"descriptor", "replaces", "metadata"} {
		if f.Get(field).Present() {
			f.Get(field).Problemf("only a quota takes this; write quota in place of limit")
		}
	}
	if f.Get("counts").Present() {
		f.Get("counts").Problemf("only a quota takes this; a limit always counts costs")
	}
}

func readLimit(n yamlfile.Node) (float64, bool) {
	limit, ok := n.Limit()
	return limit, ok && n.Check(checkLimit(limit))
}

func readSchedule(n yamlfile.Node) *Schedule {
	f, ok := n.Fields("start", "step", "limits")
	if !ok {
		return nil
	}
	var s Schedule
	if s.Start, ok = f.Need("start").Time(); ok {
		f.Get("start").Check(checkYear(s.Start))
	}
	if step, ok := f.Need("step").Duration(); ok {
		s.StepSeconds = int64(step / time.Second)
		if step%time.Second != 0 {
			f.Get("step").Problemf("%v is not a whole number of seconds", step)
		} else {
			f.Get("step").Check(checkStep(s.StepSeconds))
		}
	}
	if items, ok := f.Need("limits").List(); ok && f.Get("limits").Check(checkSteps(len(items))) {
		for _, item := range items {
			if limit, ok := readLimit(item); ok {
				s.Limits = append(s.Limits, limit)
			}
		}
	}
	return &s
}

func readText(n yamlfile.Node, check func(string) error) string {
	if text, ok := n.Text(); ok && n.Check(check(text)) {
		return text
	}
	return ""
}

func readMode(n yamlfile.Node) Mode {
	const deny, allow Mode = "deny", "allow" // Uber's words for the same two modes
	if mode := yamlfile.Word(n, ModeEnforce, ModeShadow, deny, allow); mode == ModeShadow || mode == allow {
		return ModeShadow
	}
	return ModeEnforce
}

// readNames refuses an empty list: its writer may mean "none", and a rule would
// take it for "all".
func readNames(n yamlfile.Node) []yamlfile.Node {
	items, ok := n.List()
	if ok && len(items) == 0 {
		n.Problemf("the list is empty; leave the key out to mean all")
	}
	if !n.Check(checkCount(len(items), maxListLen, "names")) {
		return nil
	}
	return items
}

func readPatterns(n yamlfile.Node, check func(Pattern) error) Patterns {
	return yamlfile.Names(readNames(n), check)
}

func readPlaces(n yamlfile.Node) (places Places) {
	for _, item := range readNames(n) {
		if name, ok := item.Name(); ok {
			if place, err := ParsePlace(name); item.Check(err) {
				places = append(places, place)
			}
		}
	}
	return places
}

func readTiers(n yamlfile.Node) (tiers []Tier) {
	items, _ := n.List()
	if !n.Check(checkCount(len(items), maxTiers, "tiers")) {
		return nil
	}
	for _, item := range items {
		f, ok := item.Fields("callers", "procedures")
		if ok && !f.Get("callers").Present() && !f.Get("procedures").Present() {
			item.Check(errEmptyTier)
		}
		tiers = append(tiers, Tier{
			Callers:    readPatterns(f.Get("callers"), checkCaller),
			Procedures: readPatterns(f.Get("procedures"), checkProcedure),
		})
	}
	return tiers
}
