package tail

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"penstock/engine/disk"
)

const (
	// MaxChunk is the largest chunk. Sizes go up from a block in steps of four.
	MaxChunk = 1 << 20
	classes  = 5
	// A slab is a huge page, which a direct write pins and describes to the device in one piece.
	slabSize = 2 << 20
)

// Pool hands out block-aligned chunks from outside Go's heap. It never refuses: its owner watches InUse and
// holds producers back. It is safe for concurrent use.
type Pool struct {
	inUse atomic.Int64

	mu      sync.Mutex
	partial [classes][]*slab // Slabs with both free and used chunks, by size class.
	empty   []*slab          // Newest last: that one is likeliest to be in the CPU's cache.
	unused  int              // How many of empty nobody has needed since the last Trim.
}

type slab struct {
	mapping []byte
	memory  []byte // The aligned part of mapping.
	class   int
	chunks  [classes][]chunk // Kept for each class that the slab has served, so that reuse allocates nothing.
	free    []*chunk
}

type chunk struct {
	data []byte // Its length is what has been filled.
	at   int64  // The position of data[0] in its segment.
	refs atomic.Int32
	slab *slab // Nil for a parked remainder, which lives on the heap.
}

func (c *chunk) end() int64 { return c.at + int64(len(c.data)) }

// InUse returns the size of the chunks that tails and loans hold.
func (p *Pool) InUse() int64 { return p.inUse.Load() }

// get returns an empty chunk with one reference: the largest that is not above size, or else the smallest.
func (p *Pool) get(size int) *chunk {
	class := min((bits.Len(uint(max(size/disk.BlockSize, 1)))-1)/2, classes-1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.partial[class]) == 0 {
		p.partial[class] = append(p.partial[class], p.emptySlab().divide(class))
	}
	s := p.partial[class][len(p.partial[class])-1]
	c := pop(&s.free)
	if len(s.free) == 0 {
		pop(&p.partial[class])
	}
	c.data = c.data[:0]
	c.refs.Store(1)
	p.inUse.Add(int64(cap(c.data)))
	return c
}

func (p *Pool) release(c *chunk) {
	switch refs := c.refs.Add(-1); {
	case refs < 0:
		panic("tail: chunk released more often than retained")
	case refs > 0 || c.slab == nil:
		return
	}
	poison(c.data)
	p.inUse.Add(-int64(cap(c.data)))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := c.slab
	partial := &p.partial[s.class]
	switch s.free = append(s.free, c); len(s.free) {
	case 1:
		*partial = append(*partial, s)
	case len(s.chunks[s.class]):
		i := slices.Index(*partial, s)
		*partial = slices.Delete(*partial, i, i+1)
		p.empty = append(p.empty, s)
	}
}

// Trim gives back to the system the memory that has not been needed since the last call.
func (p *Pool) Trim() {
	p.mu.Lock()
	idle := slices.Clone(p.empty[:p.unused])
	p.empty = slices.Delete(p.empty, 0, p.unused)
	p.unused = len(p.empty)
	p.mu.Unlock()
	for _, s := range idle {
		_ = unix.Munmap(s.mapping) // Fails only on bad arguments.
	}
}

// Close gives back all memory that is not in use.
func (p *Pool) Close() {
	p.Trim()
	p.Trim()
}

func (p *Pool) emptySlab() *slab {
	if len(p.empty) > 0 {
		p.unused = min(p.unused, len(p.empty)-1)
		return pop(&p.empty)
	}
	// Twice the size holds an aligned slab wherever it lands. The rest is never touched and costs nothing.
	mapping, err := unix.Mmap(-1, 0, 2*slabSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic(fmt.Sprintf("tail: out of memory: %v", err))
	}
	return &slab{mapping: mapping, memory: hugePage(mapping)}
}

func (s *slab) divide(class int) *slab {
	size := disk.BlockSize << (2 * class)
	if s.chunks[class] == nil {
		s.chunks[class] = make([]chunk, slabSize/size)
		for i := range s.chunks[class] {
			s.chunks[class][i] = chunk{data: s.memory[i*size : i*size : (i+1)*size], slab: s}
		}
	}
	s.class, s.free = class, s.free[:0]
	for i := len(s.chunks[class]) - 1; i >= 0; i-- {
		s.free = append(s.free, &s.chunks[class][i])
	}
	return s
}

func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	(*stack)[last], *stack = nil, (*stack)[:last]
	return top
}
