package ratelimitconf

import "github.com/grl/grl/services/internal/ruleops"

// YAML returns a rule file that starts with the findings as comments.
func (r Result) YAML() ([]byte, error) {
	comments := []string{"Imported from envoyproxy/ratelimit."}
	for _, f := range r.Findings {
		comments = append(comments, f.String())
	}
	services := make([]ruleops.FileService, len(r.Services))
	for i, set := range r.Services {
		services[i].Service = set.Service
		for _, rule := range set.Rules {
			services[i].Rules = append(services[i].Rules, ruleops.FileRule{Rule: rule})
		}
	}
	return ruleops.YAML(comments, services...)
}
