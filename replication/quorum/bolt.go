package quorum

import (
	"errors"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	pageSize = 4096
	// lockTimeout ends bbolt's wait for the file's lock, which is otherwise for ever.
	lockTimeout = 200 * time.Millisecond
)

var errInUse = errors.New("another process is using it; stop that one, or give this node its own directory")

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
