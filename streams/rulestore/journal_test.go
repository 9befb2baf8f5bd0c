package rulestore

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
)

func get(t *testing.T, s *Store) Document {
	t.Helper()
	doc, err := s.Get(t.Context(), "maps")
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func limits(doc Document) string {
	var parts []string
	for _, e := range doc.Rules {
		parts = append(parts, fmt.Sprint(e.Name, "=", e.Limit))
	}
	return strings.Join(parts, " ")
}

func written(t *testing.T, doc Document, change Change, at int64, rules ...schema.Rule) Document {
	t.Helper()
	doc, _, err := doc.with(rules, change, time.Unix(at, 0).UTC())
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestRollbackGoesPastTheConfiguratorAndLeavesOtherSources(t *testing.T) {
	s := connect(t, natstest.Start(t))
	replace(t, s, byFile, "maps", rule("a", 1), rule("b", 2))
	replace(t, s, byFile, "maps", rule("a", 10), rule("c", 3))
	replace(t, s, byThrottle, "maps", rule("incident", 5))
	for i := range history + 1 {
		if err := s.Generate(t.Context(), get(t, s), []Entry{{Rule: rule("rlc", float64(i+1))}}, ""); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{"a=1 b=2 incident=5 rlc=65", "incident=5 rlc=65"} {
		doc := get(t, s)
		to, err := doc.Journal.Previous()
		if err == nil {
			_, err = s.Rollback(t.Context(), doc, to, Change{Author: "cy"})
		}
		if got := limits(get(t, s)); err != nil || got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	}
	stale := get(t, s)
	if _, err := stale.Journal.Previous(); !errors.Is(err, errNothingToUndo) {
		t.Errorf("with all undone: %v", err)
	}
	if _, err := s.Rollback(t.Context(), stale, 2, byFile); err != nil || limits(get(t, s)) != "a=10 c=3 incident=5 rlc=65" {
		t.Errorf("going forward again gave %s, %v", limits(get(t, s)), err)
	}
	if _, err := s.Rollback(t.Context(), stale, 1, byFile); !errors.Is(err, errOvertaken) {
		t.Errorf("a rollback over a change that it had not seen: %v", err)
	}
}

func TestAnyWriteClearsThrottlesThatHaveEnded(t *testing.T) {
	s := connect(t, natstest.Start(t))
	ended := schema.Rule{Name: "ended", Expires: time.Now().Add(-time.Second)}
	for name, write := range map[string]func(){
		"a file": func() { replace(t, s, byFile, "maps", rule("a", 1)) },
		"the configurator": func() {
			if err := s.Generate(t.Context(), get(t, s), nil, ""); err != nil {
				t.Error(err)
			}
		},
	} {
		replace(t, s, byThrottle, "maps", ended, rule("live", 5))
		write()
		if left := get(t, s).RulesOf(SourceThrottle); len(left) != 1 || left[0].Name != "live" {
			t.Errorf("%s left %+v", name, left)
		}
	}
}

func TestTheJournalIsBounded(t *testing.T) {
	doc := newDocument("maps")
	for _, change := range []Change{byFile, byThrottle} {
		for i := range maxRecords + 6 {
			doc = written(t, doc, change, 0, rule(string(change.Source), float64(i+1)))
		}
	}
	if rules, err := doc.RulesAt(6); err != nil || rules[0].Limit != 6 || len(doc.Journal.Records) != 2*maxRecords {
		t.Errorf("the earliest revision gave %+v, %v, of %d records", rules, err, len(doc.Journal.Records))
	}
	if _, err := doc.RulesAt(5); !errors.Is(err, ErrRefused) {
		t.Errorf("a forgotten revision gave %v", err)
	}

	large := func(n int, limit float64) (rules []schema.Rule) {
		long := schema.Pattern(strings.Repeat("p", 250))
		for i := range n {
			rules = append(rules, schema.Rule{Name: fmt.Sprint(i), Limit: limit, Procedures: schema.Patterns{long, long, long}})
		}
		return rules
	}
	doc = written(t, written(t, doc, byFile, 0, large(200, 1)...), byFile, 0, large(200, 2)...)
	before := doc.Journal.Latest() - 1
	if rules, err := written(t, doc, byThrottle, 0).RulesAt(before); err != nil || rules[0].Limit != 1 {
		t.Errorf("a large change, after a throttle: %v", err)
	}
	doc = written(t, doc, byFile, 0, large(999, 3)...)
	if _, err := doc.encode(); err != nil || doc.Journal.Floor != doc.Journal.Latest() {
		t.Errorf("rules that leave no room for their record: %v, floor %d", err, doc.Journal.Floor)
	}
}

func TestTheJournalIsRestoredWithItsRules(t *testing.T) {
	lost := written(t, written(t, newDocument("maps"), byFile, 1, rule("a", 1)), byFile, 2, rule("a", 2))
	doc := written(t, newDocument("maps"), byThrottle, 3, rule("incident", 5)).restoring(lost)
	if rules, err := doc.RulesAt(1); err != nil || rules[0].Limit != 1 || doc.Journal.Latest() != 3 {
		t.Errorf("got %+v, %v, from %+v", rules, err, doc.Journal)
	}
}

// The sample must stay readable for ever.
func TestJournalFormatVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1-journal.json")
	if err != nil {
		t.Fatal(err)
	}
	want := written(t, newDocument("maps"), Change{Source: SourceFile, Origin: "/etc/grl"}, 0, rule("a", 1))
	want = written(t, want, Change{Source: SourceFile, Author: "ana", Reason: "wrong", rollbackTo: new(uint64(0))}, 60)
	want.Rules = []Entry{}
	if got, err := decode("maps", sample, true); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
