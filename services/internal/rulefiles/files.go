package rulefiles

import (
	"errors"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/rulestore"
)

// Load reads the rules at path, and checks that each service's would fit the store.
func Load(path string) ([]schema.RuleSet, error) {
	sets, err := schema.LoadRules(path)
	for _, set := range sets {
		err = errors.Join(err, rulestore.Check(set))
	}
	if err != nil {
		return nil, err
	}
	return sets, nil
}

func losesRules(before, after []schema.RuleSet) bool {
	type name struct{ service, rule string }
	kept := map[name]bool{}
	for _, set := range after {
		for _, rule := range set.Rules {
			kept[name{set.Service, rule.Name}] = true
		}
	}
	return slices.ContainsFunc(before, func(set schema.RuleSet) bool {
		return slices.ContainsFunc(set.Rules, func(rule schema.Rule) bool { return !kept[name{set.Service, rule.Name}] })
	})
}
