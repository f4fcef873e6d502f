package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"penstock/replication/metadata"
)

const (
	pageSize = 4096
	// lockTimeout ends bbolt's wait for the file's lock, which is otherwise for ever.
	lockTimeout = 200 * time.Millisecond
)

var errInUse = errors.New("another process is using it; stop that one, or give this node its own directory")

var native = binary.NativeEndian

func openBolt(path string, readOnly bool) (backend, error) {
	b, err := guarded(func() (backend, error) {
		return raftboltdb.New(raftboltdb.Options{
			Path:        path,
			BoltOptions: &bbolt.Options{Timeout: lockTimeout, PageSize: pageSize, ReadOnly: readOnly},
		})
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errInUse
	}
	return b, err
}

// checkPages looks in a bbolt file for the two kinds of damage that bbolt answers with neither an error nor a panic.
// All of its numbers are in the machine's byte order.
func checkPages(file []byte) error {
	return guard(func() error { // What points outside the file panics, and is damage too.
		root, err := rootPage(file)
		if err != nil {
			return err
		}
		return checkTree(file, root, map[uint64]bool{})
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

// checkTree makes sure that no page is reached twice. bbolt would follow a cycle until memory ran out.
// A page is a header and then its elements, of 16 bytes each:
//
//	header          id (8), flags (2), number of elements (2), overflow (4)
//	branch element  key's distance (4), key's size (4), child page (8)
//	leaf element    flags (4), key's distance (4), key's size (4), value's size (4)
//
// A value follows its key. A bucket's value starts with its root page, or with 0 if it has no page of its own.
func checkTree(file []byte, id uint64, seen map[uint64]bool) error {
	const branchPage, bucketElement = 1, 1
	if seen[id] {
		return fmt.Errorf("%w: page %d is in two places", metadata.ErrDamaged, id)
	}
	seen[id] = true
	page := file[id*pageSize:]
	for i := range int(native.Uint16(page[10:])) {
		var child uint64
		switch element := page[16+16*i:]; {
		case native.Uint16(page[8:]) == branchPage:
			child = native.Uint64(element[8:])
		case native.Uint32(element)&bucketElement != 0:
			child = native.Uint64(element[native.Uint32(element[4:])+native.Uint32(element[8:]):])
		}
		if child != 0 {
			if err := checkTree(file, child, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
