package configurator

import (
	"cmp"
	"slices"

	"github.com/grl/grl/streams/rulestore"
)

const (
	// A tenth of the store's room is left to people, who may need it in an incident.
	ownShare = 0.9
	// New rules stop short of that, so that small changes push no rule out.
	newShare = 0.85
	// Room for a watch and a setback, without a schedule or the names of the hurt.
	rolloutBytes = 600
)

// fit removes the lightest rules that the store has no room for, and returns
// their names. A stored rule gives way only to one with twice its traffic, and
// never while its own traffic is unknown.
func fit(doc rulestore.Document, all map[string]*rule) (left []string) {
	var rules []*rule
	for _, r := range all {
		if r.State != nil {
			rules = append(rules, r)
		}
	}
	slices.SortFunc(rules, func(a, b *rule) int { return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(a.Name, b.Name)) })

	maxRules, maxBytes := doc.Room()
	count, bytes := 0, 0
	for _, r := range rules {
		share, size := ownShare, r.footprint()
		if r.before == nil {
			share = newShare
		} else if r.weight == 0 {
			share = 1
		}
		if float64(count+1) <= share*float64(maxRules) && float64(bytes+size) <= share*float64(maxBytes) {
			count, bytes = count+1, bytes+size
			continue
		}
		left = append(left, r.Name)
		r.remove("The rule store holds no more for one service, and heavier traffic came first.")
	}
	return left
}

func (r *rule) rank() uint64 {
	switch {
	case r.before != nil && r.weight == 0, r.namedByPolicy() && !r.policy.Limits.NeedsHistory():
		return 1<<64 - 1
	case r.before != nil:
		return 2 * r.weight
	}
	return r.weight
}

// footprint returns the most bytes that the rule should take, at any stage.
func (r *rule) footprint() int {
	e, state := r.Entry, *r.State
	state.Watch, state.Setback = nil, nil
	if r.Schedule != nil {
		state.Watch = &rulestore.Watch{Good: &rulestore.GoodLimit{Schedule: r.Schedule}}
	}
	e.State = &state
	return e.Size() + rolloutBytes
}

// trimHurt names fewer of the hurt if it must, so that no rollback is refused for its size.
func trimHurt(doc rulestore.Document, entries []rulestore.Entry) {
	_, room := doc.Room()
	for i := range entries {
		room -= entries[i].Size()
	}
	for i := 0; i < len(entries) && room < 0; i++ {
		if e := &entries[i]; e.State.Setback != nil {
			room += e.Size()
			short := *e.State.Setback
			short.Hurt, short.Others = nil, short.Others+len(short.Hurt)
			e.State.Setback = &short
			room -= e.Size()
		}
	}
}
