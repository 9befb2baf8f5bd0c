package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/grl/grl/schema"
)

// EncodeRatios writes a ratio message as JSON.
func EncodeRatios(m *schema.Ratios) ([]byte, error) {
	if m.Ratios == nil {
		// Readers in other languages expect a list, not null.
		m = new(*m)
		m.Ratios = []schema.Ratio{}
	}
	return encodeJSON(m)
}

func encodeJSON[M any](m M) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false) // it would let a name grow sixfold
	err := enc.Encode(m)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// DecodeRatios reads and checks a ratio message.
func DecodeRatios(data []byte) (*schema.Ratios, error) {
	m := new(schema.Ratios)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if err := checkRatios(m); err != nil {
		return nil, err
	}
	return m, nil
}

func checkRatios(m *schema.Ratios) error {
	if m.Version != schema.RatiosVersion {
		return fmt.Errorf("version %d, want %d", m.Version, schema.RatiosVersion)
	}
	if err := errors.Join(checkZone(string(m.Zone)), checkService(m.Service, 0)); err != nil {
		return err
	}
	if m.TTLMillis <= 0 || m.TTLMillis > MaxTTL.Milliseconds() {
		return fmt.Errorf("ttl_ms %d is not between 1 and %d", m.TTLMillis, MaxTTL.Milliseconds())
	}
	for _, r := range m.Ratios {
		if r.Drop < 0 || r.Drop > 1 || r.ShadowDrop < 0 || r.ShadowDrop > 1 {
			return errors.New("a ratio is not between 0 and 1")
		}
	}
	return nil
}

// A RatioIndex is schema.Ratios.Lookup for many buckets: it scans only the
// patterns. The zero value has no ratios.
type RatioIndex struct {
	exact    map[Key]*schema.Ratio
	patterns schema.Ratios
}

// IndexRatios indexes a message's entries, which must not change afterwards.
func IndexRatios(ratios []schema.Ratio) RatioIndex {
	x := RatioIndex{exact: make(map[Key]*schema.Ratio, len(ratios))}
	for i, r := range ratios {
		if r.Pattern {
			x.patterns.Ratios = append(x.patterns.Ratios, r)
		} else if key := ParseKey(r.Caller, r.Procedure); x.exact[key] == nil {
			x.exact[key] = &ratios[i]
		}
	}
	return x
}

// Lookup returns the entry that a client applies to a bucket, or the zero Ratio.
//
// Patterns apply to extra buckets too, and are matched against the marked
// caller. So * covers every kind, and a controller lists a narrower pattern
// first for a kind that a rule does not count.
func (x *RatioIndex) Lookup(key Key) schema.Ratio {
	if r := x.exact[key]; r != nil {
		return *r
	}
	return x.patterns.Lookup(key.MarkedCaller(), key.Procedure)
}
