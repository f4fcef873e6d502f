package loop

import (
	"log/slog"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// quarantineRings is how often the bell rings before a new connection is registered. The poller names sockets by
// descriptor, and the batch of events being served may still hold a hang-up for the descriptor's previous owner. A batch
// holds one event from the bell at most, so the second ring is in a later batch.
const quarantineRings = 2

func (c *Conn) arrive() {
	l := c.loop
	if c.quarantine > 0 {
		c.quarantine--
		l.postpone(c)
		return
	}
	c.phase, c.writable, c.arrivedAt = open, true, l.clock.now
	l.conns[c.fd] = c
	l.keepSweeping()
	if err := l.poller.AddReadWrite(&netpoll.PollAttachment{FD: c.fd}, true); err != nil {
		c.drop(err)
	} else if !c.survive(func() { c.handler = c.accept(c) }) {
		c.close()
	} else if c.surplus && !mayDetach(c.handler) {
		c.close()
	}
}

// refuse takes no more frames from a peer that sent a bad one.
func (c *Conn) refuse(cause error) {
	c.logClosing(cause)
	c.phase = draining
}

// drop closes the connection from outside its turn.
func (c *Conn) drop(cause error) {
	c.logClosing(cause)
	c.close()
	c.Wake()
}

func (c *Conn) logClosing(cause error) {
	c.loop.server.drops.log(slog.LevelInfo, "closing a connection", "client", c.remote, "cause", cause)
}

// discardInput empties the socket, within reason. Closing one with unread input resets it, and the kernel then throws
// away the replies that it has yet to deliver.
func (c *Conn) discardInput() {
	for total := 0; total < turnReadBytes; {
		n, _ := unix.Read(c.fd, c.loop.readBuffer)
		if n <= 0 {
			return
		}
		total += n
	}
}

// close gives up the socket and all that no worker can be using. It runs none of the handler's code.
func (c *Conn) close() {
	if c.phase >= closed {
		return
	}
	c.phase = closed
	l := c.loop
	delete(l.conns, c.fd)
	_ = l.poller.Delete(c.fd) // Closing is not enough while a forked child shares the socket.
	_ = unix.Close(c.fd)
	c.fd = -1
	l.alarms.cancel(&c.alarm)
	l.server.memory.leaveLine(&c.in.claim)
	c.freeOutput()
	c.frameJob.cancel()
	c.replyJob.cancel()
}

// finish releases the replies and tells the handler, unless a worker is still running.
func (c *Conn) finish() {
	if c.frameJob.state != jobIdle || c.replyJob.state != jobIdle {
		return
	}
	c.phase = finished
	for !c.survive(c.releaseAll) { // Each attempt gets past at least one reply.
	}
	c.freeInput()
	if c.handler != nil {
		c.survive(c.handler.Closed)
	}
	c.handler = nil
	c.loop.server.census.leave(c.remote.Addr(), c.surplus)
	c.loop.population.Add(-1)
}

func (c *Conn) releaseAll() {
	c.out.abandon()
	for c.queue.len > 0 {
		c.queue.pop().Release()
	}
}
