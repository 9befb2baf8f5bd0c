package ruleops

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/services/internal/live"
	"github.com/grl/grl/streams/rulestore"
)

func parseRules(t *testing.T, rules ...string) schema.RuleSet {
	t.Helper()
	sets, err := schema.ParseRules("r.yaml", []byte("service: api\nrules: [{"+strings.Join(rules, "}, {")+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	return sets[0]
}

func givens(texts string) (given []Given) {
	for _, text := range strings.Fields(texts) {
		given = append(given, ParseGiven(text))
	}
	return given
}

func TestAKeyIsTakenAsPeopleGiveIt(t *testing.T) {
	set := parseRules(t, "name: cap, limit: 5", "name: all, quota: 9/day", "name: ip, quota: 5/h, per: address",
		"name: plan, quota: 5/h, per: header.x-api-key", "name: pair, quota: 5/h, per: [caller, query.tenant], scope: regional",
		"name: near, quota: 5/h, per: host, scope: zonal")
	secret := schema.Digest("c2s=")
	for _, c := range []struct {
		query KeyQuery
		want  string
	}{
		{KeyQuery{}, "all map[];"},
		{KeyQuery{Attributes: givens("address=2001:db8::7")}, "all map[];ip map[address:2001:db8::/64];"},
		{KeyQuery{Attributes: givens("address=192.0.2.7"), OwnOnly: true}, "ip map[address:192.0.2.7];"},
		{KeyQuery{Attributes: givens("192.0.2.7"), OwnOnly: true}, "ip map[address:192.0.2.7];"},
		{KeyQuery{Rule: "all", OwnOnly: true}, "all map[];"},
		{KeyQuery{Rule: "plan", Attributes: givens("c2s=")}, "plan map[header.x-api-key:" + secret + "];"},
		{KeyQuery{Rule: "plan", Attributes: givens("X-Api-Key=c2s=")}, "plan map[header.x-api-key:" + secret + "];"},
		{KeyQuery{Attributes: givens("c2s="), Place: "us/a", OwnOnly: true}, "plan map[header.x-api-key:" + secret + "];near map[host:" + secret + "]us/a;"},
		{KeyQuery{Rule: "pair", Caller: "eats", Attributes: givens("t1"), Place: "us"}, "pair map[caller:eats query.tenant:t1]us;"},
		{KeyQuery{Rule: "pair", Attributes: givens("caller=eats tenant=t1"), Place: "us/a"}, "pair map[caller:eats query.tenant:t1]us;"},

		{KeyQuery{OwnOnly: true}, "error: all requests share the quota all; name it with --rule"},
		{KeyQuery{Rule: "pair", Caller: "eats"}, "error: the quota pair counts for each caller and query.tenant; give query.tenant=VALUE"},
		{KeyQuery{Rule: "near", Attributes: givens("a"), Place: "us"}, "error: the quota near is zonal; give --zone"},
		{KeyQuery{Rule: "cap"}, "error: cap is a limit"},
		{KeyQuery{Rule: "pln"}, `error: api has no quota "pln"; it has all, ip, plan`},
		{KeyQuery{Attributes: givens("adress=1.2.3.4")}, `error: no quota of api looks at "adress"`},
		{KeyQuery{Attributes: givens("host=a host=b")}, "error: host is given twice"},
		{KeyQuery{Attributes: givens("a b")}, "error: only one value"},
		{KeyQuery{Attributes: givens("address=")}, "error: the value of address is empty"},
		{KeyQuery{Rule: "plan", Attributes: givens(secret)}, "error: the quota plan needs header.x-api-key itself"},
	} {
		found, _, err := c.query.Counters(set, time.Now())
		got := ""
		for _, f := range found {
			got += fmt.Sprint(f.Rule.Name, " ", f.Key, f.Place, ";")
		}
		if got != c.want && !strings.HasPrefix(fmt.Sprint("error: ", err), c.want) {
			t.Errorf("%+v: got %q, %v; want %q", c.query, got, err, c.want)
		}
	}
}

func TestExplainShowsTheQuotasAndExceptionsThatApply(t *testing.T) {
	var doc rulestore.Document
	for _, r := range parseRules(t, "name: logins, quota: 5/h, per: address, match: {method: POST}, except: {match: {address: 10.0.0.0/8}}",
		"name: cap, limit: 5, except: {callers: monitor, procedures: /healthz}").Rules {
		doc.Rules = append(doc.Rules, rulestore.Entry{Rule: r})
	}
	for given, want := range map[string]string{
		"":                                  "cap[] logins[address method] []",
		"method=get":                        "cap[] []",
		"method=post address=192.0.2.7":     "cap[] logins[] []",
		"address=10.1.2.3":                  "cap[] [logins]",
		"caller=monitor":                    "cap[] logins[address method] []",
		"caller=monitor procedure=/healthz": "logins[address method] [cap]",
	} {
		e, got := Explain(time.Now(), doc, live.Service{}, "", "", givens(given)...), ""
		for _, r := range e.Rules {
			got += fmt.Sprintf("%s%v ", r.Name, r.DependsOn)
		}
		if got += fmt.Sprint(e.Excepted); got != want {
			t.Errorf("%q: got %q, want %q", given, got, want)
		}
	}
}

func TestAPreviewTakesNoQuotaForALimit(t *testing.T) {
	z := zone("us/a", 500, 100)
	z.Buckets[0].Dropped, z.Buckets[0].Rules = 400, []live.RuleDrops{{Rule: "q", Dropped: 400}}
	before := parseRules(t, "name: cap, limit: 300", "name: q, quota: 5/h, callers: eats").Rules
	after := append(parseRules(t, "name: new, quota: 5/h").Rules, before...)
	c := Change{Edits: rulestore.Diff(before, after), before: before, after: after, at: time.Now()}
	c.Added = []string{"new"}
	c.Predict(live.Service{Name: "api", Zones: []live.Zone{z}})
	const want = "api: of 600/s offered now, the limits drop 0/s before this change and 0/s (0%) after it. Quotas drop a further 400/s now. " +
		"The effect of the change to quota new cannot be predicted"
	if got := c.Preview.Summary("api"); !strings.HasPrefix(got, want) || c.Warning+c.Preview.IdleWarning() != "" {
		t.Errorf("got %q, with the warnings %q and %q", got, c.Warning, c.Preview.IdleWarning())
	}
}

func TestADescriptorPicksTheQuotasThatTheGatewayWould(t *testing.T) {
	set := parseRules(t, "name: keys, descriptor: [api_key], per: api_key, except: {match: {api_key: [own, free]}}, quota: 3/day",
		"name: own, descriptor: [api_key], match: {api_key: own}, quota: 5/day",
		"name: pair, descriptor: [api_key, path], match: {path: '//*/b'}, per: api_key, quota: 5/day",
		"name: slow, descriptor: [user], quota: 1/h", "name: vip, descriptor: [user], match: {user: vip}, quota: 9/h, replaces: slow")
	var doc rulestore.Document
	for _, r := range set.Rules {
		doc.Rules = append(doc.Rules, rulestore.Entry{Rule: r})
	}
	if e := Explain(time.Now(), doc, live.Service{}, "", "", givens("user=u")...); len(e.Rules) != 1 || e.Rules[0].Name != "slow" {
		t.Errorf("explain lists %+v, want only slow", e.Rules)
	}
	for _, c := range []struct{ rule, given, want string }{
		{"", "api_key=own", "own"},
		{"", "api_key=other", "keys"},
		{"", "own", "own"},
		{"", "path=//a/b api_key=own", "pair"},
		{"pair", "api_key=own", "pair"},
		{"", "user=vip", "vip"},
		{"", "user=u", "slow"},
		{"", "api_key=free", ""},
		{"keys", "api_key=own", ""},
		{"", "api_key=own path=/a/b", ""},
		{"", "api_key=own user=u", ""},
	} {
		for _, reset := range []bool{false, true} {
			found, _, err := KeyQuery{Rule: c.rule, Attributes: givens(c.given), OwnOnly: reset}.Counters(set, time.Now())
			got := ""
			for _, f := range found {
				got += f.Rule.Name
			}
			if got != c.want || (err != nil) != (c.want == "") {
				t.Errorf("%+v: got %q, %v", c, got, err)
			}
		}
	}
}

func TestEverySpellingOfAKeyHasOneCounter(t *testing.T) {
	set, now := parseRules(t, "name: q, quota: 5/h, per: [host, method, path, address, header.authorization], match: {path: /h/, header.authorization: 'BEARER x'}"), time.Now()
	counter := func(texts ...string) KeyCounter {
		var q KeyQuery
		for _, text := range texts {
			q.Attributes = append(q.Attributes, ParseGiven(text))
		}
		found, _, err := q.Counters(set, now)
		if err != nil {
			t.Fatal(err)
		}
		return found[0]
	}
	clean := counter("host=a", "method=GET", "path=/h", "address=192.0.2.7", "authorization=Bearer x")
	if got := counter("host=A:1", "method=get", "path=//%68?q=1", "address=::ffff:192.0.2.7", "authorization=bearer  x"); got.Counter != clean.Counter {
		t.Errorf("%v and %v have different counters", got.Key, clean.Key)
	}
}
