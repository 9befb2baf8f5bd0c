package wire

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/grl/grl/schema"
)

const (
	// MaxChanges is the most that one QuotaCall holds.
	MaxChanges = 512
	// MaxUnits bounds each amount in a message about quotas, so that sums cannot overflow.
	MaxUnits = 1e16
)

// A QuotaKey is the digest of a rule and of the values that it counts by.
type QuotaKey [16]byte

// A Counter is a CounterName that can be compared.
type Counter struct {
	Key    QuotaKey
	Start  int64
	Window schema.Window
	Global bool
}

// End returns when the counter's window ends.
func (c Counter) End() time.Time {
	_, end := c.Window.Around(time.Unix(c.Start, 0))
	return end
}

// Name returns c for a message.
func (c Counter) Name() *CounterName {
	return &CounterName{Key: c.Key[:], Window: int32(c.Window), Start: c.Start, Global: c.Global}
}

// Value returns the counter that a checked message names.
func (n *CounterName) Value() Counter {
	return Counter{Key: QuotaKey(n.Key), Window: schema.Window(n.Window), Start: n.Start, Global: n.Global}
}

func (n *CounterName) valid() bool {
	return len(n.GetKey()) == len(QuotaKey{}) && schema.Window(n.Window).Valid() && n.Start >= 0 && n.Start <= lastSecond
}

var (
	errCounter = errors.New("a counter has a name or an amount out of range")
	// These names go into subjects.
	processSyntax = regexp.MustCompile(`^[0-9A-Za-z]{1,64}$`)
)

func validUnits(n int64) bool { return n >= 0 && n <= MaxUnits }

func decodeVersioned[M any, P interface {
	*M
	proto.Message
	GetVersion() uint32
}](data []byte, check func(P) error) (P, error) {
	m := P(new(M))
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if m.GetVersion() != Version {
		return nil, fmt.Errorf("version %d, want %d", m.GetVersion(), Version)
	}
	return m, check(m)
}

// DecodeQuotaCall reads and checks a QuotaCall.
func DecodeQuotaCall(data []byte) (*QuotaCall, error) {
	return decodeVersioned(data, func(m *QuotaCall) error {
		if !processSyntax.MatchString(m.Client) || len(m.Changes) > MaxChanges {
			return errors.New("a call has no valid client, or too many changes")
		}
		for _, c := range m.Changes {
			if !c.Counter.valid() || !validName(c.Service, schema.MaxServiceLen) ||
				!validUnits(c.Quota) || !validUnits(c.Want) || !validUnits(c.Least) || c.Owed < -MaxUnits || c.Owed > MaxUnits {
				return errCounter
			}
		}
		return nil
	})
}

// DecodeQuotaAnswer reads and checks a QuotaAnswer.
func DecodeQuotaAnswer(data []byte) (*QuotaAnswer, error) {
	return decodeVersioned(data, func(m *QuotaAnswer) error {
		if !processSyntax.MatchString(m.Controller) {
			return errors.New("an answer has no valid controller")
		}
		for _, r := range m.Results {
			if !validUnits(r.Granted) || !validUnits(r.Used) {
				return errCounter
			}
		}
		return nil
	})
}

// DecodeQuotaFreed reads and checks a QuotaFreed.
func DecodeQuotaFreed(data []byte) (*QuotaFreed, error) {
	return decodeVersioned(data, func(m *QuotaFreed) error {
		if !m.Counter.valid() {
			return errCounter
		}
		return nil
	})
}

// DecodeQuotaSpent reads and checks a QuotaSpent.
func DecodeQuotaSpent(data []byte) (*QuotaSpent, error) {
	return decodeVersioned(data, func(m *QuotaSpent) error {
		if !processSyntax.MatchString(m.Source) || !processSyntax.MatchString(m.Store) {
			return errors.New("the source or the store is not valid")
		}
		for _, c := range m.Counters {
			if !c.Counter.valid() || !validUnits(c.Used) {
				return errCounter
			}
		}
		return nil
	})
}
