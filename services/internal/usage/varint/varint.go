// Package varint reads what binary.AppendUvarint and AppendVarint wrote, so
// that a decoder checks for damage once, at its end. It is not offered to
// other programs.
package varint

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged is the error of data that is cut short or out of range.
var ErrDamaged = errors.New("the data is cut short or damaged")

// A Reader returns zeros from its first failure on.
type Reader struct {
	data   []byte
	at     int // cheaper to move than the slice, which holds a pointer
	failed bool
}

// NewReader reads from data.
func NewReader(data []byte) *Reader { return &Reader{data: data} }

// Uint reads an unsigned number.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.at += n
	return v
}

// Int reads a signed number.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Len reads how many items follow. Each takes a byte at least, so damage
// cannot make a decoder allocate out of proportion.
func (r *Reader) Len() int {
	n := r.Uint()
	if n > uint64(len(r.data)-r.at) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Text reads what AppendText wrote.
func (r *Reader) Text() string {
	n := r.Len()
	r.at += n
	return string(r.data[r.at-n : r.at])
}

// AppendText appends s after its length.
func AppendText(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

// More reports whether anything is left to read.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Fail marks the data as damaged.
func (r *Reader) Fail() { r.at, r.failed = len(r.data), true }

// Err returns ErrDamaged if any read failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrDamaged
	}
	return nil
}
