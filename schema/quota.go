package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/grl/grl/schema/units"
)

// A Quota makes a rule count requests exactly, in fixed windows, for each key.
type Quota struct {
	// Count is how much each key may use in a window. Zero blocks.
	Count  int64  `json:"count"`
	Window Window `json:"window"`
	// Per lists the attributes whose values make a key. A request that lacks one is
	// not subject to the rule. With none, all requests share one key.
	Per []Attribute `json:"per,omitempty"`
	// Match narrows the rule to requests with these attributes.
	Match Conditions `json:"match,omitempty"`
	// Counts says whether a request uses up its cost, or one.
	Counts Counts `json:"counts,omitempty"`

	// Descriptor, if set, makes this a quota for one shape of Envoy's descriptors. Only
	// such a quota has the other two fields, or can be Unlimited.
	Descriptor DescriptorKeys `json:"descriptor,omitempty"`
	// Replaces names quotas that do not count a request that meets this one.
	Replaces []string `json:"replaces,omitempty"`
	// Metadata is a JSON object that the gateway can hand to Envoy with its answer.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Counts says what a quota counts.
type Counts string

// What can be counted. Empty means CountsCost.
const (
	CountsCost     Counts = "cost"
	CountsRequests Counts = "requests"
)

// maxQuota is the largest count that the RateLimit headers can state.
const maxQuota = 999_999_999_999_999

// Unlimited is the Count of a quota that counts nothing.
const Unlimited = maxQuota + 1

// String returns the count and the window as a rule file gives them, such as 10/min.
func (q *Quota) String() string {
	if q.Count == Unlimited {
		return unlimitedWord
	}
	return strconv.FormatInt(q.Count, 10) + "/" + q.Window.String()
}

const unlimitedWord = "unlimited"

// keys may be asked of the Quota of any rule.
func (q *Quota) keys() DescriptorKeys {
	if q == nil {
		return nil
	}
	return q.Descriptor
}

var quotaSyntax = regexp.MustCompile(`(?i)^(.+?)\s*(?:r|reqs?|requests?)?(?:\s*/|\s+(?:per|an?|every)\s)\s*(.+)$`)

// parseQuota reads a count and a window, such as 10/min or 1,000 a day.
func parseQuota(text string) (count int64, window Window, err error) {
	if strings.EqualFold(text, unlimitedWord) {
		return Unlimited, Second, nil
	}
	parts := quotaSyntax.FindStringSubmatch(strings.Join(strings.Fields(text), " "))
	if parts == nil {
		return 0, 0, fmt.Errorf("%.60q needs a count and a window, as in 10/min, 100000/day or 5/15m", text)
	}
	number, err := units.ParseRate(parts[1])
	switch {
	case err != nil:
		return 0, 0, fmt.Errorf("the count must be a plain number, as in 100000/day: %w", err)
	case number != math.Trunc(number):
		return 0, 0, fmt.Errorf("%.60q is not a whole number; use a longer window", parts[1])
	case number > maxQuota:
		return 0, 0, errQuotaRange
	}
	err = window.UnmarshalText([]byte(parts[2]))
	return int64(number), window, err
}

var errQuotaRange = fmt.Errorf("the count is out of range; want 0 to %d", maxQuota)

func (q *Quota) faults() []fault {
	if q == nil {
		return nil
	}
	faults := []fault{
		{"quota", q.Window.check()},
		{"per", q.Descriptor.checkAttributes(q.Per)},
		{"match", q.Descriptor.checkConditions(q.Match)},
		{"descriptor", q.Descriptor.check()},
		{"replaces", checkEach(q.Replaces, checkRuleName)},
		{"metadata", checkMetadata(q.Metadata)},
		{"counts", checkWord(q.Counts, CountsCost, CountsRequests)},
	}
	if q.Count < 0 || q.Count > Unlimited {
		faults = append(faults, fault{"quota", errQuotaRange})
	}
	return faults
}

var (
	errBothKinds   = errors.New("a rule is a limit or a quota, not both; make two rules")
	errOnlyLimits  = errors.New("only a limit takes this, and this rule is a quota")
	errOnlyQuotas  = errors.New("only a quota looks at attributes; a limit knows callers and procedures, and tells methods apart by a route such as 'POST /orders'")
	errPerOfQuotas = errors.New("a quota lists its attributes in Quota.Per")
)

// mixedKinds finds the fields that belong to the other kind of rule.
func (r *Rule) mixedKinds() (faults []fault) {
	refuseIf := func(mixed bool, field string, err error) {
		if mixed {
			faults = append(faults, fault{field, err})
		}
	}
	if r.Quota == nil {
		for _, e := range r.Except {
			refuseIf(len(e.Match) > 0, "except", errOnlyQuotas)
		}
		return faults
	}
	refuseIf(r.Limit != 0, "limit", errBothKinds)
	refuseIf(r.Schedule != nil, "schedule", errOnlyLimits)
	refuseIf(r.Shed == ShedFair, "shed", errOnlyLimits)
	refuseIf(len(r.Priority) > 0, "priority", errOnlyLimits)
	refuseIf(r.Per != "", "per", errPerOfQuotas)
	return faults
}
