package loop

import (
	"errors"
	"os"
	"syscall"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// A bell is a pipe. It holds one byte at most, since it is not rung again until it has been reset.
type bell struct{ fd, writer int }

func openBell() (bell, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := unix.Pipe(ends[:]); err != nil {
		return bell{}, os.NewSyscallError("pipe", err)
	}
	b := bell{fd: ends[0], writer: ends[1]}
	unix.CloseOnExec(b.fd)
	unix.CloseOnExec(b.writer)
	if err := unix.SetNonblock(b.fd, true); err != nil {
		b.close()
		return bell{}, os.NewSyscallError("fcntl", err)
	}
	return b, nil
}

func (b bell) ring()  { _, _ = unix.Write(b.writer, []byte{1}) }
func (b bell) reset() { _, _ = unix.Read(b.fd, []byte{0}) }

func (b bell) close() {
	_ = unix.Close(b.fd)
	_ = unix.Close(b.writer)
}

func isHangUp(event netpoll.IOEvent, flags netpoll.IOFlags) bool {
	return netpoll.IsErrorEvent(event, flags)
}

type systemVector struct{}

// write sends parts. There is no flag here to say that more will follow.
func (systemVector) write(fd int, parts [][]byte, _ bool) (int, error) { return unix.Writev(fd, parts) }

func pinThread(int) error {
	return errors.New("macOS cannot pin threads to CPUs; leave the list of CPUs empty")
}

// releasePages leaves a dead buffer to the garbage collector.
func releasePages([]byte) {}
