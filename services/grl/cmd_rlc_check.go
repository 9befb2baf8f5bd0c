package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/yamlfile"
	"github.com/grl/grl/services/internal/app"
	"github.com/grl/grl/services/internal/configurator/policy"
	"github.com/grl/grl/services/internal/output"
)

type rlcCheckCmd struct {
	Path     string `arg:"" optional:"" help:"A policy file, or a folder of them."`
	Policies string `placeholder:"PATH" help:"The same, as the other commands take it."`
	output.Flags
}

// A checkedPolicy is a policy as it was read, with the fleet's defaults filled in.
type checkedPolicy struct {
	Service    schema.Pattern  `json:"service"`
	Name       string          `json:"name"`
	Kind       string          `json:"kind"`
	Generate   []policy.Target `json:"generate"`
	Callers    schema.Patterns `json:"callers,omitempty"`
	Procedures schema.Patterns `json:"procedures,omitempty"`
	Scope      schema.Scope    `json:"scope"`
	Limit      string          `json:"limit"`
	Rollout    string          `json:"rollout"`
	Position   string          `json:"position"`
}

func (c *rlcCheckCmd) Run(env *app.Env) error {
	path := cmp.Or(c.Path, c.Policies)
	if path == "" {
		return errors.New("name a policy file or folder, as in: grl rlc check policies/")
	}
	set, invalid := loadPolicies(path)
	var checked []checkedPolicy
	if invalid == nil {
		checked = checkedPolicies(set)
	}
	if c.JSON {
		problems, _ := errors.AsType[yamlfile.Problems](invalid)
		return errors.Join(invalid, output.JSON(env.Stdout, struct {
			Valid    bool              `json:"valid"`
			Policies []checkedPolicy   `json:"policies,omitempty"`
			Problems yamlfile.Problems `json:"problems,omitempty"`
		}{invalid == nil, checked, problems}))
	}
	if invalid != nil {
		return invalid
	}
	var rows [][]string
	for _, p := range checked {
		rows = append(rows, []string{
			string(p.Service), p.Name, p.Kind, cmp.Or(commas(p.Generate), "none"),
			cmp.Or(commas(p.Callers), "*"), cmp.Or(commas(p.Procedures), "*"), string(p.Scope), p.Limit, p.Rollout,
		})
	}
	return output.Table(env.Stdout, []string{"SERVICE", "POLICY", "KIND", "GENERATE", "CALLERS", "PROCEDURES", "SCOPE", "LIMIT", "ROLLOUT"}, rows)
}

// loadPolicies returns at least one policy, or an error that wraps every problem.
func loadPolicies(path string) (*policy.Set, error) {
	set, err := policy.Load(path)
	if err == nil && len(set.Services()) == 0 {
		err = yamlfile.Problems{{File: path, Cause: "no policy names a service; write service: NAME, or service: \"*\" for all"}}
	}
	if err != nil {
		return nil, fmt.Errorf("the policies are not valid:\n%w", err)
	}
	return set, nil
}

func checkedPolicies(set *policy.Set) (checked []checkedPolicy) {
	for _, service := range set.Services() {
		for _, p := range set.For(string(service)) {
			checked = append(checked, checkedPolicy{
				service, p.Name, p.Limits.Kind, append([]policy.Target{}, p.Generate...), p.Callers, p.Procedures, p.Scope,
				describeLimit(&p), describeRollout(p.Rollout), p.Position,
			})
		}
	}
	return checked
}

func describeLimit(p *policy.Policy) string {
	s := &p.Limits
	if !s.NeedsHistory() {
		return output.Rate(s.Quota)
	}
	parts := []string{fmt.Sprintf("%.4gd +%.4g%%", s.Window.Hours()/24, 100*s.Headroom), "floor " + output.Rate(s.Floor)}
	if s.Ceiling > 0 {
		parts = append(parts, "ceiling "+output.Rate(s.Ceiling))
	}
	if len(s.Events) > 0 {
		parts = append(parts, fmt.Sprintf("events %d", len(s.Events)))
	}
	return strings.Join(parts, ", ")
}

func describeRollout(r policy.Rollout) string {
	parts := []string{fmt.Sprintf("soak %.4gh", r.Soak.Hours())}
	if r.Approval {
		parts = append(parts, "approval")
	}
	if len(r.Regions) > 0 {
		parts = append(parts, "first "+commas(r.Regions))
	}
	return strings.Join(parts, ", ")
}
