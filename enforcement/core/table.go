package core

import (
	"math/bits"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// table is a hash table with linear probing that readers use without a lock.
// One writer at a time adds to it; to grow or remove, it builds another.
type table struct {
	slots []atomic.Pointer[bucket]
	used  int
}

// newTable leaves room to double, and stays at most half full.
func newTable(buckets int) *table {
	return &table{slots: make([]atomic.Pointer[bucket], 4<<bits.Len(uint(buckets)))}
}

func (t *table) full() bool { return 2*t.used >= len(t.slots) }

func (t *table) find(hash uint64, service, caller, procedure string) *bucket {
	mask := uint64(len(t.slots) - 1)
	for i := hash; ; i++ {
		b := t.slots[i&mask].Load()
		if b == nil || b.hash == hash && b.procedure == procedure && b.caller == caller && b.service == service {
			return b
		}
	}
}

func (t *table) add(b *bucket) {
	mask := uint64(len(t.slots) - 1)
	i := b.hash
	for t.slots[i&mask].Load() != nil {
		i++
	}
	t.slots[i&mask].Store(b)
	t.used++
}

// hashNames mixes in a seed, so that which names share a slot differs from one
// client to the next. Names whose whole xxhash collides still do, and cost a
// probe that the table's bounds keep short. XXH3 is the quickest xxhash on short names.
func hashNames(seed uint64, service, caller, procedure string) uint64 {
	const odd = 0x9E3779B97F4A7C15
	h := seed ^ xxh3.HashString(service) ^
		bits.RotateLeft64(xxh3.HashString(caller), 21) ^
		bits.RotateLeft64(xxh3.HashString(procedure), 42)
	hi, lo := bits.Mul64(h, odd)
	return hi ^ lo
}
