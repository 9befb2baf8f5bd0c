package wire

import (
	"cmp"
	"slices"

	"github.com/grl/grl/schema/bounds"
)

const (
	// MaxRulesInBucket is the most rules that a message names for one bucket.
	MaxRulesInBucket = 64
	// DropsBytes is the room that they have in all of a service's buckets.
	DropsBytes = 96 << 10
	// dropBytes is what an entry adds to its rule's name, at most.
	dropBytes = 22
)

// A Drop is what one rule turned away from some traffic.
type Drop struct {
	Rule          string `json:"rule"`
	Dropped       uint64 `json:"dropped"`
	ShadowDropped uint64 `json:"shadow_dropped"`
}

// Drops say which rules made some traffic's drops, in order of name. They add up
// to less than its counts where the rule is unknown.
type Drops []Drop

// Add returns the sum, and may overwrite ds. It leaves out a drop with no rule.
func (ds Drops) Add(more ...Drop) Drops {
	for _, d := range more {
		if d.Rule == "" || d.Dropped == 0 && d.ShadowDropped == 0 {
			continue
		}
		at, found := slices.BinarySearchFunc(ds, d.Rule, func(d Drop, rule string) int { return cmp.Compare(d.Rule, rule) })
		if !found {
			ds = slices.Insert(ds, at, Drop{Rule: d.Rule})
		}
		ds[at].Dropped += d.Dropped
		ds[at].ShadowDropped += d.ShadowDropped
	}
	return ds
}

// Unknown returns the drops among c that no rule is named for.
func (ds Drops) Unknown(c Counts) Drop {
	rest := Drop{Dropped: c.Dropped, ShadowDropped: c.ShadowDropped}
	for _, d := range ds {
		rest.Dropped -= min(rest.Dropped, d.Dropped)
		rest.ShadowDropped -= min(rest.ShadowDropped, d.ShadowDropped)
	}
	return rest
}

// Messages returns as many as fit in room, and takes their bytes from it.
func (ds Drops) Messages(room *int) (messages []*RuleCount) {
	for _, d := range ds[:min(len(ds), MaxRulesInBucket)] {
		if size := len(d.Rule) + dropBytes; size <= *room {
			*room -= size
			messages = append(messages, &RuleCount{Rule: d.Rule, Dropped: d.Dropped, ShadowDropped: d.ShadowDropped})
		}
	}
	return messages
}

// AddMessages is Add for what Messages returned.
func (ds Drops) AddMessages(messages []*RuleCount) Drops {
	for _, m := range messages {
		ds = ds.Add(Drop{m.Rule, m.Dropped, m.ShadowDropped})
	}
	return ds
}

func validRules(rules []*RuleCount, c Counts) bool {
	for _, r := range rules {
		if r.Dropped > c.Dropped || r.ShadowDropped > c.ShadowDropped {
			return false
		}
		c.Dropped -= r.Dropped
		c.ShadowDropped -= r.ShadowDropped
	}
	return validRuleNames(rules)
}

func validRuleNames(rules []*RuleCount) bool {
	return len(rules) <= MaxRulesInBucket && !slices.ContainsFunc(rules, func(r *RuleCount) bool { return !validName(r.Rule, bounds.MaxRuleNameLen) })
}
