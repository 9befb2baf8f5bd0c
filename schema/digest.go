package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const (
	digestPrefix = "sha256:"
	digestBytes  = 16
)

// Digest returns what stands for a secret value in rules, counts and history:
// sha256: and the first 32 hex digits of its SHA-256.
func Digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return digestPrefix + hex.EncodeToString(sum[:digestBytes])
}

// IsDigest reports whether text has the form of a Digest.
func IsDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, digestPrefix)
	return ok && len(digits) == 2*digestBytes && strings.Trim(digits, "0123456789abcdef") == ""
}

// IsCredential reports whether a header, or a descriptor's key, with this name is
// taken to hold a secret. Such a value leaves the process only as its Digest.
func IsCredential(name string) bool {
	if name == "generic_key" {
		return false // Envoy's name for a constant in its own config
	}
	name = strings.ToLower(name)
	for _, word := range [...]string{"authorization", "cookie", "key", "token", "secret", "password"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	// These words name a secret only at the end: auth_user and jwt_sub say who someone is.
	const separators = "-_.#0123456789"
	name = strings.TrimRight(name, separators)
	if stem, ok := strings.CutSuffix(name, "id"); ok {
		stem = strings.TrimRight(stem, separators)
		return strings.HasSuffix(stem, "session") || strings.HasSuffix(stem, "sess")
	}
	for _, filler := range [...]string{"header", "value", "assertion", "code"} {
		name = strings.TrimRight(strings.TrimSuffix(name, filler), separators)
	}
	for _, word := range [...]string{"auth", "authentication", "authorisation", "jwt", "bearer", "session", "credential", "credentials", "passwd", "passphrase"} {
		if strings.HasSuffix(name, word) {
			return true
		}
	}
	return false
}
