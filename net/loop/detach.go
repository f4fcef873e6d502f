package loop

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Nobody can tell a node from a client before its first frame. So that clients cannot shut nodes out by filling the caps
// on connections, a few more are let in, for long enough to send one.
const (
	maxSurplus     = 128
	surplusTimeout = 2 * time.Second
)

// A Detacher is a Handler that may call [Conn.Detach].
type Detacher interface {
	// MayDetach reports whether a connection that is over the caps is worth hearing. If so, the handler must refuse
	// every frame but one that detaches it.
	MayDetach() bool
}

func mayDetach(h Handler) bool {
	d, ok := h.(Detacher)
	return ok && d.MayDetach()
}

// Surplus reports whether the connection is over a cap, and was let in only because it may detach.
func (c *Conn) Surplus() bool { return c.surplus }

// Detach is called inside Handle, which must then return Next. It ends the loop's part in the connection, and runs heir
// on a new goroutine with a *net.TCPConn that no cap, timeout or [Server.Close] touches. The handler is told Closed.
//
// The peer must have read all replies, and must wait to hear from heir. If not, it is closed and heir never runs.
func (c *Conn) Detach(heir func(net.Conn)) { c.heir = heir }

var errOutOfTurn = errors.New("it did not wait for the answer to its greeting")

// bequeath gives the heir a copy of the descriptor, so that the loop's own is closed like any other.
func (c *Conn) bequeath() {
	defer c.close()
	if len(c.in.pending) > 0 || c.queue.len > 0 || !c.out.empty() {
		c.logClosing(errOutOfTurn)
		return
	}
	conn, err := adopt(c.fd)
	if err != nil {
		c.logClosing(fmt.Errorf("cannot take it off its loop; if descriptors ran out, raise ulimit -n: %w", err))
		return
	}
	go c.heir(conn)
}

func adopt(fd int) (net.Conn, error) {
	spare, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(spare), "peer")
	defer func() { _ = file.Close() }()
	return net.FileConn(file)
}
