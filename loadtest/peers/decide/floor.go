package main

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/grl/grl/schema"
)

// bareTable is the floor: xxhash, an exact lookup, an atomic add and a draw, in
// a table that never changes.
type bareTable []*bareEntry

type bareEntry struct {
	key   schema.Bucket
	count atomic.Uint64
	below uint32
}

func (t bareTable) slot(r *request) **bareEntry {
	for i := xxh3.HashString(r.Service) + 3*xxh3.HashString(r.Caller) + 5*xxh3.HashString(r.Procedure); ; i++ {
		slot := &t[i&uint64(len(t)-1)]
		if e := *slot; e == nil || e.key.Procedure == r.Procedure && e.key.Caller == r.Caller && e.key.Service == r.Service {
			return slot
		}
	}
}

func floor(requests []request) pass {
	t := make(bareTable, 4<<bits.Len(uint(len(requests))))
	for _, r := range requests {
		*t.slot(&r) = &bareEntry{key: r.clone().bucket(), below: drop * (1 << 32)}
	}
	return func(requests []request) (dropped int) {
		for i := range requests {
			e := *t.slot(&requests[i])
			e.count.Add(1)
			if rand.Uint32() < e.below {
				dropped++
			}
		}
		return dropped
	}
}
