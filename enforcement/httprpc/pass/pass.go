// Package pass lets one point of enforcement tell the next, in another process,
// that it has counted and admitted a request.
//
// It is shared within this module and is not offered to other programs.
package pass

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Header carries a pass.
const Header = "Grl-Pass"

// A pass is these fields in base64: a version, the second of its issue, its
// issuer, the issuer's serial number, and an HMAC of all that and the Claim.
const (
	version  = 1
	secondAt = 1
	issuerAt = secondAt + 8
	serialAt = issuerAt + 8
	macAt    = serialAt + 8
	size     = macAt + sha256.Size
)

const (
	// window is how many seconds a pass may be from the receiver's clock, either
	// way. It has to cover both the journey and the skew.
	window = 5
	// maxPerSecond bounds the memory of used passes. Any more are not honoured.
	maxPerSecond = 1 << 17
)

var encoding = base64.RawURLEncoding

// A Claim is the request that a pass is good for. It holds the procedure so that
// a point which knows other routes cannot excuse a request from its real rule.
type Claim struct {
	Service, Caller, Procedure string
	// Method and Target are as in the request line.
	Method, Target string
}

// A Keyring issues and redeems passes. It is safe for concurrent use. A nil
// Keyring issues none and honours none.
type Keyring struct {
	keys   [][]byte // the first signs
	issuer [serialAt - issuerAt]byte
	serial atomic.Uint64

	mu   sync.Mutex
	used [2*window + 2]usedPasses // by second of issue, in a ring
}

type usedPasses struct {
	second uint64
	macs   map[uint64]struct{}
}

func newKeyring(keys [][]byte) *Keyring {
	k := &Keyring{keys: keys}
	rand.Read(k.issuer[:])
	return k
}

// Issue returns a pass for c, or "" without a key.
func (k *Keyring) Issue(now time.Time, c Claim) string {
	if k == nil {
		return ""
	}
	b := append(make([]byte, 0, size), version)
	b = binary.BigEndian.AppendUint64(b, uint64(now.Unix()))
	b = append(b, k.issuer[:]...)
	b = binary.BigEndian.AppendUint64(b, k.serial.Add(1))
	return encoding.EncodeToString(append(b, sign(k.keys[0], b, c)...))
}

// Each middleware has a Keyring of its own, and none has metrics.
var ignored atomic.Uint64

// Ignored returns how many passes this process has been shown and not honoured.
func Ignored() uint64 { return ignored.Load() }

// Redeem reports whether text is a fresh pass for c that k has neither issued
// nor redeemed before.
func (k *Keyring) Redeem(now time.Time, c Claim, text string) bool {
	honoured := k.honours(now, c, text)
	if !honoured {
		ignored.Add(1)
	}
	return honoured
}

func (k *Keyring) honours(now time.Time, c Claim, text string) bool {
	if k == nil || len(text) != encoding.EncodedLen(size) {
		return false
	}
	b, err := encoding.DecodeString(text)
	if err != nil || len(b) != size || b[0] != version || bytes.Equal(b[issuerAt:serialAt], k.issuer[:]) {
		return false
	}
	second := binary.BigEndian.Uint64(b[secondAt:])
	if age := now.Unix() - int64(second); age < -window || age > window {
		return false
	}
	signed := func(key []byte) bool { return hmac.Equal(b[macAt:], sign(key, b[:macAt], c)) }
	return slices.ContainsFunc(k.keys, signed) && k.use(second, binary.BigEndian.Uint64(b[macAt:]))
}

// use reports whether a genuine pass is new, and remembers it while it is fresh.
func (k *Keyring) use(second, mac uint64) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	u := &k.used[second%uint64(len(k.used))]
	if u.macs == nil || u.second != second {
		*u = usedPasses{second, map[uint64]struct{}{}}
	}
	if _, again := u.macs[mac]; again || len(u.macs) >= maxPerSecond {
		return false
	}
	u.macs[mac] = struct{}{}
	return true
}

func sign(key, head []byte, c Claim) []byte {
	message := append(make([]byte, 0, 256), head...)
	for _, field := range [...]string{c.Service, c.Caller, c.Procedure, c.Method, c.Target} {
		// With its length, so that no text can move from one field to the next.
		message = append(binary.AppendUvarint(message, uint64(len(field))), field...)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return mac.Sum(nil)
}
