package descriptor

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
)

// Joined entries can be read back from their name, so no two descriptors share one.
func FuzzJoin(f *testing.F) {
	f.Add("plan", "free", "account", "7")
	f.Add("/a=b", "c|d=e", "%7C", "")
	f.Add("id", strings.Repeat("é", 200), "k", "\xff")
	mapper, err := New(Mapping{})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 string) {
		entries := []pair{{key1, value1}, {key2, value2}}
		if mapper.Role(key1) != Joined || mapper.Role(key2) != Joined || schema.IsCredential(key1) || schema.IsCredential(key2) || strings.Contains(value1+value2, "?") {
			return
		}
		name := mapper.bucket("maps", entries).Procedure
		if strings.HasPrefix(name, "/") {
			t.Fatalf("%q became %q", entries, name)
		}
		var got []pair
		for part := range strings.SplitSeq(name, Separator) {
			key, value, _ := strings.Cut(part, "=")
			key, _ = url.PathUnescape(key)
			value, _ = url.PathUnescape(value)
			got = append(got, pair{key, value})
		}
		if !slices.Equal(got, entries) {
			t.Errorf("%q became %q, which reads as %q", entries, name, got)
		}
	})
}
