package metadata

import (
	"cmp"
	"slices"
)

// Node is a broker, as it last registered.
type Node struct {
	ID int32
	// Epoch is different, and higher, at each registration.
	Epoch       int64
	State       NodeState
	Rack        string
	Endpoints   []Endpoint
	PeerAddress string   // The host and port at which other nodes reach it.
	Directories []string // The ids of its log directories.
	Defaults    Policy   // From its own file.

	// Served is how it last became active. A directory of those that is gone, or has an earlier epoch, has lost data.
	Served Footprint
}

// Footprint is a start of a node, and the directories that it had.
type Footprint struct {
	Epoch       int64
	Directories []string
}

// NodeState says what a node may be given.
type NodeState int32

// The values are stored.
const (
	// Fenced nodes lead nothing and are in no ISR. Every start begins so.
	Fenced NodeState = iota
	Active
	// Stopping nodes keep only the partitions that no active node is in sync for.
	Stopping
)

// Member is one start of a node.
type Member struct {
	Node  int32
	Epoch int64
}

// Member returns the node's current start.
func (n *Node) Member() Member { return Member{Node: n.ID, Epoch: n.Epoch} }

// Endpoint is where clients of one listener reach a node. An empty host means the address that the client dialled.
type Endpoint struct {
	Listener, Host string
	Port           int32
}

// Nodes returns the registered nodes, ascending by id.
func (m *Image) Nodes() []*Node { return m.nodes }

// Node returns nil if the node is not registered.
func (m *Image) Node(id int32) *Node {
	if i, ok := m.findNode(id); ok {
		return m.nodes[i]
	}
	return nil
}

// IsActive reports whether that start of a node is the current one, and may be elected or join an ISR.
func (m *Image) IsActive(who Member) bool {
	n := m.Node(who.Node)
	return n != nil && n.Epoch == who.Epoch && n.State == Active
}

func (m *Image) stateOf(id int32) NodeState {
	if n := m.Node(id); n != nil {
		return n.State
	}
	return Fenced
}

func (m *Image) findNode(id int32) (int, bool) {
	return slices.BinarySearchFunc(m.nodes, id, func(n *Node, id int32) int { return cmp.Compare(n.ID, id) })
}
