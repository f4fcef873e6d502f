// Package tail keeps the newest bytes of a segment in memory, laid out as they will be in the file, so that the
// same bytes serve the journal, direct writes and nearby readers.
package tail

import (
	"slices"
	"sort"

	"penstock/engine/disk"
)

// Tail holds a segment's bytes from Start to End. Its owner's lock guards it. Bytes never change once appended.
//
// Invariants: chunks are contiguous, start on block boundaries, and all but the last are full.
type Tail struct {
	chunks []*chunk
	end    int64
}

// Start returns the position of the first byte held, or End if there is none.
func (t *Tail) Start() int64 {
	if len(t.chunks) == 0 {
		return t.end
	}
	return t.chunks[0].at
}

// End returns the size of the segment.
func (t *Tail) End() int64 { return t.end }

// Reset makes the tail hold a copy of remainder, which ends at end and is empty or starts on a block boundary.
// The copy takes nothing from the pool. That is how an idle log rests.
func (t *Tail) Reset(p *Pool, end int64, remainder []byte) {
	var parked []*chunk
	if len(remainder) > 0 {
		parked = []*chunk{{data: slices.Clone(remainder), at: end - int64(len(remainder))}}
		parked[0].refs.Store(1)
	}
	for _, c := range t.chunks {
		p.release(c)
	}
	t.chunks, t.end = parked, end
}

// Remainder returns the bytes of the last, partly filled block. They are valid until the tail next changes.
func (t *Tail) Remainder() []byte {
	if len(t.chunks) == 0 {
		return nil
	}
	last := t.chunks[len(t.chunks)-1].data
	return last[len(last)-int(t.end%disk.BlockSize):]
}

// Append copies b to the end. Chunks grow as they fill, but beyond maxChunk only where b itself fills them.
func (t *Tail) Append(p *Pool, b []byte, maxChunk int) {
	if len(t.chunks) == 1 && t.chunks[0].slab == nil {
		parked := pop(&t.chunks)
		t.end = parked.at
		t.Append(p, parked.data, maxChunk)
	}
	var last *chunk
	if len(t.chunks) > 0 {
		last = t.chunks[len(t.chunks)-1]
	}
	for len(b) > 0 {
		if last == nil || len(last.data) == cap(last.data) {
			size := len(b)
			if last != nil {
				size = max(size, min(4*cap(last.data), maxChunk))
			}
			last = p.get(size)
			last.at = t.end
			t.chunks = append(t.chunks, last)
		}
		n := min(len(b), cap(last.data)-len(last.data))
		last.data, b = append(last.data, b[:n]...), b[n:]
		t.end += int64(n)
	}
}

// Drop lets go of the full chunks that end at or before position.
func (t *Tail) Drop(p *Pool, position int64) {
	n := 0
	for _, c := range t.chunks {
		if c.slab == nil || c.at+int64(cap(c.data)) > position {
			break
		}
		p.release(c)
		n++
	}
	t.chunks = slices.Delete(t.chunks, 0, n)
}

// Pieces appends to dst the bytes between two positions, which the tail must hold. They are valid until dropped.
func (t *Tail) Pieces(dst [][]byte, from, to int64) [][]byte {
	for _, c := range t.covering(from, to) {
		dst = append(dst, c.between(from, to))
	}
	return dst
}

// Copy fills dst from a position on, which the tail must hold.
func (t *Tail) Copy(dst []byte, from int64) {
	to := from + int64(len(dst))
	for _, c := range t.covering(from, to) {
		dst = dst[copy(dst, c.between(from, to)):]
	}
}

// Lend is like Pieces, but the bytes stay valid, with no lock held, until the loan is returned.
func (t *Tail) Lend(loan *Loan, dst [][]byte, from, to int64) [][]byte {
	for _, c := range t.covering(from, to) {
		c.refs.Add(1)
		loan.chunks = append(loan.chunks, c)
		dst = append(dst, c.between(from, to))
	}
	return dst
}

// Loan keeps chunks from being reused. The zero value is an empty loan.
type Loan struct{ chunks []*chunk }

// Return ends the loan, which may then be used again.
func (l *Loan) Return(p *Pool) {
	for len(l.chunks) > 0 {
		p.release(pop(&l.chunks))
	}
}

func (t *Tail) covering(from, to int64) []*chunk {
	if from == to {
		return nil
	}
	if from < t.Start() || to > t.end {
		panic("tail: range is not in memory")
	}
	first := sort.Search(len(t.chunks), func(i int) bool { return t.chunks[i].end() > from })
	last := first
	for t.chunks[last].end() < to {
		last++
	}
	return t.chunks[first : last+1]
}

func (c *chunk) between(from, to int64) []byte {
	return c.data[max(from, c.at)-c.at : min(to, c.end())-c.at]
}
