package pass

import (
	"bytes"
	"strings"
	"testing"
)

func FuzzRedeem(f *testing.F) {
	keys := [][]byte{[]byte(oldKey)}
	// With its issuer left zero, every process of the fuzzer makes the same pass.
	issued := (&Keyring{keys: keys}).Issue(noon, geocode)
	for _, seed := range []string{issued, issued[1:] + "\n", issued[:len(issued)-1] + "_", ""} {
		f.Add(seed, geocode.Target)
	}
	f.Fuzz(func(t *testing.T, text, target string) {
		claim, receiver := geocode, newKeyring(keys)
		claim.Target = target
		if got := receiver.Redeem(noon, claim, text); got != (text == issued && claim == geocode) {
			t.Errorf("%q for %q: honoured is %v", text, target, got)
		}
		if receiver.Redeem(noon, claim, text) {
			t.Errorf("%q was honoured twice", text)
		}
	})
}

func FuzzKeyFile(f *testing.F) {
	for _, seed := range []string{oldKey, "\uFEFF# new\r\n" + newKey + "\r\n\r\n" + oldKey, oldKey + " x", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		k, err := load(t, text)
		if err != nil {
			if strings.Contains(err.Error(), oldKey[:12]) {
				t.Errorf("the error quotes a key: %v", err)
			}
			return
		}
		for _, key := range k.keys {
			if len(key) < minKeyLen || len(bytes.Fields(key)) != 1 || !strings.Contains(text, string(key)) {
				t.Errorf("took the key %q from %q", key, text)
			}
		}
		if !newKeyring(k.keys).Redeem(noon, geocode, k.Issue(noon, geocode)) {
			t.Errorf("two holders of %q do not agree", text)
		}
	})
}
