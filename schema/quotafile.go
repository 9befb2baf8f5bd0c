package schema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grl/grl/schema/spell"
	"github.com/grl/grl/schema/yamlfile"
)

// readQuota reads the fields that make a rule a quota.
func readQuota(f yamlfile.Fields) *Quota {
	if f.Get("limit").Present() {
		f.Get("quota").Check(errBothKinds)
	}
	q := &Quota{
		Window:     Second,
		Descriptor: yamlfile.Names(readNames(f.Get("descriptor")), checkDescriptorKey),
		Replaces:   yamlfile.Names(readNames(f.Get("replaces")), checkRuleName),
	}
	f.Get("descriptor").Check(q.Descriptor.check())
	q.Match = readConditions(f.Get("match"), q.Descriptor)
	if metadata, ok := f.Get("metadata").JSON(); ok && f.Get("metadata").Check(checkMetadata(metadata)) {
		q.Metadata = metadata
	}
	if text, ok := f.Get("quota").Text(); ok {
		if count, window, err := parseQuota(text); f.Get("quota").Check(err) {
			q.Count, q.Window = count, window
		}
	}
	q.Counts = cmp.Or(yamlfile.Word(f.Get("counts"), CountsCost, CountsRequests), CountsCost)
	items, _ := f.Get("per").List()
	for _, item := range items {
		if a, ok := readAttribute(item, q.Descriptor); ok {
			q.Per = append(q.Per, a)
		}
	}
	f.Get("per").Check(q.Descriptor.checkAttributes(q.Per))
	return q
}

func readAttribute(n yamlfile.Node, keys DescriptorKeys) (Attribute, bool) {
	name, ok := n.Name()
	a := keys.spellAttribute(name)
	return a, ok && n.Check(keys.checkAttribute(a))
}

func readConditions(n yamlfile.Node, keys DescriptorKeys) Conditions {
	var c Conditions
	var given []Attribute
	for key, value := range n.Pairs() {
		a, ok := readAttribute(key, keys)
		if !ok {
			continue
		}
		if given = append(given, a); !key.Check(keys.checkAttributes(given)) {
			break
		}
		patterns := readPatterns(value, func(p Pattern) error { return keys.checkValue(a, p) })
		for i, p := range patterns {
			patterns[i] = keys.spellValue(a, p)
		}
		if c == nil {
			c = Conditions{}
		}
		c[a] = patterns
	}
	return c
}

// spellValue spells a pattern as requests are, and keeps a credential out of the rule store.
func (a Attribute) spellValue(p Pattern) Pattern {
	spelt := Pattern(spell.Attribute(a.Name(), string(p)))
	switch name := Attribute(a.Name()); {
	case IsDigest(string(p)), name == AttributeAddress:
		return p
	case IsCredential(a.Name()) && !p.IsPrefix():
		return Pattern(Digest(string(spelt)))
	case name == AttributeHost && p.IsPrefix():
		return Pattern(strings.ToLower(string(p)))
	case name == AttributePath && strings.ContainsAny(string(p), "*%?#;"), spelt == "":
		return p // cleaned, it could cover more than it says
	}
	return spelt
}

// readPerOfLimit explains the slip of giving a limit what only a quota takes.
func readPerOfLimit(n yamlfile.Node) Per {
	items, _ := n.List()
	if len(items) == 0 {
		return ""
	}
	text, ok := items[0].Text()
	a := spellAttribute(text)
	switch {
	case !ok:
		return ""
	case len(items) > 1 || a.OfHTTP() && !slices.Contains([]Attribute{AttributeCaller, AttributeProcedure}, a):
		n.Problemf("a limit is for each caller or each procedure; for other attributes, or several, write quota in place of limit")
		return ""
	}
	return yamlfile.Word(items[0], PerCaller, PerProcedure)
}

func readExceptions(n yamlfile.Node, keys DescriptorKeys) (list []Exception) {
	items, _ := n.List()
	if !n.Check(checkCount(len(items), maxExceptions, "exceptions")) {
		return nil
	}
	for _, item := range items {
		f, ok := item.Fields("callers", "procedures", "match")
		if ok && !f.Get("callers").Present() && !f.Get("procedures").Present() && !f.Get("match").Present() {
			item.Check(errEmptyException)
		}
		list = append(list, Exception{
			Callers:    readPatterns(f.Get("callers"), checkCaller),
			Procedures: readPatterns(f.Get("procedures"), checkProcedure),
			Match:      readConditions(f.Get("match"), keys),
		})
	}
	return list
}
