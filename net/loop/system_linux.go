package loop

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// A bell is an eventfd. The poller reports an edge for each write, so its counter never needs reading.
type bell struct{ fd int }

func openBell() (bell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	return bell{fd}, os.NewSyscallError("eventfd", err)
}

var one uint64 = 1

func (b bell) ring()  { _, _ = unix.Write(b.fd, (*[8]byte)(unsafe.Pointer(&one))[:]) }
func (b bell) reset() {}
func (b bell) close() { _ = unix.Close(b.fd) }

func isHangUp(event netpoll.IOEvent, _ netpoll.IOFlags) bool {
	return event&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0
}

// A systemVector keeps its iovecs between writes, where package unix would allocate them.
type systemVector struct{ iovecs []unix.Iovec }

// write sends parts. With more, the kernel holds back a partly filled packet for the bytes that follow.
func (v *systemVector) write(fd int, parts [][]byte, more bool) (int, error) {
	if len(parts) == 1 && !more {
		return unix.Write(fd, parts[0])
	}
	v.iovecs = v.iovecs[:0]
	for _, part := range parts {
		iovec := unix.Iovec{Base: unsafe.SliceData(part)}
		iovec.SetLen(len(part))
		v.iovecs = append(v.iovecs, iovec)
	}
	defer clear(v.iovecs)
	message := unix.Msghdr{Iov: &v.iovecs[0]}
	message.SetIovlen(len(v.iovecs))
	flags := unix.MSG_NOSIGNAL
	if more {
		flags |= unix.MSG_MORE
	}
	n, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), uintptr(flags))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// pinThread binds the calling goroutine to a thread, and that to a CPU. The thread ends with the goroutine.
func pinThread(cpu int) error {
	runtime.LockOSThread()
	var set unix.CPUSet
	if cpu >= 0 {
		set.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("pin to CPU %d: %w; name a CPU that this process may run on", cpu, err)
	}
	return nil
}

// releasePages returns the whole pages of a dead buffer to the system now, rather than after a garbage collection.
func releasePages(b []byte) {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) & uintptr(page-1))
	if whole := (len(b) - skip) &^ (page - 1); whole > 0 {
		_ = unix.Madvise(b[skip:skip+whole], unix.MADV_DONTNEED)
	}
}
