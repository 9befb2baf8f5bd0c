package descriptor

import (
	"strings"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/match"
)

func mapper(t *testing.T, m Mapping) *Mapper {
	t.Helper()
	mapper, err := New(m)
	if err != nil {
		t.Fatal(err)
	}
	return mapper
}

type pair [2]string

func entriesOf(pairs []pair) (entries []schema.Entry) {
	for _, p := range pairs {
		entries = append(entries, schema.Entry{Key: p[0], Value: p[1]})
	}
	return entries
}

func (m *Mapper) bucket(domain string, pairs []pair) schema.Bucket {
	caller, procedure := m.Names(entriesOf(pairs), Secrets{})
	return schema.Bucket{Service: m.Service(domain, entriesOf(pairs)), Caller: caller, Procedure: procedure}
}

func TestSecretsGoIntoNamesAsDigests(t *testing.T) {
	m, hidden := mapper(t, Mapping{CallerKeys: []string{"caller", "user", "token"}}), schema.Digest("v")
	for _, c := range []struct {
		key               string
		needs             map[string]bool
		caller, procedure string
	}{
		{"api_key", nil, "", "api_key=" + hidden},
		{"generic_key", nil, "", "generic_key=v"},
		{"token", map[string]bool{"caller": false}, hidden, ""},
		{"account", map[string]bool{"account": true}, "", "account=" + hidden},
		{"plan", map[string]bool{"plan": false}, "", "plan=v"},
		{"remote_address", map[string]bool{"address": true}, "", "remote_address=" + hidden},
		{"user", map[string]bool{"user": true}, hidden, ""},
		{"user", map[string]bool{"user": true, "caller": false}, "v", ""},
		{"caller", map[string]bool{"caller": true}, "v", ""},
	} {
		if caller, procedure := m.Names([]schema.Entry{{Key: c.key, Value: "v"}}, Secrets{Needs: c.needs}); caller != c.caller || procedure != c.procedure {
			t.Errorf("%s under %v is %q %q, want %q %q", c.key, c.needs, caller, procedure, c.caller, c.procedure)
		}
	}
}

func TestAMethodEntryGoesToTheRoutesIfAnyHasAMethod(t *testing.T) {
	byMethod, plain := mapper(t, Mapping{Routes: []string{"POST /orders"}}), mapper(t, Mapping{})
	for want, got := range map[string]schema.Bucket{
		"POST /orders":        byMethod.bucket("shop", []pair{{"method", "POST"}, {"procedure", "/orders/"}}),
		"/orders":             byMethod.bucket("shop", []pair{{"procedure", "/orders"}, {"method", "GET"}}),
		"method=POST":         byMethod.bucket("shop", []pair{{"method", "POST"}}),
		"/orders|method=POST": plain.bucket("shop", []pair{{"procedure", "/orders"}, {"method", "POST"}}),
	} {
		if got.Procedure != want {
			t.Errorf("got %q, want %q", got.Procedure, want)
		}
	}
}

func TestDefaultNames(t *testing.T) {
	m := mapper(t, Mapping{Routes: []string{"/users/{id}"}})
	for _, c := range []struct {
		entries           []pair
		caller, procedure string
	}{
		{[]pair{{"caller", "eats"}}, "eats", ""},
		{[]pair{{"procedure", "/a/..//%67eocode?q=1"}, {"caller", "eats"}}, "eats", "/geocode"},
		{[]pair{{"procedure", "/users/7"}}, "", "/users/{id}"},
		{[]pair{{"procedure", "Maps::geocode"}}, "", "Maps::geocode"},
		{[]pair{{"remote_address", "10.0.0.7"}}, "", "remote_address=10.0.0.7"},
		{[]pair{{"plan", "free"}, {"procedure", "/geocode"}, {"tier", ""}}, "", "/geocode|plan=free|tier="},
		{[]pair{{"caller", "a"}, {"caller", "b"}}, "a", "caller=b"},
		{[]pair{{"a=b", "100%|c=d"}}, "", "a%3Db=100%25%7Cc=d"},
	} {
		if got, want := m.bucket("maps", c.entries), (schema.Bucket{Service: "maps", Caller: c.caller, Procedure: c.procedure}); got != want {
			t.Errorf("%q is %+v, want %+v", c.entries, got, want)
		}
	}
}

