package rlqs

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/grl/grl/schema"
)

// A report is a RateLimitQuotaUsageReports.
//
// It is read by hand, to see bucket ids exactly as they were sent. Envoy copies
// headers into them, UTF-8 or not, and repeats every id in every report. Refused,
// one odd id would end its limits for good; mended, it would name another bucket.
type report struct {
	domain string
	usages []usage
}

type usage struct {
	id              []schema.Entry // sorted
	elapsed         time.Duration
	allowed, denied uint64
}

func parseReport(message []byte) (r report, err error) {
	err = eachField(message, func(f field) error {
		switch f.number {
		case 1:
			r.domain = string(f.bytes)
		case 2:
			u, err := parseUsage(f.bytes)
			r.usages = append(r.usages, u)
			return err
		}
		return nil
	})
	return r, err
}

func parseUsage(message []byte) (u usage, err error) {
	var elapsed durationpb.Duration
	err = eachField(message, func(f field) (err error) {
		switch f.number {
		case 1:
			u.id, err = parseID(f.bytes)
		case 2:
			err = proto.Unmarshal(f.bytes, &elapsed)
		case 3:
			u.allowed = f.varint
		case 4:
			u.denied = f.varint
		}
		return err
	})
	u.elapsed = elapsed.AsDuration()
	switch {
	case err != nil:
	case len(u.id) == 0:
		err = errors.New("a usage has no bucket id")
	case u.elapsed < 0:
		err = errors.New("time_elapsed is negative")
	case max(u.allowed, u.denied) > math.MaxUint32:
		err = errors.New("a usage counts more than 4,294,967,295 requests")
	}
	return u, err
}

func parseID(message []byte) (id []schema.Entry, err error) {
	err = eachField(message, func(entry field) error {
		if entry.number != 1 {
			return nil
		}
		if len(id) == maxEntries {
			return errors.New("a bucket id has more than 30 entries")
		}
		var e schema.Entry
		err := eachField(entry.bytes, func(f field) error {
			switch f.number {
			case 1:
				e.Key = string(f.bytes)
			case 2:
				e.Value = string(f.bytes)
			}
			return nil
		})
		id = append(id, e)
		return err
	})
	slices.SortFunc(id, func(a, b schema.Entry) int { return cmp.Compare(a.Key, b.Key) })
	return id, err
}

type field struct {
	number protowire.Number
	bytes  []byte
	varint uint64
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tag := protowire.ConsumeTag(message)
		f := field{number: number}
		switch kind {
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(message[tag:])
		case protowire.VarintType:
			f.varint, _ = protowire.ConsumeVarint(message[tag:])
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}
