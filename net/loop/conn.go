package loop

import (
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// A Conn is a client's connection. Wake and the addresses may be used from any goroutine at any time. The other methods
// belong to the loop: call them from a Handler or a Reply. A Conn is never reused, and nothing but its loop touches its
// descriptor, so a stale reference cannot reach another client.
type Conn struct {
	loop          *loop
	local, remote netip.AddrPort
	wake          func() // Wake, bound once.

	woken     atomic.Bool // It is in the inbox, linked by nextWoken.
	nextWoken *Conn

	fd         int
	accept     func(*Conn) Handler
	handler    Handler
	phase      phase
	quarantine int
	postponed  bool
	turn       turn
	arrivedAt  instant
	surplus    bool           // It is over a cap on connections, and may only detach.
	heir       func(net.Conn) // Takes over the socket at the end of the turn.

	// What is known of the socket. An edge is reported once, so these stay set until a system call says otherwise.
	readable, writable bool
	hungUp             bool // The peer will send no more, though the kernel may still hold some of its bytes.
	muted              bool // A reply has been lost, so none may follow it.

	in    input
	pause Outcome // Next, or the Hold or Later that is in force.
	queue replyQueue
	out   Output

	frameJob, replyJob job
	alarm              alarm
	patience           patience
}

// A connection's phase only rises.
type phase uint8

const (
	arriving phase = iota // Its loop has not taken it on yet.
	open
	draining // It takes no more frames, and closes when the queued replies have been sent.
	flushing // It polls no more replies, and closes when the finished ones have been sent.
	closed   // Its socket is closed. Its workers may still be running.
	finished // Its handler has been told.
)

func newConn(l *loop, fd int, local, remote netip.AddrPort, accept func(*Conn) Handler) *Conn {
	c := &Conn{loop: l, fd: fd, local: local, remote: remote, accept: accept, quarantine: quarantineRings}
	c.wake = c.Wake
	c.alarm.conn = c
	c.frameJob = job{conn: c, workers: l.server.frameWorkers}
	c.replyJob = job{conn: c, workers: l.server.replyWorkers}
	return c
}

// Queue adds a reply behind those already queued. The connection will release it.
func (c *Conn) Queue(r Reply) { c.queue.push(r) }

// Queued returns the number of replies that are not yet done.
func (c *Conn) Queued() int { return c.queue.len }

// Now returns the loop's clock, which is read once for a turn.
func (c *Conn) Now() time.Time { return c.loop.clock.wall }

// Wake has the loop poll the first reply, and offer again a frame that was left for later. It neither blocks nor
// allocates, and is harmless once the connection has closed.
func (c *Conn) Wake() { c.loop.inbox.post(c) }

// Alarm arranges a Wake at the given time, to within about a millisecond, in place of the previous alarm. It is cheap
// enough to call for every request.
func (c *Conn) Alarm(at time.Time) {
	if c.phase < closed {
		c.loop.alarms.set(&c.alarm, c.loop.clock.instant(at))
	}
}

// Offload is called inside Handle, which must then return Later. It runs work, which may block, on a worker. The frame
// is then offered again, with any changes that work made. Earlier replies keep flowing. If the connection closes first,
// work may never run.
func (c *Conn) Offload(work func(frame []byte)) { c.frameJob.request(nil, work) }

// Go is called inside Poll, which must then return Waiting. It runs work, which may block, on a worker. No reply is
// polled or released until it ends. If the connection closes first, work may never run.
func (c *Conn) Go(work func()) { c.replyJob.request(work, nil) }

// LocalAddr returns the address that the client reached.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }
