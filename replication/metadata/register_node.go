package metadata

import (
	"fmt"
	"slices"
)

// RegisterNode records that a node has started, and founds the cluster if it is the first.
//
// The node may have lost writes that it had already shown to others, so it never resumes a leadership: it gets a
// new epoch, and so does every partition that it leads.
type RegisterNode struct {
	ClusterID string
	// Node's Epoch is that of the registration to be replaced, or 0 if there is none.
	Node Node
}

func (c RegisterNode) apply(d *draft) []error {
	at, known := d.findNode(c.Node.ID)
	var epoch int64
	if known {
		epoch = d.nodes[at].Epoch
	}
	switch {
	case c.ClusterID == "" || d.clusterID != "" && d.clusterID != c.ClusterID:
		return []error{fmt.Errorf("%w: it names %q, and this is %q", ErrOtherCluster, c.ClusterID, d.clusterID)}
	case c.Node.Epoch != epoch:
		return []error{fmt.Errorf("%w: node %d is at epoch %d, not %d", ErrStale, c.Node.ID, epoch, c.Node.Epoch)}
	}

	d.changed = true
	d.clusterID = c.ClusterID
	d.lastNodeEpoch++
	node := c.Node
	node.Epoch = d.lastNodeEpoch
	d.nodes = slices.Clone(d.nodes)
	if known {
		d.nodes[at] = &node
	} else {
		d.nodes = slices.Insert(d.nodes, at, &node)
	}
	for t := range d.Topics() {
		if slices.ContainsFunc(t.Partitions, func(p Partition) bool { return p.Leader == node.ID }) {
			d.put(t.withNewEpochs(node.ID))
		}
	}
	return []error{nil}
}

// withNewEpochs returns a copy of t in which leader's partitions have begun a new leadership.
func (t *Topic) withNewEpochs(leader int32) *Topic {
	next := *t
	next.Partitions = slices.Clone(t.Partitions)
	for i := range next.Partitions {
		if p := &next.Partitions[i]; p.Leader == leader {
			p.LeaderEpoch++
			p.PartitionEpoch++
		}
	}
	return &next
}

func (RegisterNode) kind() kind { return kindRegisterNode }

func (c RegisterNode) encode(e *encoder) {
	e.string(c.ClusterID)
	e.node(&c.Node)
}

func decodeRegisterNode(d *decoder) RegisterNode {
	return RegisterNode{ClusterID: d.string(), Node: *d.node()}
}
