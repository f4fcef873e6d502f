package api

import (
	"errors"

	"penstock/net/loop"
	"penstock/net/peer"
)

// greeting stands for the request with which another node opens a connection. It is in no registry, and so is never
// advertised.
var greeting = api{key: peer.Key}

var errSurplus = errors.New("there are too many connections; raise max.connections or max.connections.per.ip")

// MayDetach lets another node in even when clients have taken every connection.
func (c *connection) MayDetach() bool { return c.peers != nil }

// greet hands the connection to whoever serves that kind of peer, or else says why not and closes it.
func (c *connection) greet(frame []byte) loop.Outcome {
	takeOver, refusal := c.peers.Answer(frame)
	if takeOver == nil {
		c.conn.Queue(&coldReply{owner: c, response: refusal})
		return loop.Close
	}
	c.conn.Detach(takeOver)
	return loop.Next
}
