// Package ratelimitconf converts the YAML of envoyproxy/ratelimit into quotas that
// count the same descriptors, and says where the two would behave differently.
package ratelimitconf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// A Result is valid rules, and all that they do not carry over.
type Result struct {
	Services []schema.RuleSet `json:"services"`
	Findings []Finding        `json:"findings"`
}

// A Finding is one thing to know about one descriptor, or about a file.
type Finding struct {
	Kind Kind `json:"kind"`
	// At is file:line.
	At         string `json:"at"`
	Domain     string `json:"domain"`
	Descriptor string `json:"descriptor"`
	// Name is the rate limit's own, if it has one.
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason"`
}

func (f Finding) String() string {
	if f.Domain == "" {
		return fmt.Sprintf("%s: %s: %s", f.At, f.Kind, f.Reason)
	}
	name := f.Domain + "." + f.Descriptor
	if f.Name != "" {
		name += " (" + f.Name + ")"
	}
	return fmt.Sprintf("%s: %s: %s: %s", f.At, f.Kind, name, f.Reason)
}

// A Kind says how much a finding matters.
type Kind string

// The kinds.
const (
	// LeftOut is a limit that has no rule.
	LeftOut Kind = "left out"
	// Note is anything else that is worth knowing.
	Note Kind = "note"
)

// Differences counts the limits that were left out.
func (r Result) Differences() (n int) {
	for _, f := range r.Findings {
		if f.Kind != Note {
			n++
		}
	}
	return n
}

// Options say how to convert. Commands embed them as flags.
type Options struct {
	Limits bool `help:"Make each total for a second a limit, which needs no call to NATS, in place of an exact quota."`
	Shadow bool `help:"Put every rule in shadow, as SHADOW_MODE does."`
	descriptor.Mapping
}

// Import converts a file, or a folder of them. Its error lists every problem
// that keeps them from being read.
func Import(path string, options Options) (Result, error) {
	mapper, err := descriptor.New(options.Mapping)
	if err != nil {
		return Result{}, err
	}
	cfg, err := load(path)
	if err != nil {
		return Result{}, err
	}
	im := &importer{
		config: cfg, Options: options, mapper: mapper, rules: map[string][]*converted{},
		taken: map[[2]string]bool{}, findings: map[*entry][]Finding{}, sampleNames: map[*entry]schema.Bucket{},
	}
	for _, e := range cfg.entries {
		im.convert(e)
	}
	for service, rules := range im.rules {
		resolveReplaces(rules)
		if options.Limits {
			im.makeLimits(rules)
		}
		im.rules[service] = im.fit(fold(rules))
	}
	return im.result()
}

type importer struct {
	*config
	Options
	mapper *descriptor.Mapper

	rules       map[string][]*converted // by service
	taken       map[[2]string]bool      // services and the names of their rules
	findings    map[*entry][]Finding
	sampleNames map[*entry]schema.Bucket
}

type converted struct {
	schema.Rule
	service  string
	from     *entry
	replaced bool // by some other rule
}

// fit leaves out the rules that a service has no room for.
func (im *importer) fit(rules []*converted) []*converted {
	if len(rules) <= bounds.MaxRules {
		return rules
	}
	gone := map[string]bool{}
	for _, r := range rules[bounds.MaxRules:] {
		im.report(r.from, LeftOut, "a service has at most %d rules", bounds.MaxRules)
		gone[r.Name] = true
	}
	for _, r := range rules {
		if r.Quota != nil {
			r.Quota.Replaces = slices.DeleteFunc(r.Quota.Replaces, func(name string) bool { return gone[name] })
		}
	}
	return rules[:bounds.MaxRules]
}

func (im *importer) report(e *entry, kind Kind, format string, args ...any) {
	f := Finding{Kind: kind, At: e.at, Domain: e.domain, Descriptor: e.String(), Reason: fmt.Sprintf(format, args...)}
	if e.limit != nil {
		f.Name = e.limit.name
	}
	im.findings[e] = append(im.findings[e], f)
}

// name makes a rule's name from its limit's or its descriptor's, unique in service.
func (im *importer) name(service string, e *entry) string {
	const longest = 100 // leaves room for a number, and for what fold adds
	stem := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, cmp.Or(e.limit.name, e.String()))
	stem = stem[:min(len(stem), longest)]
	name := stem
	for n := 2; im.taken[[2]string{service, name}]; n++ {
		name = fmt.Sprintf("%s~%d", stem, n)
	}
	im.taken[[2]string{service, name}] = true
	return name
}

func (im *importer) result() (Result, error) {
	result := Result{Findings: append([]Finding{}, im.notes...)}
	for _, e := range im.entries {
		result.Findings = append(result.Findings, im.findings[e]...)
	}
	if len(im.rules) == 0 || len(im.ServiceKeys) == 0 { // a domain with no limits still gets its document
		for domain := range im.domains {
			im.rules[domain] = slices.Clip(im.rules[domain])
		}
	}
	for _, service := range slices.Sorted(maps.Keys(im.rules)) {
		set := schema.RuleSet{Service: service, Rules: []schema.Rule{}}
		for _, r := range im.rules[service] {
			set.Rules = append(set.Rules, r.Rule)
		}
		if err := set.Validate(); err != nil {
			return Result{}, fmt.Errorf("service %s: %w", service, err)
		}
		result.Services = append(result.Services, set)
	}
	return result, nil
}
