package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/grl/grl/schema"
)

// A Broadcast is a ratio message as a controller writes it. A client that has
// the rules decides by Control, and any other reader by the ratios.
type Broadcast struct {
	schema.Ratios
	Control *Control `json:"control,omitempty"`
}

// Control is what a client needs to count what each budget spends.
type Control struct {
	Rules RulesPart `json:"rules"`
	// Clients is how many report the service, in all zones that the controller hears.
	// The other two count those of the zone's region, and of the zone.
	Clients       int `json:"clients"`
	RegionClients int `json:"region_clients,omitempty"`
	ZoneClients   int `json:"zone_clients,omitempty"`
	// AgeMillis is the age of the zone's totals, so that a client knows which of
	// its reports is in each Demand.
	AgeMillis int64 `json:"age_ms"`
	// Ask has every client report at once, so that an overload can be proven.
	Ask        bool        `json:"ask,omitempty"`
	Allowances []Allowance `json:"allowances,omitempty"`
}

// ClientsIn returns how many clients share a budget of this scope: at least one.
func (c *Control) ClientsIn(scope schema.Scope) int {
	switch scope {
	case schema.ScopeZonal:
		return max(1, c.ZoneClients)
	case schema.ScopeRegional:
		return max(1, c.RegionClients)
	default:
		return max(1, c.Clients)
	}
}

// An Allowance is what one group may pass, in all clients together. A group has
// one during an overload of its budget, and for some seconds after.
type Allowance struct {
	Group
	// Rate is what it may pass a second, and Demand what it is offered.
	Rate   float64 `json:"rate"`
	Demand float64 `json:"demand"`
	// Drop is its drop ratio. It is above 0 just while the group is being cut to Rate.
	Drop float64 `json:"drop,omitempty"`
	// Pass is the share to pass at a client that sees too few requests for credit.
	Pass float64 `json:"pass"`
	// Exempt means that clients apply only their ceilings: those are enough, or the
	// group is a caller that the allowance of its common group must not touch.
	Exempt bool `json:"exempt,omitempty"`
}

// Ratio returns the share of the group's requests that pass, on average.
func (a *Allowance) Ratio() float64 {
	if a == nil {
		return 1
	}
	return 1 - a.Drop
}

// Over reports whether the group is being cut.
func (a *Allowance) Over() bool { return a != nil && a.Drop > 0 }

// A RulesPart names a service's rules, and may carry a piece of them. Whole, they
// are a JSON list in the order that they apply, each with the limit now in force.
type RulesPart struct {
	Digest string `json:"digest"`
	Size   int    `json:"size"`
	Offset int    `json:"offset,omitempty"`
	Data   []byte `json:"data,omitempty"`
}

const (
	// RulesPartBytes is the most that one message carries of the rules.
	RulesPartBytes = 96 << 10
	// The rule store holds a quarter of this for a service.
	maxRulesBytes = 4 << 20
)

// SplitRules returns the parts that carry rules: at least one.
func SplitRules(rules []schema.Rule) []RulesPart {
	// Only a limit that is no number can fail, and no checked rule has one.
	data, _ := encodeJSON(rules)
	var parts []RulesPart
	name := digest(data)
	for piece := range slices.Chunk(data, RulesPartBytes) {
		parts = append(parts, RulesPart{Digest: name, Size: len(data), Offset: len(parts) * RulesPartBytes, Data: piece})
	}
	return parts
}

func digest(data []byte) string { return strconv.FormatUint(xxhash.Sum64(data), 36) }

// A RulesJoiner puts rules together from their parts. The zero value is ready.
type RulesJoiner struct {
	digest string
	data   []byte
}

// Add takes the next part, and returns the rules once they are whole. After a
// lost part it waits for the first one again.
func (j *RulesJoiner) Add(p RulesPart) (rules []schema.Rule, whole bool) {
	if p.Digest != j.digest {
		*j = RulesJoiner{digest: p.Digest}
	}
	if p.Offset == len(j.data) {
		j.data = append(j.data, p.Data...)
	}
	if len(j.data) < p.Size {
		return nil, false
	}
	data := j.data
	*j = RulesJoiner{}
	if digest(data) != p.Digest || json.Unmarshal(data, &rules) != nil {
		return nil, false
	}
	return rules, !slices.ContainsFunc(rules, func(r schema.Rule) bool { return !within(r.Limit, MaxGroupRate) })
}

// EncodeBroadcast writes a broadcast as JSON. Its list of ratios must not be nil.
func EncodeBroadcast(m *Broadcast) ([]byte, error) { return encodeJSON(m) }

// DecodeBroadcast reads and checks a broadcast, or a plain ratio message.
func DecodeBroadcast(data []byte) (*Broadcast, error) {
	m := new(Broadcast)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if err := errors.Join(checkRatios(&m.Ratios), m.Control.check()); err != nil {
		return nil, err
	}
	return m, nil
}

func (c *Control) check() error {
	if c == nil {
		return nil
	}
	if c.Rules.Digest == "" || c.Rules.Size > maxRulesBytes || min(c.Clients, c.RegionClients, c.ZoneClients) < 0 || c.AgeMillis < 0 || c.AgeMillis > MaxTTL.Milliseconds() {
		return errors.New("control has no rules, or a size or age out of range")
	}
	for _, a := range c.Allowances {
		if !within(a.Rate, MaxGroupRate) || !within(a.Demand, MaxGroupRate) || !within(a.Drop, 1) || !within(a.Pass, 1) {
			return fmt.Errorf("an allowance of rule %.140q is out of range", a.Rule)
		}
	}
	return nil
}
