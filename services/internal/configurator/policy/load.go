package policy

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
)

const (
	maxPolicies = 32 // of one service
	maxNames    = 256
)

// Load reads a YAML policy file, or every one in and below a folder. If anything
// is wrong, its error lists every problem as file:line: cause.
func Load(path string) (*Set, error) {
	var f files
	f.reader.Load(path, f.document)
	return f.result()
}

// Parse is Load for the contents of one file. Errors call it name.
func Parse(name string, data []byte) (*Set, error) {
	var f files
	f.reader.Parse(name, data, f.document)
	return f.result()
}

// files holds documents back, since the defaults may be in the last of them.
type files struct {
	reader   yamlfile.Reader
	defaults yamlfile.Node
	policies []document
}

type document struct {
	yamlfile.Fields
	position string
}

var (
	sharedKeys = []string{"generate", "scope", "shed", "kind", "window", "min_history", "headroom",
		"floor", "ceiling", "max_fall", "min_change", "time_zone", "events", "rollout"}
	ownKeys      = []string{"service", "name", "callers", "procedures", "quota"}
	policyKeys   = slices.Concat(ownKeys, sharedKeys)
	documentKeys = slices.Concat(policyKeys, []string{"defaults"})
)

func (f *files) document(doc yamlfile.Node) {
	fields, ok := doc.Fields(documentKeys...)
	if !ok {
		return
	}
	defaults := fields.Get("defaults")
	switch {
	case !defaults.Present():
		f.policies = append(f.policies, document{fields, doc.Position()})
	case f.defaults.Present():
		defaults.Problemf("the fleet has one set of defaults, and it is at %s", f.defaults.Position())
	default:
		f.defaults = defaults
		if i := slices.IndexFunc(policyKeys, func(key string) bool { return fields.Get(key).Present() }); i >= 0 {
			fields.Get(policyKeys[i]).Problemf("this stands beside defaults; indent it to make it one, or start a policy with a line of ---")
		}
	}
}

func (f *files) result() (*Set, error) {
	fleet := draft{Policy: Default()}
	if fields, ok := f.defaults.Fields(sharedKeys...); ok {
		fleet.read(fields)
	}
	set := &Set{byService: map[schema.Pattern][]Policy{}}
	for _, doc := range f.policies {
		p := fleet.policy(doc)
		services := doc.Need("service")
		for _, service := range readPatterns(services, checkService) {
			if admit(services, &p, set.byService[service]) {
				set.byService[service] = append(set.byService[service], p)
			}
		}
	}
	if err := f.reader.Err(); err != nil {
		return nil, err
	}
	for _, policies := range set.byService {
		slices.SortFunc(policies, func(a, b Policy) int { return cmp.Or(narrower(&a, &b), cmp.Compare(a.Name, b.Name)) })
	}
	return set, nil
}

// A policy's name goes into the names and reasons of its rules.
var nameSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$`)

// policy returns a document's policy, with these defaults.
func (d draft) policy(doc document) Policy {
	d.read(doc.Fields)
	d.Position = doc.position
	d.Callers = readPatterns(doc.Get("callers"), checkCaller)
	d.Procedures = readPatterns(doc.Get("procedures"), checkProcedure)
	d.fitKind(doc.Fields)
	d.checkTargets(doc.Fields)
	d.Name = d.Limits.Kind
	if name, ok := doc.Get("name").Text(); ok {
		d.Name = name
		if !nameSyntax.MatchString(name) {
			doc.Get("name").Problemf("%.60q is not 1 to 32 letters, digits, dots, - or _", name)
		}
	}
	return d.Policy
}

// admit reports whether p can stand beside a service's other policies.
func admit(at yamlfile.Node, p *Policy, others []Policy) bool {
	if len(others) == maxPolicies {
		at.Problemf("a service has at most %d policies, and this is one more", maxPolicies)
		return false
	}
	for i := range others {
		switch other := &others[i]; {
		case len(p.Generate) == 0 || len(other.Generate) == 0:
			at.Problemf("the service has another policy at %s, and one of the two says generate: none", other.Position)
		case narrower(p, other) == 0 && compete(p, other):
			at.Problemf("the policy at %s generates some of the same rules; give the two different callers, procedures or generate", other.Position)
		case p.Name == other.Name:
			at.Problemf("the policy at %s is also called %q; give one of them another name", other.Position, p.Name)
		default:
			continue
		}
		return false
	}
	return true
}

// narrower orders policies as rules are ordered: by callers, then procedures;
// exact names, then prefixes, then all.
func narrower(a, b *Policy) int {
	breadth := func(names schema.Patterns) int {
		switch {
		case len(names) == 0 || slices.Contains(names, "*"):
			return 2
		case slices.ContainsFunc(names, schema.Pattern.IsPrefix):
			return 1
		}
		return 0
	}
	return cmp.Or(breadth(a.Callers)-breadth(b.Callers), breadth(a.Procedures)-breadth(b.Procedures))
}

// compete reports whether two policies could generate the same rule.
func compete(a, b *Policy) bool {
	return a.Scope == b.Scope && slices.ContainsFunc(a.Generate, func(t Target) bool {
		return slices.Contains(b.Generate, t) &&
			(!t.NamesCaller() || overlap(a.Callers, b.Callers)) && (!t.NamesProcedure() || overlap(a.Procedures, b.Procedures))
	})
}

func overlap(a, b schema.Patterns) bool {
	return len(a) == 0 || slices.ContainsFunc(a, func(p schema.Pattern) bool {
		return b.Matches(string(p)) || slices.ContainsFunc(b, func(q schema.Pattern) bool { return p.Matches(string(q)) })
	})
}
