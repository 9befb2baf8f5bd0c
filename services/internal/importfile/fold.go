package importfile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/grl/grl/schema"
	"github.com/grl/grl/schema/trace"
	"github.com/grl/grl/schema/wire"
)

// A log with too many names keeps this many buckets, and as many callers' overflow
// buckets. That leaves room for the names of another day's log.
const keptBuckets = 256

// names are the buckets that a log keeps, or nil if it keeps all.
type names map[schema.Bucket]bool

func keptNames(file *trace.File) (names, error) {
	buckets, callers := weights{}, weights{}
	for r, err := range file.Records() {
		if err != nil {
			return nil, err
		}
		buckets.add(orUnknown(r.Bucket))
		callers.add(anyProcedure(orUnknown(r.Bucket)))
	}
	if len(buckets) <= wire.MaxBuckets {
		return nil, nil
	}
	kept := names{}
	for _, b := range slices.Concat(buckets.heaviest(keptBuckets), callers.heaviest(keptBuckets)) {
		kept[b] = true
	}
	return kept, nil
}

func anyProcedure(b schema.Bucket) schema.Bucket {
	b.Procedure = wire.Rest.Procedure
	return b
}

func (kept names) fold(b schema.Bucket) schema.Bucket {
	if kept == nil || kept[b] {
		return b
	}
	if b = anyProcedure(b); !kept[b] {
		b.Caller = wire.Rest.Caller
	}
	return b
}

// weights count requests, and forget the lighter buckets when there are too many.
type weights map[schema.Bucket]uint64

func (w *weights) add(b schema.Bucket) {
	const room = 32 * wire.MaxBuckets
	if (*w)[b]++; len(*w) > room {
		heavy := weights{}
		for _, b := range w.heaviest(room / 8) {
			heavy[b] = (*w)[b]
		}
		*w = heavy
	}
}

func (w *weights) heaviest(n int) []schema.Bucket {
	all := slices.SortedFunc(maps.Keys(*w), func(a, b schema.Bucket) int {
		if byWeight := cmp.Compare((*w)[b], (*w)[a]); byWeight != 0 {
			return byWeight
		}
		return compareSources(Source{Bucket: a}, Source{Bucket: b})
	})
	return all[:min(n, len(all))]
}
