package disk

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked means that a directory belongs to a broker that is running.
var ErrLocked = errors.New("in use by another broker")

// Lock claims a directory of the real file system, until the result is closed or the process ends.
func Lock(dir string) (io.Closer, error) {
	path := filepath.Join(dir, "penstock.lock")
	fd, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	err = retry(func() error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
	if err == nil {
		return &lock{file{fd: fd, path: path}}, nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("directory %s is %w; stop that one, or give this one a directory of its own", dir, ErrLocked)
	}
	return nil, pathError("lock", path, err)
}

type lock struct{ file file }

// Close unlocks explicitly, since a child between fork and exec shares the descriptor and would keep the lock alive.
func (l *lock) Close() error {
	return errors.Join(pathError("unlock", l.file.path, unix.Flock(l.file.fd, unix.LOCK_UN)), l.file.Close())
}
