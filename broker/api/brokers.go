package api

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/net/wire"
	"penstock/replication"
	"penstock/replication/metadata"
)

// advertisedBrokers lists, ascending by id, the nodes that have the listener that a call came in on. If all are fenced
// it lists this one even so, since some clients never recover from an empty list.
func (s *Server) advertisedBrokers(c *call, image *metadata.Image, fencedToo bool) (brokers []wire.Endpoint) {
	for _, node := range image.Nodes() {
		if b, ok := s.advertise(c, node); ok && (fencedToo || node.State != metadata.Fenced) {
			brokers = append(brokers, b)
		}
	}
	if self, ok := s.advertise(c, image.Node(s.config().NodeID)); ok && len(brokers) == 0 {
		brokers = append(brokers, self)
	}
	return brokers
}

// advertise returns a node's address for the listener that a call came in on. node may be nil.
func (s *Server) advertise(c *call, node *metadata.Node) (wire.Endpoint, bool) {
	i := endpointIndex(node, c.listener)
	if i < 0 {
		return wire.Endpoint{}, false
	}
	own := node.Endpoints[i]
	b := wire.Endpoint{Node: node.ID, Host: own.Host, Port: cmp.Or(own.Port, int32(c.local.Port())), Rack: node.Rack}
	if b.Host == "" && node.ID != s.config().NodeID {
		b.Host = remoteHost(node.PeerAddress)
	}
	if b.Host == "" {
		b.Host = c.localHost()
	}
	return b, true
}

func endpointIndex(node *metadata.Node, listener string) int {
	if node == nil {
		return -1
	}
	return slices.IndexFunc(node.Endpoints, func(e metadata.Endpoint) bool { return e.Listener == listener })
}

// remoteHost returns the host of an address, or nothing if that means this machine, which the client knows by another.
func remoteHost(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if ip, err := netip.ParseAddr(host); host == "localhost" || err == nil && (ip.IsLoopback() || ip.IsUnspecified()) {
		return ""
	}
	return host
}

// localHost returns the one host that is known to work for the client: that which it reached.
func (c *call) localHost() string { return c.local.Addr().Unmap().String() }

func rackOf(b wire.Endpoint) *string {
	if b.Rack == "" {
		return nil
	}
	return &b.Rack
}

// adminBroker returns the broker that clients are told is the controller. They send their admin requests there, and any
// broker takes those, so it is this one unless that is on its way out.
func (s *Server) adminBroker(image *metadata.Image, brokers []wire.Endpoint) int32 {
	self := s.config().NodeID
	if node := image.Node(self); node != nil && node.State == metadata.Active {
		return self
	}
	for _, b := range brokers {
		if image.Node(b.Node).State == metadata.Active {
			return b.Node
		}
	}
	return self
}

// leaderHint says who leads a partition that answered with code, if the code calls for that and there is somewhere
// better to go. It adds the leader to endpoints.
func (c *connection) leaderHint(p *replication.Partition, code int16, endpoints *[]wire.Endpoint) wire.LeaderHint {
	if p == nil || code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return wire.LeaderHint{}
	}
	s, state := c.server, p.State()
	if state.Leader == s.config().NodeID && code == kerr.NotLeaderForPartition.Code {
		return wire.LeaderHint{} // It is cut off or stopping, and the client would come straight back.
	}
	if !slices.ContainsFunc(*endpoints, func(e wire.Endpoint) bool { return e.Node == state.Leader }) {
		leader, ok := s.advertise(&c.call, s.replicas.Image().Node(state.Leader))
		if !ok {
			return wire.LeaderHint{}
		}
		*endpoints = append(*endpoints, leader)
	}
	return wire.LeaderHint{Known: true, Node: state.Leader, Epoch: state.LeaderEpoch}
}
