package loop

import (
	"errors"
	"fmt"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

// send writes finished replies until they are gone, the socket is full, a span must wait or the turn is used up.
func (c *Conn) send() {
	corked := false
	for !c.out.empty() && !c.muted && c.writable && !c.turn.awaitsDisk && c.turn.written < turnWriteBytes {
		n, more, err := c.write(turnWriteBytes - c.turn.written)
		if n > 0 {
			c.turn.written += n
			c.turn.progressed, corked = true, more
		}
		if err != nil {
			c.writeFailed(err)
		}
	}
	if corked && c.turn.awaitsDisk {
		_ = socket.SetNoDelay(c.fd, 1) // Sends what the kernel held back, which may include whole replies.
	}
	if c.muted {
		c.out.abandon()
	}
	if c.out.empty() {
		c.freeOutput()
		c.out.splices, c.out.next = c.out.splices[:0], 0
	}
}

// write makes one system call, and reports whether it told the kernel to wait for more.
func (c *Conn) write(limit int) (n int, more bool, err error) {
	out, v := &c.out, &c.loop.vector
	defer v.reset()
	borrowed, more := out.gather(v, limit)
	if v.bytes > 0 {
		n, err = v.system.write(c.fd, v.front(limit), more)
		n = max(n, 0)
		out.advance(n, borrowed)
		return n, more, err
	}
	span := out.splices[out.next].span
	span.Advance(0)
	n, err = span.SendFile(c.fd, limit, c.wake)
	c.turn.awaitsDisk = n == 0 && err == nil
	out.retire()
	return n, false, err
}

func (c *Conn) writeFailed(err error) {
	switch {
	case errors.Is(err, unix.EINTR):
	case errors.Is(err, unix.EAGAIN):
		c.writable = false
	case c.hungUp, errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
		c.muted, c.hungUp, c.readable = true, true, true // What the peer sent before it left is still handled.
	default:
		c.logClosing(fmt.Errorf("a reply broke off: %w", err))
		c.muted, c.phase = true, flushing
	}
}

// keepOutput moves what is unsent out of the loop's buffer, at the end of a turn.
func (c *Conn) keepOutput() {
	out, l := &c.out, c.loop
	if out.empty() || out.own != nil {
		return
	}
	size := classSize(len(out.B) - out.sent)
	l.server.memory.charge(size)
	l.unsentBytes += int64(size)
	l.shedUnsent()
	out.moveTo(l.pool.get(size))
	out.keptSince = l.clock.now
}

func (c *Conn) freeOutput() {
	out := &c.out
	if out.own != nil {
		c.loop.unsentBytes -= int64(len(out.own))
		c.loop.recycle(out.own)
	}
	out.own, out.B, out.sent = nil, nil, 0
}
