package descriptor

import "github.com/grl/grl/schema"

// Rules tell what a service's rules look at. A Limiter does.
type Rules interface {
	QuotaAttributes(service string) map[string]bool
	Spelled(service, key, value string) (start string, whole bool)
}

// Secrets says which values one service keeps out of its names. The zero value hides
// every credential, and nothing else.
type Secrets struct {
	// Needs is as Limiter.QuotaAttributes gives it.
	Needs   map[string]bool
	rules   Rules
	service string
}

// SecretsOf returns those of a service under its present rules.
func SecretsOf(rules Rules, service string) Secrets {
	return Secrets{rules.QuotaAttributes(service), rules, service}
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
// What a rule spells out of it stays, or that rule would no longer match.
func (s Secrets) hideIf(secret bool, key, value, plain string) string {
	if !secret || value == "" {
		return plain
	}
	if s.rules == nil {
		return schema.Digest(value)
	}
	start, whole := s.rules.Spelled(s.service, key, plain)
	if whole {
		return plain
	}
	return start + schema.Digest(value)
}
