package ratelimitconf

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/grl/grl/schema"
)

// Whatever is imported must read back from its rule file as the same rules.
func FuzzImport(f *testing.F) {
	shop, err := os.ReadFile("testdata/shop.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(shop)
	f.Add([]byte(`{domain: "a b", descriptors: [{key: caller, value: "x\n#*", rate_limit: {name: "null", unit: minute, requests_per_unit: 61}}]}`))
	f.Add([]byte(`{domain: a, descriptors: [{key: k, descriptors: [{key: procedure, value: /a/../b, rate_limit: {unit: hour, requests_per_unit: 3601}}]}]}`))
	f.Add([]byte(`{domain: a, descriptors: [{key: k, metadata: {"<b>": [1.5, "2", null]}, rate_limit: {unlimited: y}}, {key: k, value: " x "}]}`))
	path := filepath.Join(f.TempDir(), "limits.yaml")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		result, err := Import(path, Options{Limits: len(data)%2 == 0})
		if err != nil {
			return
		}
		file, err := result.YAML()
		if err != nil {
			t.Fatal(err)
		}
		sets, err := schema.ParseRules("imported", file)
		sameRule := func(a, b schema.Rule) bool {
			a.Scope, a.Shed, a.Mode = b.Scope, b.Shed, b.Mode // the loader fills in defaults
			if a.Quota != nil {
				a.Quota.Counts = ""
			}
			read, _ := json.Marshal(a)
			written, _ := json.Marshal(b)
			return bytes.Equal(read, written)
		}
		same := func(a, b schema.RuleSet) bool {
			return a.Service == b.Service && slices.EqualFunc(a.Rules, b.Rules, sameRule)
		}
		if err != nil || !slices.EqualFunc(sets, result.Services, same) {
			t.Errorf("%+v was written as\n%s\nand read as %+v, %v", result.Services, file, sets, err)
		}
	})
}
