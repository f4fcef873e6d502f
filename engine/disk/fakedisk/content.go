package fakedisk

import (
	"slices"

	"penstock/engine/disk"
)

const blockSize = disk.BlockSize

// A block never changes once it is part of a content, so versions of a file, and volumes, share them.
type block [blockSize]byte

var zeros = new(block)

// edited returns a copy of b, which may be a hole, after edit.
func (b *block) edited(edit func(*block)) *block {
	c := new(block)
	if b != nil {
		*c = *b
	}
	edit(c)
	return c
}

// content is one version of a file.
type content struct {
	size   int64
	blocks []*block // A hole is nil, or past the end.
	held   int64    // How many are not holes.
}

func blocksFor(size int64) int64 { return (size + blockSize - 1) / blockSize }

func (c *content) clone() content {
	return content{size: c.size, blocks: slices.Clone(c.blocks), held: c.held}
}

func (c *content) get(index int64) *block {
	if index < int64(len(c.blocks)) {
		return c.blocks[index]
	}
	return nil
}

func (c *content) set(index int64, b *block) {
	if missing := index + 1 - int64(len(c.blocks)); missing > 0 {
		c.blocks = append(c.blocks, make([]*block, missing)...)
	}
	if c.blocks[index] == nil {
		c.held++
	}
	c.blocks[index] = b
}

// holes counts the blocks among the first size bytes that take no space yet.
func (c *content) holes(size int64) (n int64) {
	for index := range blocksFor(size) {
		if c.get(index) == nil {
			n++
		}
	}
	return n
}

// cut forgets everything from size on, so that growing the file again shows zeros.
func (c *content) cut(size int64) {
	keep := min(blocksFor(size), int64(len(c.blocks)))
	for _, b := range c.blocks[keep:] {
		if b != nil {
			c.held--
		}
	}
	c.blocks = c.blocks[:keep]
	if last := c.get(size / blockSize); last != nil {
		c.set(size/blockSize, last.edited(func(b *block) { clear(b[size%blockSize:]) }))
	}
}

func (c *content) flip(at int64) {
	if at < c.size {
		c.set(at/blockSize, flipped(c.get(at/blockSize), at))
	}
}

func flipped(b *block, at int64) *block {
	return b.edited(func(b *block) { b[at%blockSize] ^= 1 << (at % 8) })
}

type changeKind uint8

const (
	write    changeKind = iota // Replaces one block. The size changes apart from it, as a file system's metadata does.
	grow                       // Raises the size.
	allocate                   // Raises the size and fills the holes below it.
	truncate                   // Sets the size.
)

// change is one step from a version of a file to the next.
type change struct {
	kind  changeKind
	clock uint64
	size  int64
	index int64
	block *block
}

func (c *content) apply(ch change) {
	switch ch.kind {
	case write:
		c.set(ch.index, ch.block)
	case allocate:
		for index := range blocksFor(ch.size) {
			if c.get(index) == nil {
				c.set(index, zeros)
			}
		}
		fallthrough
	case grow:
		c.size = max(c.size, ch.size)
	case truncate:
		c.cut(ch.size)
		c.size = ch.size
	}
}
