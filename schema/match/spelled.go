package match

import (
	"slices"
	"strings"

	"github.com/grl/grl/schema"
)

// Spelled has the values that rules write out, whole or by their start. A key is
// "caller", "procedure" for the head of one, or that of an entry joined to it.
type Spelled struct {
	whole, starts map[schema.Entry]bool
	lengths       []int // of the starts, in order
}

// NewSpelled returns nil if the rules spell out nothing.
func NewSpelled(rules []schema.Rule) *Spelled {
	s := &Spelled{whole: map[schema.Entry]bool{}, starts: map[schema.Entry]bool{}}
	for callers, procedures := range matchers(rules) {
		for _, p := range callers {
			s.add(string(schema.AttributeCaller), string(p))
		}
		for _, p := range procedures {
			entries := strings.Split(string(p), "|")
			s.add(string(schema.AttributeProcedure), entries[0])
			for _, entry := range entries {
				key, value, _ := strings.Cut(entry, "=")
				s.add(key, value)
			}
		}
	}
	s.addDescriptors(rules)
	if len(s.whole)+len(s.starts) == 0 {
		return nil
	}
	slices.Sort(s.lengths)
	s.lengths = slices.Compact(s.lengths)
	return s
}

// addDescriptors keeps names readable where a quota only picks by a value, as with
// generic_key=slow. What is counted for each value stays hidden whole.
func (s *Spelled) addDescriptors(rules []schema.Rule) {
	counted := map[string]bool{}
	quotas := slices.DeleteFunc(slices.Clone(rules), func(r schema.Rule) bool { return r.Quota == nil })
	for _, r := range quotas {
		for _, a := range r.Quota.Per {
			key, _ := schema.Attribute(a.Name()).Entry()
			counted[key] = true
		}
	}
	counted["remote_address"] = counted["remote_address"] || counted[string(schema.AttributeAddress)]
	for _, r := range quotas {
		for a, patterns := range r.Quota.Match {
			key, _ := a.Entry()
			if len(r.Quota.Descriptor) == 0 || counted[key] || schema.IsCredential(key) {
				continue
			}
			for _, p := range patterns {
				text := string(p)
				if end := strings.IndexAny(text, "*?"); end >= 0 {
					text = text[:end] + "*"
				}
				s.add(key, text)
			}
		}
	}
}

func (s *Spelled) add(key, text string) {
	switch start, open := strings.CutSuffix(text, "*"); {
	case start == "" || strings.Contains(start, "sha256:"): // anyone may know a digest, so it must not pass for the secret
	case open:
		s.starts[schema.Entry{Key: key, Value: start}], s.lengths = true, append(s.lengths, len(start))
	default:
		s.whole[schema.Entry{Key: key, Value: text}] = true
	}
}

// Start returns the longest start of a value that is spelled out, and whether a rule
// names just that value.
func (s *Spelled) Start(key, value string) (start string, whole bool) {
	if s.whole[schema.Entry{Key: key, Value: value}] {
		return value, true
	}
	for _, n := range slices.Backward(s.lengths) {
		if n <= len(value) && s.starts[schema.Entry{Key: key, Value: value[:n]}] {
			return value[:n], false
		}
	}
	return "", false
}
