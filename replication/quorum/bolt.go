package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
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

func openBolt(path string, readOnly bool) (backend, error) {
	b, err := guarded(func() (backend, error) {
		return raftboltdb.New(raftboltdb.Options{
			Path:        path,
			BoltOptions: &bbolt.Options{Timeout: lockTimeout, PageSize: pageSize, ReadOnly: readOnly},
		})
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New("another process is using it; stop that one, or give this node its own directory")
	}
	return b, err
}

// checkMetaPages verifies both of bbolt's meta pages. bbolt takes a bad one for a torn write and silently goes back
// to the other, which undoes the last transaction. But what it checks lies within one sector, which does not tear:
//
//	0             16                            72                   80
//	+-------------+-----------------------------+--------------------+
//	| page header | magic ... transaction id    | FNV-1a of 16 to 72 |
//	+-------------+-----------------------------+--------------------+
func checkMetaPages(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for page := range int64(2) {
		var meta [80]byte
		if _, err := file.ReadAt(meta[:], page*pageSize); errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: it is cut short", metadata.ErrDamaged)
		} else if err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[16:72])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[72:]) {
			return fmt.Errorf("%w: the checksum of page %d is wrong", metadata.ErrDamaged, page)
		}
	}
	return nil
}
