package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

const allocateGrows = false

func openDirect(path string, mode int) (int, error) {
	fd, err := open(path, mode)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1) // A file system that refuses stays buffered.
	}
	return fd, err
}

// syncData also empties the device's cache, which fsync on macOS does not.
func syncData(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0)
	if errors.Is(err, errors.ErrUnsupported) { // Network file systems have only fsync.
		return unix.Fsync(fd)
	}
	return err
}

func syncDir(fd int) error { return syncData(fd) }

func allocate(fd int, size int64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	missing := size - stat.Blocks*512
	if missing <= 0 {
		return nil
	}
	request := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: missing}
	return unix.FcntlFstore(uintptr(fd), unix.F_PREALLOCATE, &request)
}

// resident cannot tell on macOS, so a send there may wait for the disk.
func resident(_ int, _, length int64) int64 { return length }

// uncache goes through a mapping, since macOS has no fadvise.
func uncache(fd int, at, length int64) error {
	skew := at % int64(unix.Getpagesize())
	view, err := unix.Mmap(fd, at-skew, int(length+skew), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	return errors.Join(unix.Msync(view, unix.MS_INVALIDATE), unix.Munmap(view))
}

func blockUnit(volume *unix.Statfs_t) int64 { return int64(volume.Bsize) }

func writeSome(fd int, pieces [][]byte, at int64) (int, error) { return unix.Pwrite(fd, pieces[0], at) }

func readNoWait(int, []byte, int64) (int, error) { return 0, errors.ErrUnsupported }

func discard(fd int, at int64, length int) (int, error) { return readAndDiscard(fd, at, length) }
