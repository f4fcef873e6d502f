package loop

import (
	"math/bits"
	"slices"
)

const minBufferBytes = 512

// classSize rounds n up to the size of a pooled buffer.
func classSize(n int) int { return 1 << bits.Len(uint(max(n, minBufferBytes)-1)) }

// A pool keeps one loop's spare buffers. The last returned is the first lent, as it is the likeliest to be in the
// processor's cache. Unlike a sync.Pool it shrinks without the garbage collector, which seldom runs here.
type pool struct {
	limit, bytes int64
	classes      [bits.UintSize]class // By the logarithm of the size.
}

type class struct {
	spare  [][]byte
	unused int // So many at the bottom of spare have not been lent since the last trim.
}

func (p *pool) class(size int) *class { return &p.classes[bits.TrailingZeros(uint(size))] }

// get returns a buffer with arbitrary contents. The size must come from classSize.
func (p *pool) get(size int) []byte {
	c := p.class(size)
	last := len(c.spare) - 1
	if last < 0 {
		return make([]byte, size)
	}
	buffer := c.spare[last]
	c.spare[last], c.spare, c.unused = nil, c.spare[:last], min(c.unused, last)
	p.bytes -= int64(size)
	return buffer
}

func (p *pool) put(buffer []byte) {
	poison(buffer)
	if p.bytes+int64(len(buffer)) > p.limit {
		releasePages(buffer)
		return
	}
	c := p.class(len(buffer))
	c.spare = append(c.spare, buffer)
	p.bytes += int64(len(buffer))
}

// trim gives back the buffers that have not been needed since it was last called.
func (p *pool) trim() {
	for i := range p.classes {
		c := &p.classes[i]
		for _, buffer := range c.spare[:c.unused] {
			p.bytes -= int64(len(buffer))
			releasePages(buffer)
		}
		c.spare = slices.Delete(c.spare, 0, c.unused)
		c.unused = len(c.spare)
	}
}

// recycle takes back a buffer for which the budget was charged.
func (l *loop) recycle(buffer []byte) {
	l.pool.put(buffer)
	l.server.memory.release(len(buffer))
}

// poisoning makes a reader of memory that it no longer owns see garbage instead of a plausible request.
var poisoning bool

func poison(b []byte) {
	if poisoning && len(b) > 0 {
		b[0] = 0xDB
		for n := 1; n < len(b); n *= 2 {
			copy(b[n:], b[:n])
		}
	}
}
