package rulestore

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
	"github.com/grl/grl/streams/polltest"
)

var bothKinds = []schema.Rule{
	canonical(schema.Rule{
		Name: "a-quota", Except: []schema.Exception{{Match: schema.Conditions{"address": {"10.0.0.0/8"}}}},
		Quota: &schema.Quota{Count: 10, Window: 15 * schema.Minute, Per: []schema.Attribute{"address"}, Match: schema.Conditions{"method": {"POST"}}, Counts: schema.CountsRequests},
	}),
	canonical(rule("b-plain", 5)),
	canonical(schema.Rule{Name: "c-excepting", Limit: 7, Except: []schema.Exception{{Callers: schema.Patterns{"big"}}}}),
}

func TestADocumentWithQuotasOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/v1-quotas.json")
	if err != nil {
		t.Fatal(err)
	}
	if doc, err := decode("maps", data, true); err != nil || !reflect.DeepEqual(doc.RuleSet().Rules, bothKinds) {
		t.Errorf("got %+v, %v", doc, err)
	}
}

func TestTheFirstReleaseIsShownNoQuotaOrException(t *testing.T) {
	doc := written(t, Document{Version: documentVersion, Service: "maps", Writes: map[Source]Write{}}, byFile, 1, rule("a-quota", 1))
	doc = written(t, written(t, doc, byFile, 2, bothKinds...), byFile, 3, bothKinds[:2]...)
	data, err := doc.encode()
	if err != nil {
		t.Fatal(err)
	}
	var first struct{ Rules, Journal json.RawMessage }
	if err := json.Unmarshal(data, &first); err != nil {
		t.Fatal(err)
	}
	if seen := string(first.Rules) + string(first.Journal); regexp.MustCompile(`"quota"|except|"limit":0`).MatchString(seen) || !strings.Contains(string(first.Rules), "b-plain") {
		t.Errorf("it reads %s", seen)
	}
	back, err := decode("maps", data, true)
	if err != nil {
		t.Fatal(err)
	}
	if rules, err := back.RulesAt(2); err != nil || !reflect.DeepEqual(rules, bothKinds) {
		t.Errorf("revision 2 has %+v, %v", rules, err)
	}
}

func TestRestoringKeepsQuotasAndExceptions(t *testing.T) {
	s := connect(t, natstest.Start(t))
	replace(t, s, byFile, "maps", bothKinds...)
	<-follow(t, s)
	if err := s.js.DeleteKeyValue(t.Context(), "grl-rules"); err != nil {
		t.Fatal(err)
	}
	polltest.Until(t, "the rules to be restored", func() bool {
		doc, err := s.Get(t.Context(), "maps")
		return err == nil && reflect.DeepEqual(doc.RuleSet().Rules, bothKinds)
	})
}
