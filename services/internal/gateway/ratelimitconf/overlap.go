package ratelimitconf

import (
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// findOverlaps reports the entries whose traffic another entry's rule now catches.
// There a descriptor met one entry alone; here every rule that matches holds.
func (im *importer) findOverlaps() {
	caught := map[*entry][]*converted{}
	catch := func(e *entry, r *converted) {
		if r.from != e && !im.ruleOf[e].within(r) && !slices.Contains(caught[e], r) && len(caught[e]) <= mostNamed {
			caught[e] = append(caught[e], r)
		}
	}
	for _, e := range im.entries {
		if (e.limit != nil || len(e.children) == 0) && im.domains[e.domain].find(e.path) == e {
			b := im.bucket(e.domain, e.path)
			for _, r := range im.rules[b.Service] {
				if r.covers(b) {
					catch(e, r)
				}
			}
		}
		if r := im.ruleOf[e]; r != nil {
			im.eachExemption(r, catch)
		}
	}
	for e, rules := range caught {
		var names []string
		for _, r := range rules {
			names = append(names, r.Name+" ("+r.from.at+")")
		}
		if len(names) > mostNamed {
			names[mostNamed] = "more"
		}
		im.report(e, Changed, "its traffic is now also limited by rule %s: every rule that matches holds", strings.Join(names, " and "))
	}
}

const mostNamed = 3

// covers ignores a rule about a side that b does not name: that was another
// descriptor of the same request, and both held there too.
func (r *converted) covers(b schema.Bucket) bool {
	return r.Matches(b.Caller, b.Procedure) &&
		(r.sample.Caller == "" || b.Caller != "") && (r.sample.Procedure == "" || b.Procedure != "")
}

// eachExemption finds the values that escaped r with no entry at its depth: they
// turned off at a narrower sibling of one of its open steps.
func (im *importer) eachExemption(r *converted, catch func(*entry, *converted)) {
	root, path := im.domains[r.from.domain], slices.Clone(r.from.path)
	for i, s := range r.from.path {
		if !s.open() {
			continue
		}
		for _, sibling := range root.find(path[:i]).children {
			if other := sibling.last(); other.key == s.key && strings.HasPrefix(other.stem(), s.stem()) {
				path[i] = other
				if e := root.find(path); e == nil || (e.limit == nil && len(e.children) > 0) {
					catch(sibling, r)
				}
			}
		}
		path[i] = s
	}
}

// within reports whether r keeps its traffic so low that other, which gives that
// traffic a budget of its own, never acts on it.
func (r *converted) within(other *converted) bool {
	if r == nil || r.Mode == schema.ModeShadow || r.Limit > other.Limit {
		return false
	}
	sibling := len(r.from.path) == len(other.from.path) && !slices.ContainsFunc(other.from.path, func(s step) bool { return s.shared })
	return r.Limit == 0 || (other.Per != "" && sibling)
}
