package descriptor

import (
	"strings"
	"testing"

	"github.com/grl/grl/schema"
)

func mapper(t *testing.T, m Mapping) *Mapper {
	t.Helper()
	mapper, err := New(m)
	if err != nil {
		t.Fatal(err)
	}
	return mapper
}

func TestDefaultNames(t *testing.T) {
	m := mapper(t, Mapping{Routes: []string{"/users/{id}"}})
	for _, c := range []struct {
		entries           []Entry
		caller, procedure string
	}{
		{[]Entry{{"caller", "eats"}}, "eats", ""},
		{[]Entry{{"procedure", "/a/..//%67eocode?q=1"}, {"caller", "eats"}}, "eats", "/geocode"},
		{[]Entry{{"procedure", "/users/7"}}, "", "/users/{id}"},
		{[]Entry{{"procedure", "Maps::geocode"}}, "", "Maps::geocode"},
		{[]Entry{{"remote_address", "10.0.0.7"}}, "", "remote_address=10.0.0.7"},
		{[]Entry{{"plan", "free"}, {"procedure", "/geocode"}, {"tier", ""}}, "", "/geocode|plan=free|tier="},
		{[]Entry{{"caller", "a"}, {"caller", "b"}}, "a", "caller=b"},
		{[]Entry{{"a=b", "100%|c=d"}}, "", "a%3Db=100%25%7Cc=d"},
	} {
		if got, want := m.Bucket("maps", c.entries), (schema.Bucket{Service: "maps", Caller: c.caller, Procedure: c.procedure}); got != want {
			t.Errorf("%q is %+v, want %+v", c.entries, got, want)
		}
	}
}

func TestDifferentDescriptorsGetDifferentNames(t *testing.T) {
	m, long := mapper(t, Mapping{}), strings.Repeat("é", 200)
	seen := map[schema.Bucket][]Entry{}
	for _, entries := range [][]Entry{
		{{"a", "b"}}, {{"procedure", "a=b"}}, {{"/a", "b"}}, {{"procedure", "/a=b"}},
		{{"a", "b"}, {"c", "d"}}, {{"c", "d"}, {"a", "b"}}, {{"a", "b|c=d"}}, {{"a", "b%7Cc=d"}}, {{"a=b|c", "d"}},
		{{"procedure", "/x"}, {"a", "b"}}, {{"procedure", "/x|a=b"}}, {{"procedure", "/x%257Ca=b"}},
		{{"a", "b*"}}, {{"a", "b%2A"}}, {{"token", long + "1"}}, {{"token", long + "2"}},
	} {
		b := m.Bucket("maps", entries).Clean()
		if other, taken := seen[b]; taken {
			t.Errorf("%q and %q are both %q", other, entries, b.Procedure)
		}
		seen[b] = entries
	}
}

func TestOtherKeysReplaceTheDefaults(t *testing.T) {
	m := mapper(t, Mapping{ServiceKeys: []string{"cluster"}, CallerKeys: []string{"source", " user"}})
	got := m.Bucket("mesh", []Entry{{"cluster", "maps"}, {"user", "ann"}, {"caller", "x"}, {"procedure", "/p"}})
	if want := (schema.Bucket{Service: "maps", Caller: "ann", Procedure: "/p|caller=x"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAllProblemsOfAMappingAreNamed(t *testing.T) {
	_, err := New(Mapping{ServiceKeys: []string{"", "id"}, CallerKeys: []string{"id"}, Routes: []string{"users"}})
	for _, cause := range []string{"cannot be empty", `"id" can name only one`, `route "users"`} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v lacks %q", err, cause)
		}
	}
}
