package quorum

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"

	"penstock/replication/metadata"
)

var native = binary.NativeEndian

// checkPages looks in a bbolt file for the damage that bbolt answers with neither an error nor a panic.
// All of its numbers are in the machine's byte order.
func checkPages(file []byte) error {
	return guard(func() error { // What points outside the file panics, and is damage too.
		root, err := rootPage(file)
		if err != nil {
			return err
		}
		pageTree{file: file, seen: map[uint64]bool{}}.visit(root)
		return nil
	})
}

// rootPage verifies both meta pages, and returns the root that the later one names. bbolt takes a bad one for a torn
// write and goes back to the other, which silently undoes a transaction. But these bytes lie within one sector:
//
//	0             16     32     40     64            72                   80
//	+-------------+------+------+------+-------------+--------------------+
//	| page header | ...  | root | ...  | transaction | FNV-1a of 16 to 72 |
//	+-------------+------+------+------+-------------+--------------------+
func rootPage(file []byte) (root uint64, err error) {
	if len(file) < 2*pageSize {
		return 0, fmt.Errorf("%w: it is cut short", metadata.ErrDamaged)
	}
	var latest uint64
	for page := range 2 {
		meta := file[page*pageSize:]
		sum := fnv.New64a()
		sum.Write(meta[16:72])
		if sum.Sum64() != native.Uint64(meta[72:]) {
			return 0, fmt.Errorf("%w: the checksum of page %d is wrong", metadata.ErrDamaged, page)
		}
		if transaction := native.Uint64(meta[64:]); transaction >= latest {
			latest, root = transaction, native.Uint64(meta[32:])
		}
	}
	return root, nil
}

// pageTree holds the pages of a file that have been reached so far.
type pageTree struct {
	file []byte
	seen map[uint64]bool
}

// visit makes sure that no page is reached twice, since bbolt would follow a cycle until memory ran out.
func (t pageTree) visit(id uint64) {
	if t.seen[id] {
		panic(fmt.Sprintf("page %d is in two places", id))
	}
	t.seen[id] = true
	page := t.file[id*pageSize:]
	t.walk(part(page, 0, (1+uint64(native.Uint32(page[12:])))*pageSize))
}

// walk makes sure that a page's keys and values lie within it, since bbolt reads them through unsafe pointers.
// A page is a header and then its elements, of 16 bytes each:
//
//	header          id (8), flags (2), number of elements (2), further pages (4)
//	branch element  distance to the key (4), key's size (4), child page (8)
//	leaf element    flags (4), distance to the key (4), key's size (4), value's size (4)
//
// A value follows its key. A bucket's value is its root page (8) and a sequence (8); with root 0, its page follows.
func (t pageTree) walk(page []byte) {
	const branchPage, bucketElement = 1, 1
	for i := range int(native.Uint16(page[10:])) {
		element := page[16+16*i:]
		field := func(n int) uint64 { return uint64(native.Uint32(element[4*n:])) }
		if native.Uint16(page[8:]) == branchPage {
			part(element, field(0), field(1))
			t.visit(native.Uint64(element[8:]))
		} else if value := part(element, field(1)+field(2), field(3)); field(0)&bucketElement != 0 {
			t.enterBucket(value)
		}
	}
}

func (t pageTree) enterBucket(value []byte) {
	if root := native.Uint64(value); root != 0 {
		t.visit(root)
	} else {
		t.walk(value[16:])
	}
}

// part panics unless all the bytes are in b.
func part(b []byte, at, size uint64) []byte { return slices.Clip(b)[at : at+size] }
