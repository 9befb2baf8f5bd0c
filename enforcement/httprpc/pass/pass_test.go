package pass

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	oldKey = "0123456789abcdef0123456789abcdef"
	newKey = "fedcba9876543210fedcba9876543210"
)

var (
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	geocode = Claim{Service: "maps", Caller: "eats", Procedure: "/geocode", Method: "GET", Target: "/geocode?q=1"}
)

func load(t *testing.T, text string) (*Keyring, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(file)
}

func holder(t *testing.T, text string) *Keyring {
	t.Helper()
	k, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestAPassIsGoodForOneRequest(t *testing.T) {
	receiver, issued := holder(t, oldKey), holder(t, oldKey).Issue(noon, geocode)
	for name, change := range map[string]func(*Claim){
		"service":   func(c *Claim) { c.Service = "rides" },
		"caller":    func(c *Claim) { c.Caller = "rides" },
		"procedure": func(c *Claim) { c.Procedure = "/route" },
		"method":    func(c *Claim) { c.Method = "POST" },
		"query":     func(c *Claim) { c.Target = "/geocode?q=2" },
		"boundary":  func(c *Claim) { c.Service, c.Caller = "map", "seats" },
	} {
		other := geocode
		change(&other)
		if receiver.Redeem(noon, other, issued) {
			t.Errorf("honoured for another %s", name)
		}
	}
	var honoured atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if receiver.Redeem(noon, geocode, issued) {
				honoured.Add(1)
			}
		})
	}
	wg.Wait()
	if honoured.Load() != 1 {
		t.Errorf("honoured %d times", honoured.Load())
	}
}

func TestWrongPassesAreIgnored(t *testing.T) {
	receiver, issued := holder(t, oldKey), holder(t, oldKey).Issue(noon, geocode)
	wrong := []string{
		"", "1", issued[1:], issued + "A", strings.Repeat("\n", len(issued)), strings.Repeat("é", 1<<20),
		holder(t, newKey).Issue(noon, geocode), receiver.Issue(noon, geocode),
	}
	for i := range size {
		b, _ := encoding.DecodeString(issued)
		b[i] ^= 1
		wrong = append(wrong, encoding.EncodeToString(b))
	}
	for _, text := range wrong {
		if receiver.Redeem(noon, geocode, text) {
			t.Errorf("honoured %.100q", text)
		}
	}
	if none, err := Load(""); err != nil || none.Issue(noon, geocode) != "" || none.Redeem(noon, geocode, issued) {
		t.Errorf("passes work with no key (%v)", err)
	}
}

func TestOnlyIgnoredPassesAreCounted(t *testing.T) {
	issued, before := holder(t, oldKey).Issue(noon, geocode), Ignored()
	for _, receiver := range []*Keyring{holder(t, oldKey), holder(t, newKey), nil} {
		receiver.Redeem(noon, geocode, issued)
	}
	if got := Ignored() - before; got != 2 {
		t.Errorf("%d were ignored, want 2", got)
	}
}

func TestAPassIsFreshForFiveSecondsEitherWay(t *testing.T) {
	issuer, receiver := holder(t, oldKey), holder(t, oldKey)
	for skew, want := range map[int]bool{-6: false, -5: true, 0: true, 5: true, 6: false, 12: false} {
		if got := receiver.Redeem(noon.Add(time.Duration(skew)*time.Second), geocode, issuer.Issue(noon, geocode)); got != want {
			t.Errorf("%d s after its issue: honoured = %v", skew, got)
		}
	}
}

func TestAUsedPassIsRememberedUntilItIsStale(t *testing.T) {
	issuer, receiver := holder(t, oldKey), holder(t, oldKey)
	var used []string
	for second := range 40 {
		now := noon.Add(time.Duration(second) * time.Second)
		for skew := -window; skew <= window; skew++ {
			issued := issuer.Issue(now.Add(time.Duration(skew)*time.Second), geocode)
			used = append(used, issued)
			if !receiver.Redeem(now, geocode, issued) {
				t.Fatalf("second %d: a new pass with skew %d was refused", second, skew)
			}
		}
		for i, issued := range used {
			if receiver.Redeem(now, geocode, issued) {
				t.Fatalf("second %d: pass %d was honoured again", second, i)
			}
		}
	}
}

func TestMemoryOfUsedPassesIsBounded(t *testing.T) {
	k := holder(t, oldKey)
	for mac := range uint64(maxPerSecond + 1) {
		if got := k.use(7, mac); got != (mac < maxPerSecond) {
			t.Fatalf("pass %d: honoured = %v", mac, got)
		}
	}
	if !k.use(8, 0) {
		t.Error("the next second has no room")
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{oldKey + "\n", oldKey + "\r\n", "\uFEFF" + oldKey, "# the key\n\n  " + oldKey + " \n\n", oldKey + "\n" + newKey} {
		if !holder(t, oldKey).Redeem(noon, geocode, holder(t, text).Issue(noon, geocode)) {
			t.Errorf("%q signs with another key", text)
		}
	}
	if !holder(t, newKey+"\n"+oldKey).Redeem(noon, geocode, holder(t, oldKey).Issue(noon, geocode)) {
		t.Error("the second key is not honoured")
	}
}

func TestBadKeyFilesAreRefusedWithoutQuotingThem(t *testing.T) {
	for text, cause := range map[string]string{
		"\n":              "holds 0 keys",
		oldKey[:31]:       "line 1: want a key of 32",
		oldKey + "\nbeef": "line 2",
		"The key that all our proxies and servers share\n" + oldKey: "line 1",
		strings.Join(strings.Split(oldKey, ""), "\x00"):             "ASCII",
		strings.Repeat(oldKey+"\n", 5):                              "holds 5 keys",
		strings.Repeat(oldKey, 200):                                 "over 4096 bytes",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), oldKey[:8]) {
			t.Errorf("%.40q: got %v, want %q", text, err, cause)
		}
	}
	if _, err := Load(oldKey); err == nil || err.Error() != "pass key file: no such file or directory" {
		t.Errorf("a key in place of its file: %v", err)
	}
}

// The two ends of a pass are upgraded at different times.
func TestVersion1IsHonoured(t *testing.T) {
	const sample = "AQAAAABpVmHAAAAAAAAAAE0AAAAAAAAAAT75xAIuxgIAFYCk3fzqRKeRJ8yEJ21nIwR-jIsJpRuQ"
	if !holder(t, oldKey).Redeem(noon, geocode, sample) {
		t.Error("not honoured")
	}
}
