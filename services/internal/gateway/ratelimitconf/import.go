// Package ratelimitconf converts the YAML of envoyproxy/ratelimit into rules for
// the buckets that the gateway makes of the same descriptors, and says where the
// two would behave differently.
package ratelimitconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/gateway/descriptor"
)

// A Result is valid rules, and all that they do not carry over.
type Result struct {
	Services []schema.RuleSet `json:"services"`
	Findings []Finding        `json:"findings"`
}

// A Finding is one thing to know about one descriptor.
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
	// Changed is traffic that the rules treat otherwise.
	Changed Kind = "changed"
	// Note alters no decision.
	Note Kind = "note"
)

// Differences counts the findings that alter decisions.
func (r Result) Differences() (n int) {
	for _, f := range r.Findings {
		if f.Kind != Note {
			n++
		}
	}
	return n
}

// Import converts a file, or a folder of them. Its error lists every problem
// that keeps them from being read.
func Import(path string, mapping descriptor.Mapping) (Result, error) {
	mapper, err := descriptor.New(mapping)
	if err != nil {
		return Result{}, err
	}
	cfg, err := load(path)
	if err != nil {
		return Result{}, err
	}
	if len(cfg.domains) == 0 {
		return Result{}, errors.New(path + ": the folder has no .yaml or .yml files")
	}
	im := &importer{
		config: cfg, mapper: mapper, routes: mapping.Routes,
		rules: map[string][]*converted{}, ruleOf: map[*entry]*converted{}, findings: map[*entry][]Finding{},
	}
	for _, e := range cfg.entries {
		im.convert(e)
	}
	im.findOverlaps()
	return im.result()
}

type importer struct {
	*config
	mapper *descriptor.Mapper
	routes []string

	rules    map[string][]*converted // by service
	ruleOf   map[*entry]*converted
	findings map[*entry][]Finding
}

type converted struct {
	schema.Rule
	sample schema.Bucket // of its descriptor
	from   *entry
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
	const longest = 120 // leaves room for a number
	stem := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, cmp.Or(e.limit.name, e.String()))
	stem = stem[:min(len(stem), longest)]
	if slices.ContainsFunc(im.rules[service], func(r *converted) bool { return r.Name == stem }) {
		return fmt.Sprintf("%s~%d", stem, len(im.rules[service])+1)
	}
	return stem
}

func (im *importer) result() (Result, error) {
	result := Result{Findings: []Finding{}}
	for _, e := range im.entries {
		result.Findings = append(result.Findings, im.findings[e]...)
	}
	services := slices.Sorted(maps.Keys(im.rules))
	if len(services) == 0 { // a rule file cannot be empty
		services = slices.Sorted(maps.Keys(im.domains))
	}
	for _, service := range services {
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
