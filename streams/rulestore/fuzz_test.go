package rulestore

import (
	"bytes"
	"os"
	"testing"

	"github.com/grl/grl/schema"
)

// A document that is read can be enforced, written back, changed and rolled back.
func FuzzDocument(f *testing.F) {
	for _, name := range []string{"v1", "v1-journal", "v1-state"} {
		sample, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(sample)
	}
	f.Add([]byte(`{"version": 1, "service": "maps", "rules": [], "journal": {"records": [{"revision": 1, "source": "file", "edits": [{}]}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := decode("maps", data, false)
		if err != nil {
			return
		}
		first, err := doc.encode()
		if err != nil {
			t.Fatalf("read, but cannot be written: %v", err)
		}
		if doc, err = decode("maps", first, true); err != nil {
			t.Fatalf("%s: %v", first, err)
		}
		if second, err := doc.encode(); err != nil || !bytes.Equal(first, second) {
			t.Fatalf("%s became %s, %v", first, second, err)
		}

		next, result, err := doc.Trying(SourceFile, []schema.Rule{rule("fuzzed", 7)})
		if err != nil || result.Unchanged() {
			return
		}
		revision, err := next.Journal.Previous()
		if err != nil {
			t.Fatal(err)
		}
		// A journal that was edited by hand may refuse, but never give other rules.
		if back, err := next.RulesAt(revision); err == nil && len(Diff(back, doc.RulesOf(SourceFile))) > 0 {
			t.Errorf("%s: a rollback gives %+v", first, back)
		}
	})
}
