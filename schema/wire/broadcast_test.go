package wire_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/bounds"
	"github.com/grl/grl/schema/wire"
)

func someRules() []schema.Rule {
	return []schema.Rule{
		{Name: "no-bots", Callers: schema.Patterns{"bot<*"}},
		{Name: "each", Limit: 1000, Per: schema.PerProcedure, Shed: schema.ShedFair, Scope: schema.ScopeZonal, EnforceIn: schema.Places{"us"}},
	}
}

func broadcast() *wire.Broadcast {
	return &wire.Broadcast{Ratios: *ratios(), Control: &wire.Control{
		Rules: wire.SplitRules(someRules())[0], Clients: 40, AgeMillis: 120, Ask: true,
		Allowances: []wire.Allowance{
			{Group: wire.Group{Rule: "each", Name: "/geocode", Tier: 1, Caller: "eats"}, Rate: 1000, Demand: 1500, Drop: 0.333, Pass: 0.667},
			{Group: wire.Group{Rule: "each", Name: "/eta"}, Pass: 1, Exempt: true},
		},
	}}
}

func TestBroadcastFormat(t *testing.T) {
	data := sample(t, "broadcast.v1.json")
	for _, text := range [][]byte{data, bytes.Replace(data, []byte(`"clients"`), []byte(`"new": [{}], "clients"`), 1)} {
		if got, err := wire.DecodeBroadcast(text); err != nil || !reflect.DeepEqual(got, broadcast()) {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
	}
	var want bytes.Buffer
	if err := json.Compact(&want, data); err != nil {
		t.Fatal(err)
	}
	if got := must(wire.EncodeBroadcast(broadcast())); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("now written as %s", got)
	}
}

func TestBroadcastsAndPlainRatiosReadAsEachOther(t *testing.T) {
	if got, err := wire.DecodeRatios(sample(t, "broadcast.v1.json")); err != nil || !reflect.DeepEqual(got, ratios()) {
		t.Errorf("a broadcast reads as the ratios %+v, %v", got, err)
	}
	if got, err := wire.DecodeBroadcast(sample(t, "ratios.v1.json")); err != nil || !reflect.DeepEqual(got, &wire.Broadcast{Ratios: *ratios()}) {
		t.Errorf("ratios read as the broadcast %+v, %v", got, err)
	}
}

func TestMalformedBroadcastsAreRefused(t *testing.T) {
	checkRefused(t, broadcast, wire.EncodeBroadcast, wire.DecodeBroadcast, map[string]func(*wire.Broadcast){
		"a bad ratio":      func(m *wire.Broadcast) { m.Ratios.Ratios[0].Drop = 2 },
		"no digest":        func(m *wire.Broadcast) { m.Control.Rules.Digest = "" },
		"endless rules":    func(m *wire.Broadcast) { m.Control.Rules.Size = 1 << 30 },
		"negative clients": func(m *wire.Broadcast) { m.Control.Clients = -1 },
		"a negative age":   func(m *wire.Broadcast) { m.Control.AgeMillis = -1 },
		"a great age":      func(m *wire.Broadcast) { m.Control.AgeMillis = wire.MaxTTL.Milliseconds() + 1 },
		"a negative rate":  func(m *wire.Broadcast) { m.Control.Allowances[0].Rate = -1 },
		"a huge demand":    func(m *wire.Broadcast) { m.Control.Allowances[0].Demand = 2 * wire.MaxGroupRate },
		"a drop over 1":    func(m *wire.Broadcast) { m.Control.Allowances[0].Drop = 1.5 },
		"a pass over 1":    func(m *wire.Broadcast) { m.Control.Allowances[1].Pass = 1.5 },
	})
}

// longRules each list so many procedures of the greatest length.
func longRules(rules, procedures int) []schema.Rule {
	list := make([]schema.Rule, rules)
	for i := range list {
		list[i] = schema.Rule{Name: fmt.Sprint("r", i), Limit: 1}
		for j := range procedures {
			list[i].Procedures = append(list[i].Procedures, schema.Pattern(fmt.Sprintf("%03d", j)+strings.Repeat("x", schema.MaxProcedureLen-3)))
		}
	}
	return list
}

