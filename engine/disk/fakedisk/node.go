package fakedisk

import (
	"maps"
	"path"
	"slices"
)

// node is a directory or a file, apart from its name.
type node struct {
	names, savedNames map[string]*node // Nil for a file.

	// Invariant: current is saved with all of unsaved applied.
	saved, current content
	unsaved        []change
	// stranded are the pages that a failed sync marked clean. They hide current's blocks from buffered I/O.
	stranded map[int64]*block
	warm     map[int64]bool

	removed  bool
	opened   int
	mappings []*mapping
}

func newDir() *node { return &node{names: map[string]*node{}, savedNames: map[string]*node{}} }

func newFile() *node { return &node{stranded: map[int64]*block{}, warm: map[int64]bool{}} }

func (n *node) isDir() bool { return n.names != nil }

// walk visits every file at or below n, in a fixed order.
func (n *node) walk(at string, visit func(string, *node)) {
	if !n.isDir() {
		visit(at, n)
	}
	for _, name := range sortedNames(n.names) {
		n.names[name].walk(path.Join(at, name), visit)
	}
}

func sortedNames(names map[string]*node) []string { return slices.Sorted(maps.Keys(names)) }

// footprint is the number of blocks that n keeps from other files.
func (n *node) footprint() int64 {
	if n.removed && n.opened == 0 && len(n.mappings) == 0 {
		return 0
	}
	return n.current.held
}

func (n *node) block(index int64, direct bool) *block {
	if b := n.stranded[index]; b != nil && !direct {
		return b
	}
	if b := n.current.get(index); b != nil {
		return b
	}
	return zeros
}

// read fills p up to the end of the file.
func (n *node) read(p []byte, at int64, direct bool) int {
	p = p[:max(0, min(int64(len(p)), n.current.size-at))]
	for rest := p; len(rest) > 0; {
		copied := copy(rest, n.block(at/blockSize, direct)[at%blockSize:])
		rest, at = rest[copied:], at+int64(copied)
	}
	return len(p)
}

func (n *node) change(c change) {
	n.current.apply(c)
	n.unsaved = append(n.unsaved, c)
}

// write stores p, which lies within one block.
func (n *node) write(p []byte, at int64, direct bool, clock uint64) {
	index := at / blockSize
	b := n.block(index, direct).edited(func(b *block) { copy(b[at%blockSize:], p) })
	n.change(change{kind: write, clock: clock, index: index, block: b})
	if end := at + int64(len(p)); end > n.current.size {
		n.change(change{kind: grow, clock: clock, size: end})
	}
	delete(n.stranded, index)
	if direct {
		delete(n.warm, index)
	}
	n.refreshMappings(at, int64(len(p)))
}

func (n *node) truncate(size int64, clock uint64) {
	n.change(change{kind: truncate, clock: clock, size: size})
	maps.DeleteFunc(n.stranded, func(index int64, _ *block) bool { return index >= blocksFor(size) })
	if last := n.stranded[size/blockSize]; last != nil {
		n.stranded[size/blockSize] = last.edited(func(b *block) { clear(b[size%blockSize:]) })
	}
}

// save makes the changes up to a time durable.
func (n *node) save(clock uint64) {
	done := 0
	for ; done < len(n.unsaved) && n.unsaved[done].clock <= clock; done++ {
		n.saved.apply(n.unsaved[done])
	}
	n.unsaved = slices.Delete(n.unsaved, 0, done)
}

// strand takes the unsaved blocks off their way to the device. Their space and the file's size stay as they are.
func (n *node) strand() {
	cached, changes := n.current, n.unsaved
	n.current, n.unsaved = n.saved.clone(), nil
	for _, c := range changes {
		if c.kind == write {
			if b := cached.get(c.index); b != nil && n.stranded[c.index] == nil {
				n.stranded[c.index] = b
			}
			if n.current.get(c.index) != nil {
				continue
			}
			c.block = zeros
		}
		n.change(c)
	}
}

func (n *node) flip(at int64) {
	n.saved.flip(at)
	n.current.flip(at)
	for i, c := range n.unsaved {
		if c.kind == write && c.index == at/blockSize {
			n.unsaved[i].block = flipped(c.block, at)
		}
	}
	if b := n.stranded[at/blockSize]; b != nil {
		n.stranded[at/blockSize] = flipped(b, at)
	}
	n.refreshMappings(at, 1)
}

func (n *node) refreshMappings(at, length int64) {
	for _, m := range n.mappings {
		if end := min(at+length, int64(len(m.view))); at < end {
			n.read(m.view[at:end], at, false)
		}
	}
}

func (n *node) heat(at, length int64) {
	for index := at / blockSize; index < blocksFor(min(at+length, n.current.size)); index++ {
		n.warm[index] = true
	}
}

func (n *node) isWarm(at, length int64) bool {
	for index := at / blockSize; index < blocksFor(min(at+length, n.current.size)); index++ {
		if !n.warm[index] {
			return false
		}
	}
	return true
}
