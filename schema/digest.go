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
	return false
}
