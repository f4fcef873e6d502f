package metadata

import (
	"fmt"
	"slices"
)

// RegisterNode records that a node has started, and founds the cluster if it is the first.
//
// The node may have lost writes that it had already shown to others, so it never resumes a leadership: it gets a
// new epoch, and begins fenced.
type RegisterNode struct {
	ClusterID string
	// Node's Epoch is that of the registration to be replaced, or 0 if there is none. Its State and Served are ignored.
	Node Node
}

func (c RegisterNode) apply(d *draft) []error {
	node, previous := c.Node, d.Node(c.Node.ID)
	if previous == nil {
		previous = &Node{}
	}
	sameDisk := slices.ContainsFunc(node.Directories, func(id string) bool { return slices.Contains(previous.Directories, id) })
	switch {
	case c.ClusterID == "" || d.clusterID != "" && d.clusterID != c.ClusterID:
		return []error{fmt.Errorf("%w: it names %q, and this is %q", ErrOtherCluster, c.ClusterID, d.clusterID)}
	case node.ID < 0 || node.Epoch != previous.Epoch:
		return []error{fmt.Errorf("%w: node %d is at epoch %d, not %d", ErrStale, node.ID, previous.Epoch, node.Epoch)}
	case previous.State != Fenced && !sameDisk:
		return []error{fmt.Errorf("%w: another process with other directories is node %d; stop it, or give this one another node.id",
			ErrNodeInUse, node.ID)}
	}
	d.clusterID = c.ClusterID
	d.lastNodeEpoch++
	node.Epoch, node.State, node.Served = d.lastNodeEpoch, Fenced, previous.Served
	d.putNode(&node)
	if d.findDefaultPolicy() {
		d.reviseWhere(nil, nil)
	}
	d.reviseWhere([]int32{node.ID}, func(p *Partition) { p.Offline = without(p.Offline, node.ID) })
	return []error{nil}
}

func (d *draft) putNode(n *Node) {
	d.changed, d.nodes = true, slices.Clone(d.nodes)
	if at, known := d.findNode(n.ID); known {
		d.nodes[at] = n
	} else {
		d.nodes = slices.Insert(d.nodes, at, n)
	}
}

// current returns a copy of a node, unless another start has taken that one's place.
func (m *Image) current(who Member) (*Node, error) {
	if n := m.Node(who.Node); n != nil && n.Epoch == who.Epoch {
		return new(*n), nil
	}
	return nil, fmt.Errorf("%w: node %d, at epoch %d", ErrSuperseded, who.Node, who.Epoch)
}

func (RegisterNode) kind() kind { return kindRegisterNode }

func (c RegisterNode) encode(e *encoder) {
	e.string(c.ClusterID)
	e.node(&c.Node)
}

func decodeRegisterNode(d *decoder) RegisterNode {
	return RegisterNode{ClusterID: d.string(), Node: *d.node()}
}