func TestDifferentDescriptorsGetDifferentNames(t *testing.T) {
	m, long := mapper(t, Mapping{}), strings.Repeat("é", 200)
	seen := map[schema.Bucket][]pair{}
	for _, entries := range [][]pair{
		{{"a", "b"}}, {{"procedure", "a=b"}}, {{"/a", "b"}}, {{"procedure", "/a=b"}},
		{{"a", "b"}, {"c", "d"}}, {{"c", "d"}, {"a", "b"}}, {{"a", "b|c=d"}}, {{"a", "b%7Cc=d"}}, {{"a=b|c", "d"}},
		{{"procedure", "/x"}, {"a", "b"}}, {{"procedure", "/x|a=b"}}, {{"procedure", "/x%257Ca=b"}},
		{{"a", "b*"}}, {{"a", "b%2A"}}, {{"token", long + "1"}}, {{"token", long + "2"}}, {{"id", long + "1"}}, {{"id", long + "2"}},
	} {
		b := m.bucket("maps", entries).Clean()
		if other, taken := seen[b]; taken {
			t.Errorf("%q and %q are both %q", other, entries, b.Procedure)
		}
		seen[b] = entries
	}
}

func TestOtherKeysReplaceTheDefaults(t *testing.T) {
	m := mapper(t, Mapping{ServiceKeys: []string{"cluster"}, CallerKeys: []string{"source", " user"}})
	got := m.bucket("mesh", []pair{{"cluster", "maps"}, {"user", "ann"}, {"caller", "x"}, {"procedure", "/p"}})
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

func TestNoCredentialOrQueryStringReachesAName(t *testing.T) {
	m := mapper(t, Mapping{})
	for keys, hidden := range map[string]bool{
		"jwt auth X-Auth oauth basicAuth auth_header bearer session session_id JSESSIONID credentials x-jwt-assertion": true,
		"author authority :authority auth_type x-auth-user jwt_sub session_type user_id":                               false,
	} {
		for key := range strings.FieldsSeq(keys) {
			if got := m.bucket("d", []pair{{key, "s3"}}).Procedure; (got != key+"=s3") != hidden {
				t.Errorf("%s is named %q", key, got)
			}
		}
	}
	const url = "https://a/b?t=s3"
	want := "https://a/b?" + schema.Digest(url)
	if got := m.bucket("d", []pair{{"caller", url}, {"procedure", url}, {"referer", url}}); got.Caller != want || got.Procedure != want+"|referer="+want {
		t.Errorf("got %+v", got)
	}
}

type spelledRules struct {
	needs   map[string]bool
	spelled *match.Spelled
}

func (r spelledRules) QuotaAttributes(string) map[string]bool { return r.needs }

func (r spelledRules) Spelled(_, key, value string) (string, bool) {
	return r.spelled.Start(key, value)
}

func TestANameKeepsOnlyWhatRulesSpellOut(t *testing.T) {
	sets, err := schema.ParseRules("r.yaml", []byte(`{service: d, rules: [
  {name: a, descriptor: [PATH], match: {PATH: [/api/*, /home]}, quota: 1/h},
  {name: b, procedures: ["url=/s?q=1", "url=/t?q=*", jwt=old, PATH=/limited], limit: 1}]}`))
	if err != nil {
		t.Fatal(err)
	}
	secrets := SecretsOf(spelledRules{map[string]bool{"PATH": true}, match.NewSpelled(sets[0].Rules)}, "d")
	for entry, shown := range map[pair]string{
		{"PATH", "/api/v1?token=s3"}: "/api/", {"PATH", "/reset/s3"}: "", {"PATH", "/home"}: "/home", {"PATH", "/limited"}: "/limited",
		{"url", "/s?q=1"}: "/s?q=1", {"url", "/t?q=s3"}: "/t?q=", {"jwt", "old"}: "old",
	} {
		if shown != entry[1] {
			shown += schema.Digest(entry[1])
		}
		if _, got := mapper(t, Mapping{}).Names(entriesOf([]pair{entry}), secrets); got != entry[0]+"="+shown {
			t.Errorf("%q is named %q, want it to end in %q", entry, got, shown)
		}
	}
}
