package rulestore

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/bus"
	"github.com/grl/grl/streams/natstest"
)

const patience = 10 * time.Second

var (
	byFile     = Change{Source: SourceFile, Author: "ana", Reason: "launch"}
	byThrottle = Change{Source: SourceThrottle, Author: "ben"}
)

func connect(t *testing.T, server *natstest.Server, extra ...nats.Option) *Store {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	nc, err := bus.Connect(server.URL(), t.Name(), quiet, extra...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	store, err := New(nc, Config{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func rule(name string, limit float64) schema.Rule { return schema.Rule{Name: name, Limit: limit} }

func replace(t *testing.T, s *Store, change Change, service string, rules ...schema.Rule) Result {
	t.Helper()
	result, err := s.Replace(t.Context(), schema.RuleSet{Service: service, Rules: rules}, change)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func list(t *testing.T, s *Store) []Document {
	t.Helper()
	docs, err := s.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return docs
}

// rawBucket is the store as another NATS client sees it.
func rawBucket(t *testing.T, s *Store) jetstream.KeyValue {
	t.Helper()
	kv, err := s.provision(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return kv
}

func put(t *testing.T, s *Store, key, value string) {
	t.Helper()
	if _, err := rawBucket(t, s).PutString(t.Context(), key, value); err != nil {
		t.Fatal(err)
	}
}

func TestReplaceRecordsOnlyWhatChanged(t *testing.T) {
	s := connect(t, natstest.Start(t))
	if docs := list(t, s); len(docs) != 0 {
		t.Fatalf("a new store holds %v", docs)
	}
	first := replace(t, s, byFile, "maps", rule("kept", 1), rule("raised", 2), rule("gone", 3))
	before := list(t, s)[0].Rules

	spelledOut := schema.Rule{Name: "kept", Limit: 1, Scope: schema.ScopeGlobal, Callers: schema.Patterns{}}
	if again := replace(t, s, byFile, "maps", rule("gone", 3), rule("raised", 2), spelledOut); !again.Unchanged() || again.Revision != first.Revision {
		t.Errorf("the same rules in another order gave %+v after %+v", again, first)
	}

	got := replace(t, s, Change{Source: SourceFile, Author: "cy"}, "maps", rule("kept", 1), rule("raised", 20), rule("new", 4))
	want := Result{"maps", []string{"new"}, []string{"raised"}, []string{"gone"}, first.Revision + 1}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	after := list(t, s)[0].Rules
	if !reflect.DeepEqual(after[0], before[1]) || after[0].Author != "ana" || after[0].Reason != "launch" {
		t.Errorf("the unchanged rule went from %+v to %+v", before[1], after[0])
	}
	if after[2].Author != "cy" || !after[2].Changed.After(before[2].Changed) {
		t.Errorf("the changed rule went from %+v to %+v", before[2], after[2])
	}
}

func TestASourceTouchesOnlyItsOwnRules(t *testing.T) {
	s := connect(t, natstest.Start(t))
	replace(t, s, byThrottle, "maps", rule("incident", 5))
	replace(t, s, byFile, "maps", rule("total", 100))

	_, err := s.Replace(t.Context(), schema.RuleSet{Service: "maps", Rules: []schema.Rule{rule("incident", 9)}}, byFile)
	if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), `source is "throttle"`) {
		t.Errorf("taking a throttle's name: %v", err)
	}
	if got := replace(t, s, byFile, "maps"); !reflect.DeepEqual(got.Removed, []string{"total"}) {
		t.Errorf("clearing gave %+v", got)
	}
	if rules := list(t, s)[0].Rules; len(rules) != 1 || rules[0].Limit != 5 || rules[0].Source != SourceThrottle {
		t.Errorf("left %+v", rules)
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	const writers, each = 6, 8
	server := natstest.Start(t)
	var wg sync.WaitGroup
	for w := range writers {
		s := connect(t, server)
		wg.Go(func() {
			for i := range each {
				_, err := s.Update(t.Context(), "maps", byThrottle, func(doc Document) ([]schema.Rule, error) {
					return append(doc.RulesOf(SourceThrottle), rule(fmt.Sprint(w, "-", i), 1)), nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if got := len(list(t, connect(t, server))[0].Rules); got != writers*each {
		t.Errorf("got %d rules, want %d", got, writers*each)
	}
}

func TestAnyServiceNameIsOneKey(t *testing.T) {
	s := connect(t, natstest.Start(t))
	names := []string{">", "a b", "a.*.b", "identity", strings.Repeat("é", 64)}
	for _, name := range names {
		replace(t, s, byFile, name, rule("r", 1))
	}
	var got []string
	for _, doc := range list(t, s) {
		got = append(got, doc.Service)
	}
	if !reflect.DeepEqual(got, names) {
		t.Errorf("got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	s := connect(t, natstest.Start(t))
	var huge []schema.Rule
	for i := range 1000 {
		long := schema.Pattern(strings.Repeat("p", 250))
		huge = append(huge, schema.Rule{Name: fmt.Sprint(i), Procedures: schema.Patterns{long, long, long, long}})
	}
	for want, set := range map[string]schema.RuleSet{
		"the most is 1000000":   {Service: "maps", Rules: huge},
		"below the least limit": {Service: "maps", Rules: []schema.Rule{rule("r", 0.5)}},
		"the most is 128":       {Service: strings.Repeat("s", 5000)},
	} {
		_, err := s.Replace(t.Context(), set, byFile)
		for _, err := range []error{err, Check(set)} {
			if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
	if docs := list(t, s); len(docs) != 0 {
		t.Errorf("stored %v", docs)
	}
}

func TestAWriterKeepsOffFieldsThatItWouldLose(t *testing.T) {
	s := connect(t, natstest.Start(t))
	put(t, s, "service.maps", `{"version":1,"service":"maps","writes":{"rlc":{}},"rules":[{"name":"r","limit":7,"source":"rlc","later":1}]}`)
	if got := list(t, s)[0].Rules[0].Limit; got != 7 {
		t.Errorf("a reader got the limit %v", got)
	}
	if _, err := s.Replace(t.Context(), schema.RuleSet{Service: "maps"}, byFile); !errors.Is(err, ErrUnreadable) {
		t.Errorf("a writer got %v", err)
	}
}

// The sample is what release 1 stored. It must stay readable for ever.
func TestFormatVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	day := func(d int) time.Time { return time.Date(2030, 1, d, 12, 0, 0, 0, time.UTC) }
	want := Document{
		Version: 1, Service: "maps",
		Rules: []Entry{
			{Rule: schema.Rule{
				Name: "capacity", Limit: 20000, Scope: schema.ScopeRegional, Mode: schema.ModeEnforce,
				Where: schema.Places{"us", "eu/a"}, EnforceIn: schema.Places{"us"}, Shed: schema.ShedFair,
				Priority: []schema.Tier{{Callers: schema.Patterns{"dispatch"}, Procedures: schema.Patterns{"/eta"}}},
			}, Source: SourceFile, Changed: day(1), Author: "ana", Reason: "launch"},
			{Rule: schema.Rule{
				Name: "incident", Callers: schema.Patterns{"batch-*"}, Procedures: schema.Patterns{"/geocode"},
				Scope: schema.ScopeGlobal, Mode: schema.ModeShadow, Per: schema.PerCaller, Expires: day(3), Shed: schema.ShedEqual,
			}, Source: SourceThrottle, Changed: day(2)},
		},
		Writes: map[Source]Write{SourceFile: {At: day(1), Origin: "/etc/grl/rules"}, SourceThrottle: {At: day(2), Restored: true}},
	}
	if got, err := decode("maps", sample, true); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := want.encode(); err != nil || string(got) != strings.Join(strings.Fields(string(sample)), "") {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func TestTheLaterOfTwoRememberedStatesIsRestored(t *testing.T) {
	state := func(limit float64, at int64) Document {
		doc, _, err := newDocument("maps").with([]schema.Rule{rule("r", limit)}, byFile, time.Unix(at, 0))
		if err != nil {
			t.Fatal(err)
		}
		return doc
	}
	stale, fresh, empty := state(1, 100), state(2, 200), newDocument("maps")
	for name, doc := range map[string]Document{
		"stale first": empty.restoring(stale).restoring(fresh),
		"fresh first": empty.restoring(fresh).restoring(stale),
		"a write to the new store, by a slow clock": state(2, 50).restoring(stale),
	} {
		if len(doc.Rules) != 1 || doc.Rules[0].Limit != 2 {
			t.Errorf("%s: got %+v", name, doc.Rules)
		}
	}
}

// A write that changes nothing is judged by a read alone, so that must be current.
func TestOnlyTheLeaderOfTheStoreAnswersReads(t *testing.T) {
	s := connect(t, natstest.Start(t))
	replace(t, s, byFile, "maps", rule("a", 1))
	stream, err := s.js.Stream(t.Context(), streamName)
	if err != nil {
		t.Fatal(err)
	}
	if stream.CachedInfo().Config.AllowDirect {
		t.Error("any copy may answer")
	}
}

func TestADocumentTooLargeForTheBucketIsARefusal(t *testing.T) {
	s := connect(t, natstest.Start(t))
	if _, err := s.js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bucket, MaxValueSize: 100}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Replace(t.Context(), schema.RuleSet{Service: "maps", Rules: []schema.Rule{rule("a", 1)}}, byFile); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, which would be retried", err)
	}
}
