package schema

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
	"unique"

	"github.com/cespare/xxhash/v2"
)

// The longest names, in bytes. A rule with a longer one is refused; a request
// with a longer one is counted under its start, # and a digest of the whole.
const (
	MaxServiceLen   = 128
	MaxCallerLen    = 128
	MaxProcedureLen = 256
)

// Unknown stands in for a name that a request did not give.
const Unknown = "unknown"

// A Bucket is one caller's requests to one procedure of one service.
//
// A caller or procedure that ends in * marks an overflow bucket: the sum of
// the names with that prefix that were too many to count one by one.
type Bucket struct {
	Service   string `json:"service"`
	Caller    string `json:"caller"`
	Procedure string `json:"procedure"`
}

// Clean returns the bucket that a request with these names is counted under.
// An empty name becomes Unknown, invalid UTF-8 and control characters become
// U+FFFD, a long name ends in a digest, and a final * becomes %2A so that no
// request can pose as an overflow bucket. The sign ↳, which marks a request that another
// bucket has counted, becomes U+FFFD too.
func (b Bucket) Clean() Bucket {
	return Bucket{
		Service:   cleanName(b.Service, MaxServiceLen),
		Caller:    cleanName(b.Caller, MaxCallerLen),
		Procedure: cleanName(b.Procedure, MaxProcedureLen),
	}
}

func cleanName(name string, limit int) string {
	if name == "" {
		return Unknown
	}
	clean := cut(name, limit)
	if !plainASCII(clean) {
		clean = strings.Map(printable, clean)
	}
	if stem, starred := strings.CutSuffix(clean, "*"); starred {
		clean = stem + "%2A"
	}
	if max(len(name), len(clean)) <= limit {
		return clean
	}
	// Merely cut, names that start alike would share one budget.
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], xxhash.Sum64String(name))
	short := append(make([]byte, 0, MaxProcedureLen), cut(clean, limit-len("#")-hex.EncodedLen(len(sum)))...)
	short = hex.AppendEncode(append(short, '#'), sum[:])
	return unique.Make(string(short)).Value() // so that a name that recurs allocates nothing
}

func plainASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

func printable(r rune) rune {
	if unicode.IsControl(r) || r == '↳' {
		return utf8.RuneError
	}
	return r
}

// cut shortens s to at most limit bytes without splitting a character.
func cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
