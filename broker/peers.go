package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

// targetOf names a node in a greeting, since an address may have passed to another.
func targetOf(node int32) string { return strconv.Itoa(int(node)) }

func (n *Node) dialLeader(ctx context.Context, leader *metadata.Node) (net.Conn, error) {
	return peer.Dial(ctx, leader.PeerAddress, peer.Hello{
		Purpose: peer.Replication, Cluster: n.layout.cluster, Node: n.self.Node, Epoch: n.self.Epoch, Target: targetOf(leader.ID),
	})
}

// followersOn admits followers on the inter-broker listener, and on no other.
func (n *Node) followersOn(listener string) peer.Acceptor {
	if listener != n.config.InterBrokerListener {
		return nil
	}
	return n.acceptFollower
}

func (n *Node) acceptFollower(h peer.Hello) (func(net.Conn), error) {
	switch {
	case h.Purpose != peer.Replication:
		return nil, errors.New("this is a broker's listener, and not a controller's; check the list of controllers")
	case h.Cluster != n.layout.cluster:
		return nil, fmt.Errorf("this node is of another cluster than %q", h.Cluster)
	case h.Target != targetOf(n.self.Node):
		return nil, fmt.Errorf("this is node %d, and not %q; check advertised.listeners", n.self.Node, h.Target)
	}
	return func(conn net.Conn) { n.replicas.ServeFollower(conn, metadata.Member{Node: h.Node, Epoch: h.Epoch}) }, nil
}

// refuses reports whether a node's process is certainly gone. Silence, or a name that does not resolve, proves nothing.
func (n *Node) refuses(ctx context.Context, node *metadata.Node) bool {
	if node.ID == n.config.NodeID {
		return false // If that is an earlier start, this one's registration is about to end it.
	}
	dialer := net.Dialer{Timeout: n.config.Cluster.Lease}
	conn, err := dialer.DialContext(ctx, "tcp", node.PeerAddress)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
