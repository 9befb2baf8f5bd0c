package wire

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
)

// MaxGroupRate bounds a group's figures. It is far above the largest limit.
const MaxGroupRate = 1e18

// A Group names the requests of a service that draw on one budget of a rule and
// get one ratio. GroupCount describes its fields.
type Group struct {
	Rule   string `json:"rule"`
	Name   string `json:"name,omitempty"`
	Tier   int    `json:"tier,omitempty"`
	Caller string `json:"caller,omitempty"`
}

// Common returns the group that stands for every caller with no share of its own.
func (g Group) Common() Group {
	g.Caller = ""
	return g
}

// Named reports whether traffic, and not the rule alone, brings the group about.
func (g Group) Named() bool { return g.Name != "" || g.Caller != "" }

// Compare orders groups by their fields.
func (g Group) Compare(other Group) int {
	return cmp.Or(strings.Compare(g.Rule, other.Rule), strings.Compare(g.Name, other.Name),
		cmp.Compare(g.Tier, other.Tier), strings.Compare(g.Caller, other.Caller))
}

// NewGroupCount returns an empty count of a group.
func NewGroupCount(g Group) *GroupCount {
	return &GroupCount{Rule: g.Rule, Name: g.Name, Tier: uint32(g.Tier), Caller: g.Caller}
}

// Group returns what was counted.
func (c *GroupCount) Group() Group { return Group{c.Rule, c.Name, int(c.Tier), c.Caller} }

// Add makes c the count of its own traffic and d's.
func (c *GroupCount) Add(d *GroupCount) {
	add := func(a, b float32) float32 { return min(a+b, MaxGroupRate) }
	if d.Rate > 0 {
		c.Age += (d.Age - c.Age) * (d.Rate / (c.Rate + d.Rate))
	}
	c.Rate, c.LastSecond = add(c.Rate, d.Rate), add(c.LastSecond, d.LastSecond)
	c.Recent, c.FreshRate, c.FreshRecent = add(c.Recent, d.Recent), add(c.FreshRate, d.FreshRate), add(c.FreshRecent, d.FreshRecent)
	c.InstantRate = add(c.InstantRate, d.InstantRate)
	c.Cost, c.Passed, c.Refused = max(c.Cost, d.Cost), min(c.Passed+d.Passed, MaxGroupRate), c.Refused || d.Refused
}

// Size is the most that the count takes in a message.
func (c *GroupCount) Size() int {
	const fields = 76
	return fields + len(c.Rule) + len(c.Name) + len(c.Caller)
}

// FitGroups returns the counts that fit in so many bytes, heaviest first if not
// all do. A light caller of a fair rule joins its common group. A light name
// with a budget of its own is left out, and only each client's ceiling holds it.
func FitGroups(counts []*GroupCount, bytes int) []*GroupCount {
	size := 0
	for _, c := range counts {
		size += c.Size()
	}
	if size <= bytes {
		return counts
	}
	weight := func(c *GroupCount) float32 {
		if !c.Group().Named() {
			return 2 * MaxGroupRate
		}
		return c.LastSecond
	}
	counts = slices.Clone(counts)
	slices.SortStableFunc(counts, func(a, b *GroupCount) int { return cmp.Compare(weight(b), weight(a)) })

	var kept []*GroupCount
	common := map[Group]*GroupCount{}
	spare := bytes / 16 // for the common groups of what is left out
	for _, c := range counts {
		if c.Size() <= bytes-spare {
			kept, bytes = append(kept, c), bytes-c.Size()
			continue
		}
		key := c.Group().Common()
		if c.Caller != "" && common[key] == nil && c.Size() <= bytes {
			common[key] = NewGroupCount(key)
			kept, bytes = append(kept, common[key]), bytes-c.Size()
		}
		if into := common[key]; into != nil {
			into.Add(c)
		}
	}
	return kept
}

func checkGroups(counts []*GroupCount) error {
	for _, c := range counts {
		ok := validName(c.Rule, bounds.MaxRuleNameLen) && len(c.Name) <= schema.MaxProcedureLen && len(c.Caller) <= schema.MaxCallerLen && c.Passed <= MaxGroupRate
		for _, x := range [...]float32{c.Rate, c.LastSecond, c.Recent, c.Cost, c.FreshRate, c.FreshRecent, c.Age, c.InstantRate} {
			ok = ok && within(x, MaxGroupRate)
		}
		if !ok {
			return errors.New("a group has a name, rate or count out of range")
		}
	}
	return nil
}
