package api

import (
	"penstock/net/loop"
	"penstock/net/peer"
	"penstock/net/wire"
)

// connection serves one client. It belongs to the connection's loop, except for what a handler lends to a worker.
type connection struct {
	server *Server
	conn   *loop.Conn
	wake   func() // conn.Wake, bound once so that passing it allocates nothing.
	call   call
	peers  peer.Acceptor // Nil if the listener takes none.

	produces        produces
	fetcher         fetcher
	awaitsColdBytes bool
}

func newConnection(s *Server, conn *loop.Conn, listener string) *connection {
	c := &connection{server: s, conn: conn, wake: conn.Wake}
	c.produces.watch.Watcher = c
	c.call = call{ctx: s.ctx, listener: listener, local: conn.LocalAddr()}
	if s.peers != nil {
		c.peers = s.peers(listener)
	}
	return c
}

// Admit refuses a frame by its first bytes, so that one we would not serve is never buffered.
func (c *connection) Admit(head []byte, size int) error {
	_, _, err := c.admit(head, size)
	return err
}

func (c *connection) admit(head []byte, size int) (*api, int16, error) {
	a, version, err := c.server.registry.admit(head, size)
	if err == nil && a != &greeting && c.conn.Surplus() {
		err = errSurplus
	}
	return a, version, err
}

// Handle dispatches a request. Requests take effect in the order they came: only Produce may start while earlier ones
// are unanswered, and every other handler holds back the frames behind it.
func (c *connection) Handle(frame []byte) loop.Outcome {
	a, version, err := c.admit(frame, len(frame))
	if err != nil {
		return c.refuse(err)
	}
	if !a.overlaps && c.conn.Queued() > 0 {
		return loop.Later
	}
	if a == &greeting {
		return c.greet(frame)
	}
	h, body, err := wire.ParseHeader(frame, a.flexibleFrom)
	switch {
	case err != nil:
		return c.refuse(err)
	case !a.serves(version):
		return c.offerOlderAPIVersions(h, a)
	default:
		return a.handle(c, h, body)
	}
}

// refuse notes why the connection must close, and returns the outcome that closes it once earlier requests are answered.
func (c *connection) refuse(cause error) loop.Outcome {
	if c.server.refusalLog.due(c.conn.Now()) {
		c.server.logger.Info("closing a connection", "client", c.conn.RemoteAddr(), "cause", cause)
	}
	return loop.Close
}

// Changed has the loop look again at the reply that waits for a partition.
func (c *connection) Changed() { c.conn.Wake() }

// Closed gives back what the connection holds of the server's.
func (c *connection) Closed() { c.fetcher.close() }
