package wire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
)

const (
	// lastSecond is the end of the year 9999.
	lastSecond = 253402300799
	// MaxCount bounds one bucket's second, so that sums cannot overflow.
	MaxCount = 1 << 44
)

// DecodeRecord reads and checks an archive record.
func DecodeRecord(data []byte) (*Record, error) {
	m := new(Record)
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if err := checkHeader(m.Version, &Stamp{Source: m.Source}, m.Zone); err != nil {
		return nil, err
	}
	if m.Shards == 0 {
		return nil, errors.New("a record of no shard")
	}
	if m.Second <= 0 || m.Second > lastSecond {
		return nil, fmt.Errorf("second %d is not a Unix time", m.Second)
	}
	for _, s := range m.Services {
		if err := checkService(s.Service, len(s.Buckets)); err != nil {
			return nil, err
		}
		for _, b := range s.Buckets {
			if !validNames(b.Caller, b.Procedure) || b.Offered > MaxCount || !b.Counts().valid() {
				return nil, errBucket
			}
		}
	}
	return m, nil
}

// Counts returns the bucket's counts.
func (b *BucketRecord) Counts() Counts { return Counts{b.Offered, b.Dropped, b.ShadowDropped} }
