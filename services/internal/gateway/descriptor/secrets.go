package descriptor

import (
	"strings"

	"github.com/grl/grl/schema"
)

// Rules tell what a service's rules look at. A Limiter does.
type Rules interface {
	QuotaAttributes(service string) map[string]bool
	Spelled(service, key, value string) (start string, whole bool)
}

// Secrets says which values one service keeps out of its names. The zero value hides
// every credential and query string, and nothing else.
type Secrets struct {
	// Needs is as Limiter.QuotaAttributes gives it.
	Needs   map[string]bool
	rules   Rules
	service string
	// joined hides the value of every entry that is joined to the procedure.
	joined bool
}

// SecretsOf returns those of a service under its present rules.
func SecretsOf(rules Rules, service string) Secrets {
	return Secrets{Needs: rules.QuotaAttributes(service), rules: rules, service: service}
}

// WithOwnLimit is for a descriptor that brings a limit, whose key is all of its values.
func (s Secrets) WithOwnLimit() Secrets {
	s.joined = true
	return s
}

// has reports whether a key's values may go into a name only as digests.
func (s Secrets) has(key string) bool {
	return s.Needs[key] || key == addressKey && s.Needs[string(schema.AttributeAddress)] || schema.IsCredential(key)
}

// hasCaller spares a quota's key that names the caller if rules go by such names,
// which they could no longer match.
func (s Secrets) hasCaller(key string) bool {
	isKey, looked := s.Needs[string(schema.AttributeCaller)]
	if key == string(schema.AttributeCaller) || looked && !isKey {
		return schema.IsCredential(key)
	}
	return s.has(key)
}

// hideIf returns plain, which is a value as names spell it, or else the value's digest.
// Of a value that is no secret, the digest stands only for a query string, which may hold
// one. What a rule spells out stays, or that rule would no longer match.
func (s Secrets) hideIf(secret bool, key, value, plain string) string {
	shown := ""
	if !secret {
		before, query, _ := strings.Cut(plain, "?")
		if query == "" {
			return plain
		}
		shown = plain[:len(before)+1]
	}
	if value == "" {
		return plain
	}
	if s.rules != nil {
		start, whole := s.rules.Spelled(s.service, key, plain)
		if whole {
			return plain
		}
		if len(start) > len(shown) {
			shown = start
		}
	}
	return shown + schema.Digest(value)
}
