package fakedisk

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorSize = 512

// Kill ends the process that uses the volume, and returns the volume as the next process finds it: the cache is kept, and
// what was unsynced still is.
//
// From now on every call on f and its files gives [ErrCrashed]. The new volume has f's limits, but no hook.
func (f *FS) Kill() *FS {
	next := f.succeed()
	next.countBlocks()
	return next
}

// Crash is like [FS.Kill], but cuts the power. The new volume has what was synced, and a random part of the rest: blocks,
// sizes and directory changes each on their own. A block that was being written may be torn between sectors, or have one
// garbled, even where the write did not change it.
//
// Calling it again on f gives another outcome of the same cut.
func (f *FS) Crash() *FS {
	next := f.succeed()
	survives := luck(next.random, len(next.unsaved))
	next.saveDirChanges(func(dirChange) bool { return survives() })
	next.unsaved = nil
	next.root.revert(next.random)
	next.countBlocks()
	return next
}

// succeed stops f and returns a copy that shares nothing with it but blocks.
func (f *FS) succeed() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashed = true
	next, copies := New(f.random.Uint64()), copier{}
	next.limits, next.clock, next.root = f.limits, f.clock, copies.of(f.root)
	for _, c := range f.unsaved {
		c.links = slices.Clone(c.links)
		for i, l := range c.links {
			c.links[i] = link{slot{copies.of(l.dir), l.name}, copies.of(l.target)}
		}
		next.unsaved = append(next.unsaved, c)
	}
	return next
}

func (f *FS) countBlocks() {
	f.root.walk("/", func(_ string, n *node) { f.usedBlocks += n.footprint() })
}

// copier copies each node once, however many versions of a directory refer to it.
type copier map[*node]*node

func (c copier) of(n *node) *node {
	if n == nil || c[n] != nil {
		return c[n]
	}
	twin := &node{
		saved: n.saved.clone(), current: n.current.clone(), unsaved: slices.Clone(n.unsaved),
		stranded: maps.Clone(n.stranded), warm: maps.Clone(n.warm),
	}
	c[n] = twin
	twin.names, twin.savedNames = c.ofNames(n.names), c.ofNames(n.savedNames)
	return twin
}

func (c copier) ofNames(names map[string]*node) map[string]*node {
	names = maps.Clone(names)
	for name, n := range names {
		names[name] = c.of(n)
	}
	return names
}

// revert leaves n, and all below it, with what reached the device.
func (n *node) revert(random *rand.Rand) {
	if n.isDir() {
		n.names = maps.Clone(n.savedNames)
		for _, name := range sortedNames(n.names) {
			n.names[name].revert(random)
		}
		return
	}
	survives, tears := luck(random, len(n.unsaved)), random.IntN(2) == 0
	for _, c := range n.unsaved {
		whole := survives()
		// About two blocks of a file tear, however many are in flight, so that damage also turns up far from the start.
		if c.kind == write && tears && random.IntN(len(n.unsaved)+1) < 2 {
			c.block = tear(random, n.saved.get(c.index), c.block)
		} else if !whole {
			continue
		}
		n.saved.apply(c)
	}
	n.saved.cut(n.saved.size)
	n.current, n.unsaved = n.saved.clone(), nil
	clear(n.stranded)
	clear(n.warm)
}

// luck returns a function that says, for each of count changes in turn, whether it survives. A fair coin for each would
// almost never give the outcomes that matter most in a long list: none, all, an unbroken run, and all but a few.
func luck(random *rand.Rand, count int) func() bool {
	switch random.IntN(6) {
	case 0:
		return func() bool { return false }
	case 1:
		return func() bool { return true }
	case 2:
		left := random.IntN(count + 1)
		return func() bool { left--; return left >= 0 }
	case 3:
		return func() bool { return random.IntN(count+1) != 0 }
	default:
		return func() bool { return random.IntN(2) == 0 }
	}
}

// tear mixes the sectors of two versions of a block, and half of the time garbles one.
func tear(random *rand.Rand, before, after *block) *block {
	return before.edited(func(b *block) {
		for at := 0; at < blockSize; at += sectorSize {
			if random.IntN(2) == 0 {
				copy(b[at:at+sectorSize], after[at:])
			}
		}
		if random.IntN(2) == 0 {
			sector := b[random.IntN(blockSize/sectorSize)*sectorSize:][:sectorSize]
			for i := range sector {
				sector[i] = byte(random.Uint32())
			}
		}
	})
}
