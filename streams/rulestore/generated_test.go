package rulestore

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/streams/natstest"
)

// The sample has every field of state version 1, which must stay readable for ever.
func TestStateVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1-state.json")
	if err != nil {
		t.Fatal(err)
	}
	doc, err := decode("maps", sample, true)
	if err != nil {
		t.Fatal(err)
	}
	if s := doc.Rules[0].State; s.Stage != StagePartial || s.Watch.Good.Limit != 120 || s.Why.Peak != 40 || s.Setback.Hurt[0].Caller != "eats" {
		t.Errorf("got %+v", s)
	}
	if got, err := doc.encode(); err != nil || string(got) != strings.Join(strings.Fields(string(sample)), "") {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func generate(t *testing.T, s *Store, base Document, limit float64, stage Stage) error {
	return s.Generate(t.Context(), base, []Entry{{Rule: rule("made", limit), State: &State{Version: StateVersion, Stage: stage}}}, "")
}

func only(t *testing.T, s *Store) Document {
	t.Helper()
	docs, err := s.List(t.Context())
	if err != nil || len(docs) != 1 {
		t.Fatalf("got %v, %v", docs, err)
	}
	return docs[0]
}

func TestGenerateNeedsTheLatestDocumentAndAFreeName(t *testing.T) {
	t.Parallel()
	s := connect(t, natstest.Start(t))
	replace(t, s, byFile, "maps", rule("a", 1))
	old := only(t, s)
	replace(t, s, byFile, "maps", rule("made", 1))
	if err := generate(t, s, old, 2, StageSoaking); !errors.Is(err, ErrStale) {
		t.Errorf("on an old document, got %v", err)
	}
	if err := generate(t, s, only(t, s), 2, StageSoaking); !errors.Is(err, ErrRefused) {
		t.Errorf("with a person's name, got %v", err)
	}
}

func TestALostRolloutOutranksOneThatStartedOver(t *testing.T) {
	t.Parallel()
	lostStore, s := connect(t, natstest.Start(t)), connect(t, natstest.Start(t))
	if err := errors.Join(generate(t, lostStore, Document{Service: "maps"}, 1, StageEnforced), generate(t, s, Document{Service: "maps"}, 2, StageSoaking)); err != nil {
		t.Fatal(err)
	}
	lost := only(t, lostStore)
	if err := generate(t, s, lost, 3, StageEnforced); !errors.Is(err, ErrStale) {
		t.Errorf("with the same revision of another store, got %v", err)
	}
	restore := func(limit float64) {
		t.Helper()
		f := follower{Store: s, docs: documents{"maps": lost}}
		if err := f.restore(t.Context()); err != nil {
			t.Fatal(err)
		}
		if e := only(t, s).Rules[0]; e.Limit != limit || e.State.Stage != StageEnforced {
			t.Fatalf("got %g and %+v", e.Limit, e.State)
		}
	}
	restore(1)
	// A write that builds on the restored state stands against a slower follower.
	if err := generate(t, s, only(t, s), 4, StageEnforced); err != nil {
		t.Fatal(err)
	}
	restore(4)
}

func TestRoomIsWhatSchemaAllows(t *testing.T) {
	room, _ := Document{}.Room()
	set := schema.RuleSet{Service: "maps"}
	for i := range room + 1 {
		set.Rules = append(set.Rules, rule(fmt.Sprint(i), 1))
	}
	over := Check(set)
	set.Rules = set.Rules[:room]
	if err := Check(set); err != nil || over == nil {
		t.Errorf("%d rules gave %v, and one more gave %v", room, err, over)
	}
}