func TestRulesAreJoinedDespiteLostAndRepeatedParts(t *testing.T) {
	rules := longRules(4, 256)
	p := wire.SplitRules(rules)
	if len(p) != 3 {
		t.Fatalf("%d parts, want 3", len(p))
	}
	named, spoilt, other := wire.RulesPart{Digest: p[0].Digest, Size: p[0].Size}, p[1], wire.SplitRules(longRules(5, 256))
	spoilt.Data = bytes.ReplaceAll(spoilt.Data, []byte("x"), []byte("y"))
	// In each case the last part, and no other, makes the rules whole.
	for name, parts := range map[string][]wire.RulesPart{
		"in order":           p,
		"repeated":           {p[0], p[0], p[1], p[0], p[1], p[2]},
		"the first is lost":  {p[1], p[2], p[0], p[1], p[2]},
		"the middle is lost": {p[0], p[2], p[0], p[1], p[2]},
		"among heartbeats":   {named, p[0], named, p[1], named, p[2]},
		"after other rules":  {other[0], other[1], p[0], p[1], p[2]},
		"one is spoilt":      {p[0], spoilt, p[2], p[0], p[1], p[2]},
	} {
		var joiner wire.RulesJoiner
		for i, part := range parts {
			if got, whole := joiner.Add(part); whole != (i == len(parts)-1) || whole && !reflect.DeepEqual(got, rules) {
				t.Errorf("%s: part %d gave %d rules, whole=%v", name, i, len(got), whole)
			}
		}
	}
}

func TestNoRulesAreWholeAndAnAbsurdLimitIsNot(t *testing.T) {
	if got, whole := new(wire.RulesJoiner).Add(wire.SplitRules([]schema.Rule{})[0]); !whole || len(got) != 0 {
		t.Errorf("no rules gave %v, whole=%v", got, whole)
	}
	if _, whole := new(wire.RulesJoiner).Add(wire.SplitRules([]schema.Rule{{Name: "r", Limit: -1}})[0]); whole {
		t.Error("a negative limit was accepted")
	}
}

// These take over 1 MiB, which is more than the rule store accepts.
func TestTheLargestRulesReachAClient(t *testing.T) {
	set := schema.RuleSet{Service: "maps", Rules: longRules(bounds.MaxRules, 4)}
	if err := set.Validate(); err != nil {
		t.Fatal(err)
	}
	var joiner wire.RulesJoiner
	var got []schema.Rule
	for _, part := range wire.SplitRules(set.Rules) {
		m := broadcast()
		m.Control.Rules = part
		m, err := wire.DecodeBroadcast(must(wire.EncodeBroadcast(m)))
		if err != nil || len(part.Data) > wire.RulesPartBytes {
			t.Fatalf("a part of %d bytes, of %d: %v", len(part.Data), part.Size, err)
		}
		got, _ = joiner.Add(m.Control.Rules)
	}
	if !reflect.DeepEqual(got, set.Rules) {
		t.Errorf("%d rules arrived, or they differ", len(got))
	}
}

func FuzzRulesJoiner(f *testing.F) {
	part := wire.SplitRules(someRules())[0]
	f.Add(part.Digest, part.Size, 0, part.Data)
	f.Add(part.Digest, -1, -1, part.Data[:9])
	f.Fuzz(func(t *testing.T, digest string, size, offset int, data []byte) {
		var joiner wire.RulesJoiner
		joiner.Add(wire.RulesPart{Digest: digest, Size: size, Offset: offset, Data: data})
		// A bad part may spoil one sending of the rules, but not the next.
		joiner.Add(part)
		if got, whole := joiner.Add(part); !whole || !reflect.DeepEqual(got, someRules()) {
			t.Errorf("got %v, whole=%v", got, whole)
		}
	})
}
