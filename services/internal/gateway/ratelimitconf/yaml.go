package ratelimitconf

import "github.com/grl/grl/services/internal/ruleops"

// YAML returns a rule file that starts with the findings as comments.
func (r Result) YAML() ([]byte, error) {
	comments := []string{
		"Imported from envoyproxy/ratelimit. Unlike there, a refused request is charged to no limit,",
		"a look with hits_addend 0 is refused once nothing is left, and answers have RateLimit headers.",
	}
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
