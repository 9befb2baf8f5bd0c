package ratelimitconf

import "github.com/grl/grl/services/internal/ruleops"

// YAML returns a rule file that starts with the findings as comments.
func (r Result) YAML() ([]byte, error) {
	comments := []string{
		"Imported from envoyproxy/ratelimit. Unlike there:",
		"- a refused request is charged to no limit, and a shadow limit that is over stops no other from counting;",
		"- a look with hits_addend 0 is refused once nothing is left;",
		"- with several gateways, a limit of 200 or more may refuse up to 1% early;",
		"- a descriptor's own limit has a counter of its own, and holds in any domain;",
		"- answers have RateLimit headers, and with NATS down each gateway keeps its own count.",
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
