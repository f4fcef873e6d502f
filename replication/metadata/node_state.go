package metadata

import (
	"fmt"
	"slices"
)

// SetNodeStates fences, activates or stops nodes, and in the same entry moves all the leaderships that this affects.
// A node activates itself, once it has disowned what it lost. Only a fenced one can, and only an active one can stop.
type SetNodeStates struct {
	State NodeState
	Nodes []Member
}

func (c SetNodeStates) apply(d *draft) []error {
	verdicts := make([]error, len(c.Nodes))
	var changed []int32
	for i, who := range c.Nodes {
		var n *Node
		if n, verdicts[i] = d.current(who); n == nil || !n.State.leadsTo(c.State) {
			continue
		}
		if n.State = c.State; c.State == Active {
			n.Served = Footprint{Epoch: n.Epoch, Directories: n.Directories}
		}
		d.putNode(n)
		changed = append(changed, n.ID)
	}
	if changed != nil {
		d.reviseWhere(changed, nil)
	}
	return verdicts
}

func (s NodeState) leadsTo(next NodeState) bool {
	return next == Fenced && s != Fenced || next == Active && s == Fenced || next == Stopping && s == Active
}

func (SetNodeStates) kind() kind { return kindSetNodeStates }

func (c SetNodeStates) encode(e *encoder) {
	e.int32(int32(c.State))
	encodeList(e, c.Nodes, e.member)
}

func decodeSetNodeStates(d *decoder) SetNodeStates {
	return SetNodeStates{State: NodeState(d.int32()), Nodes: decodeList(d, d.member)}
}

// UnregisterNode forgets a fenced node. It stays among the replicas of its partitions until they are reassigned, but
// is no longer trusted to hold anything: nothing would tell if it came back with another disk.
type UnregisterNode struct{ Node Member }

func (c UnregisterNode) apply(d *draft) []error {
	n, err := d.current(c.Node)
	if err != nil {
		return []error{err}
	}
	if n.State != Fenced {
		return []error{fmt.Errorf("%w: node %d is running; stop it first", ErrNodeInUse, n.ID)}
	}
	d.changed = true
	d.nodes = slices.DeleteFunc(slices.Clone(d.nodes), func(other *Node) bool { return other.ID == n.ID })
	d.setNodeConfigs(n.ID, nil)
	d.reviseWhere([]int32{n.ID}, func(p *Partition) { p.disown(n.ID) })
	if d.findDefaultPolicy() {
		d.reviseWhere(nil, nil)
	}
	return []error{nil}
}

func (UnregisterNode) kind() kind { return kindUnregisterNode }

func (c UnregisterNode) encode(e *encoder) { e.member(c.Node) }

func decodeUnregisterNode(d *decoder) UnregisterNode { return UnregisterNode{Node: d.member()} }
