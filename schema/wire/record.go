package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
			if !validKey(b.Key()) || b.Offered > MaxCount || !b.Counts().valid() || !validRules(b.Rules, b.Counts()) {
				return nil, errBucket
			}
		}
	}
	return m, nil
}

// Counts returns the bucket's counts.
func (b *BucketRecord) Counts() Counts { return Counts{b.Offered, b.Dropped, b.ShadowDropped} }

// Coverage is how much an archive record holds of one service.
type Coverage struct {
	Shards uint64
	// Total is the sum of the service's buckets.
	Total Counts
}

// Compare puts first the record to believe, of two for the same zone and second:
// the fuller one or, of two as full, the one with the lower mask. A reader needs
// to keep only the first record of each mask.
func (c Coverage) Compare(d Coverage) int {
	return cmp.Or(
		cmp.Compare(d.Total.Offered, c.Total.Offered),
		cmp.Compare(d.Total.Dropped, c.Total.Dropped),
		cmp.Compare(d.Total.ShadowDropped, c.Total.ShadowDropped),
		cmp.Compare(c.Shards, d.Shards))
}

// ChooseRecords takes the records of one service, zone and second, and returns
// those that add up to its traffic: in the order of Coverage.Compare, each that
// shares no shard with one before it. It overwrites records.
func ChooseRecords[R any](records []R, coverage func(R) Coverage) []R {
	slices.SortStableFunc(records, func(a, b R) int { return coverage(a).Compare(coverage(b)) })
	var taken shardSet
	chosen := records[:0]
	for _, r := range records {
		if taken.claim(coverage(r).Shards) {
			chosen = append(chosen, r)
		}
	}
	return chosen
}
