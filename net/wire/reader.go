package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// MaxStringLen is the longest string that every version of the protocol can carry. A flexible request could hold a
// longer one, but sending it on to an older client would cut its length short and garble that client's stream.
const MaxStringLen = math.MaxInt16

// The ways in which a request can be malformed.
var (
	ErrShort      = errors.New("the request ends inside a field")
	ErrNull       = errors.New("a field that is required is null")
	ErrLength     = errors.New("a length is negative or larger than the rest of the request")
	ErrVarint     = errors.New("a varint does not fit in 32 bits")
	ErrLongString = errors.New("a string is longer than 32767 bytes")
	ErrTooMany    = errors.New("the request names too many topics or partitions; split it into several")
)

// Reader decodes fields in place. It keeps its first error and returns zeros from then on, so callers check Err once.
type Reader struct {
	rest     []byte
	flexible bool
	err      error
}

// NewReader returns a reader that borrows b.
func NewReader(b []byte, flexible bool) Reader { return Reader{rest: b, flexible: flexible} }

// Err returns the first error. Bytes left unread are none: some clients send a few.
func (r *Reader) Err() error { return r.err }

// Fail stops the reader with err, unless it has failed already.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

var zeros [16]byte

// fixed returns the next n bytes, at most 16, or zeros if they are not there.
func (r *Reader) fixed(n int) []byte {
	if len(r.rest) < n {
		r.Fail(ErrShort)
		return zeros[:n]
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// Int8 reads one byte.
func (r *Reader) Int8() int8 { return int8(r.fixed(1)[0]) }

// Int16 reads two bytes.
func (r *Reader) Int16() int16 { return int16(binary.BigEndian.Uint16(r.fixed(2))) }

// Int32 reads four bytes.
func (r *Reader) Int32() int32 { return int32(binary.BigEndian.Uint32(r.fixed(4))) }

// Int64 reads eight bytes.
func (r *Reader) Int64() int64 { return int64(binary.BigEndian.Uint64(r.fixed(8))) }

// UUID reads sixteen bytes.
func (r *Reader) UUID() [16]byte { return [16]byte(r.fixed(16)) }

// Uvarint reads an unsigned varint of up to 32 bits.
func (r *Reader) Uvarint() uint32 {
	v, n := binary.Uvarint(r.rest)
	switch {
	case n == 0:
		r.Fail(ErrShort)
		return 0
	case n < 0 || n > binary.MaxVarintLen32 || v > math.MaxUint32:
		r.Fail(ErrVarint)
		return 0
	}
	r.rest = r.rest[n:]
	return uint32(v)
}

// length reads the length of an array or of bytes: -1 for null, and never more than the bytes that are left.
func (r *Reader) length() int {
	if r.flexible {
		return r.checkLength(int64(r.Uvarint()) - 1)
	}
	return r.checkLength(int64(r.Int32()))
}

func (r *Reader) checkLength(n int64) int {
	if n < -1 || n > int64(len(r.rest)) {
		r.Fail(ErrLength)
		return 0
	}
	return int(n)
}

// take returns the next n bytes, or nil for -1. n has been checked.
func (r *Reader) take(n int) []byte {
	if n < 0 {
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// ArrayLen reads the length of an array that may not be null. Each element takes at least minElementLen bytes, so a
// forged count fails here, before anyone makes room for it.
func (r *Reader) ArrayLen(minElementLen int) int {
	n := r.length()
	if n < 0 {
		r.Fail(ErrNull)
		return 0
	}
	if n*minElementLen > len(r.rest) {
		r.Fail(ErrLength)
		return 0
	}
	return n
}

// NullableBytes reads bytes; nil stands for null.
func (r *Reader) NullableBytes() []byte { return r.take(r.length()) }

// NullableString reads a string; nil stands for null.
func (r *Reader) NullableString() []byte {
	if !r.flexible {
		return r.take(r.checkLength(int64(r.Int16())))
	}
	s := r.NullableBytes()
	if len(s) > MaxStringLen {
		r.Fail(ErrLongString)
		return nil
	}
	return s
}

// String reads a string that may not be null.
func (r *Reader) String() []byte {
	s := r.NullableString()
	if s == nil {
		r.Fail(ErrNull)
	}
	return s
}

// TagCount reads how many tagged fields end a structure: none, if the version is not flexible.
func (r *Reader) TagCount() int {
	if !r.flexible {
		return 0
	}
	return r.checkLength(int64(r.Uvarint()))
}

// Tag reads one tagged field.
func (r *Reader) Tag() (tag uint32, value []byte) {
	tag = r.Uvarint()
	return tag, r.take(r.checkLength(int64(r.Uvarint())))
}

// SkipTags reads past the tagged fields that end a structure.
func (r *Reader) SkipTags() {
	for n := r.TagCount(); n > 0 && r.err == nil; n-- {
		r.Tag()
	}
}
