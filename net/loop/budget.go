package loop

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A budget counts the memory that connections hold between turns, over all loops.
//
// Large frames that do not fit stand in line. The first in line may overdraw the budget until it has been handled, so
// frames that have begun cannot deadlock by each holding part of what another needs, and the excess is one frame.
type budget struct {
	limit int64
	used  atomic.Int64

	anyInLine atomic.Bool // Spares release the lock.
	mu        sync.Mutex
	line      []*claim
}

// A claim is a connection's place in line.
type claim struct {
	inLine bool // Owned by the connection's loop; the rest is guarded by the budget's lock.
	wants  int64
	wake   func()
}

func (b *budget) exhausted() bool { return b.used.Load() >= b.limit || b.anyInLine.Load() }

// charge counts memory that cannot be refused.
func (b *budget) charge(n int) { b.used.Add(int64(n)) }

// reserve counts memory for a large frame. If it reports false, wake is called when it is worth asking again.
func (b *budget) reserve(c *claim, n int, wake func()) bool {
	if !b.anyInLine.Load() && b.take(int64(n)) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.inLine {
		c.inLine, c.wake = true, wake
		b.line = append(b.line, c)
		b.anyInLine.Store(true)
	}
	c.wants = 0
	if b.line[0] == c {
		b.charge(n)
	} else if !b.take(int64(n)) {
		c.wants = int64(n)
	}
	return c.wants == 0
}

func (b *budget) take(n int64) bool {
	for {
		used := b.used.Load()
		if used+n > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

func (b *budget) release(n int) {
	free := b.limit - b.used.Add(-int64(n))
	if free <= 0 || !b.anyInLine.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.line {
		if c.wants > free {
			return
		}
		if c.wants > 0 {
			free -= c.wants
			c.wake()
		}
	}
}

// leaveLine is called when a connection is done with its frame.
func (b *budget) leaveLine(c *claim) {
	if !c.inLine {
		return
	}
	c.inLine = false
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.line, c)
	b.line = slices.Delete(b.line, i, i+1)
	b.anyInLine.Store(len(b.line) > 0)
	if i == 0 && len(b.line) > 0 {
		b.line[0].wake()
	}
}
