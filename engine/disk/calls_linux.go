package disk

import (
	"errors"
	"math/bits"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxPieces     = 1024 // IOV_MAX
	allocateGrows = true
)

func openDirect(path string, mode int) (int, error) {
	fd, err := open(path, mode|unix.O_DIRECT)
	if errors.Is(err, unix.EINVAL) { // The file system has no direct I/O.
		return open(path, mode)
	}
	return fd, err
}

func syncData(fd int) error { return unix.Fdatasync(fd) }

func syncDir(fd int) error { return unix.Fsync(fd) }

func allocate(fd int, size int64) error { return unix.Fallocate(fd, 0, 0, size) }

func uncache(fd int, at, length int64) error { return unix.Fadvise(fd, at, length, unix.FADV_DONTNEED) }

func blockUnit(volume *unix.Statfs_t) int64 { return int64(volume.Frsize) } //nolint:unconvert // Narrower on 32-bit machines.

// writeSome writes a prefix of pieces. It builds the vector on the stack, where unix.Pwritev would allocate it.
func writeSome(fd int, pieces [][]byte, at int64) (int, error) {
	if len(pieces) == 1 {
		return unix.Pwrite(fd, pieces[0], at)
	}
	var vector [maxPieces]unix.Iovec
	count := min(len(pieces), maxPieces)
	for i, piece := range pieces[:count] {
		vector[i].Base = unsafe.SliceData(piece)
		vector[i].SetLen(len(piece))
	}
	return vectorCall(unix.SYS_PWRITEV, fd, vector[:count], at, 0)
}

// readNoWait reads what the page cache holds at a position, and gives EAGAIN if that is nothing.
func readNoWait(fd int, p []byte, at int64) (int, error) {
	vector := [1]unix.Iovec{{Base: unsafe.SliceData(p)}}
	vector[0].SetLen(len(p))
	return vectorCall(unix.SYS_PREADV2, fd, vector[:], at, unix.RWF_NOWAIT)
}

// resident asks through a mapping that it never touches. A file that cannot be mapped passes for cached.
func resident(fd int, at, length int64) int64 {
	var pages [256]byte
	page := int64(unix.Getpagesize())
	for from := at &^ (page - 1); from < at+length; from += int64(len(pages)) * page {
		size := min(at+length-from, int64(len(pages))*page)
		view, err := unix.MmapPtr(fd, from, nil, uintptr(size), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			break
		}
		_, _, errno := unix.RawSyscall(unix.SYS_MINCORE, uintptr(view), uintptr(size), uintptr(unsafe.Pointer(&pages)))
		_ = unix.MunmapPtr(view, uintptr(size)) // Fails only on bad arguments.
		for i := int64(0); errno == 0 && i*page < size; i++ {
			if pages[i]&1 == 0 {
				return max(from+i*page-at, 0)
			}
		}
	}
	return length
}

func vectorCall(trap uintptr, fd int, vector []unix.Iovec, at int64, flags uintptr) (int, error) {
	low, high := uintptr(at), uintptr(uint64(at)>>(bits.UintSize-1)>>1) // The kernel takes the position as two longs.
	n, _, errno := unix.Syscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&vector[0])), uintptr(len(vector)), low, high, flags)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// nullDevice stays open for the life of the process.
var nullDevice = sync.OnceValues(func() (int, error) { return open(os.DevNull, unix.O_WRONLY) })

// discard reads bytes into the page cache and no further. Unlike readahead and fadvise, sendfile waits for them.
func discard(fd int, at int64, length int) (int, error) {
	if null, err := nullDevice(); err == nil {
		n, err := unix.Sendfile(null, fd, &at, length)
		if !errors.Is(err, unix.EINVAL) {
			return n, err
		}
	}
	return readAndDiscard(fd, at, length)
}
