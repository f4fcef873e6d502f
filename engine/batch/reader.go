package batch

import "math"

// recordInfo is all that the broker needs to know of a record.
type recordInfo struct {
	timestampDelta int64
	offsetDelta    int32
	hasKey         bool
}

// reader parses records wherever the chunks that hold them end. It never gathers a record, so one of any size
// costs no memory. It keeps its first error, after which it reads only zeros.
type reader struct {
	chunk  []byte        // What is unread of the current chunk.
	source *decompressor // Nil if no chunk follows.
	copyTo *compressor   // If not nil, gets every chunk from source.
	index  int32         // Of the record being read.
	left   int64         // Unread bytes of that record.
	err    error
}

// record reads the next record and checks that its fields fill it exactly.
func (r *reader) record() recordInfo {
	r.left = math.MaxInt64
	if r.left = int64(r.varint32()); r.left < 0 {
		r.fail("has a negative length")
	}
	r.skip(1) // Attributes.
	info := recordInfo{timestampDelta: r.varint(64), offsetDelta: r.varint32(), hasKey: r.skipNullable()}
	r.skipNullable()
	headers := r.varint32()
	if headers < 0 {
		r.fail("has a negative header count")
	}
	for ; headers > 0 && r.err == nil; headers-- {
		if !r.skipNullable() {
			r.fail("has a header with a null name")
		}
		r.skipNullable()
	}
	if r.left > 0 {
		r.fail("is longer than its fields")
	}
	r.index++
	return info
}

// skipNullable passes a length and its bytes, and reports whether they were other than null.
func (r *reader) skipNullable() bool {
	length := r.varint32()
	if length < -1 {
		r.fail("has a field of negative length")
	}
	r.skip(int(max(length, 0)))
	return length >= 0
}

func (r *reader) varint32() int32 { return int32(r.varint(32)) }

// varint reads a zigzag varint that must fit in width bits.
func (r *reader) varint(width int) int64 {
	var zigzag uint64
	for shift := 0; r.claim(1) && r.need(); shift += 7 {
		b := uint64(r.chunk[0])
		r.chunk = r.chunk[1:]
		if width-shift < 7 && b>>(width-shift) != 0 {
			r.fail("has an overlong varint")
			break
		}
		zigzag |= b & 0x7F << shift
		if b < 0x80 {
			return unzigzag(zigzag)
		}
	}
	return 0
}

func unzigzag(v uint64) int64 { return int64(v>>1) ^ -int64(v&1) }

func (r *reader) skip(n int) {
	if !r.claim(n) {
		return
	}
	for n > 0 && r.need() {
		step := min(n, len(r.chunk))
		r.chunk, n = r.chunk[step:], n-step
	}
}

// claim counts n bytes against the record's length.
func (r *reader) claim(n int) bool {
	if r.left -= int64(n); r.left < 0 {
		r.fail("is shorter than its fields")
	}
	return r.err == nil
}

// need is more, for when the end of the records is an error.
func (r *reader) need() bool {
	if len(r.chunk) > 0 || r.more() {
		return true
	}
	r.fail("is missing or cut short")
	return false
}

// more reports whether any byte is unread, and if so leaves some in chunk.
func (r *reader) more() bool {
	if len(r.chunk) == 0 && r.source != nil && r.err == nil {
		if r.chunk, r.err = r.source.next(); r.chunk == nil {
			r.source = nil
		} else if r.copyTo != nil {
			r.err = r.copyTo.write(r.chunk)
		}
	}
	return len(r.chunk) > 0 && r.err == nil
}

func (r *reader) fail(problem string) {
	if r.err == nil {
		r.err = invalid("record %d of the batch %s", r.index, problem)
	}
}
