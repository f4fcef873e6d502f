package metadata

import (
	"cmp"
	"fmt"
	"slices"
)

// Every change to a partition goes through this file, which restores its invariants and holds its elections.

// revise applies a change to a copy of a partition, and keeps that unless the change fails.
func (d *draft) revise(id PartitionID, change func(*Partition) error) error {
	t := d.topic(id.Topic)
	if t.partition(id.Index) == nil {
		return fmt.Errorf("%w: %d of topic %s", ErrUnknownPartition, id.Index, FormatID(id.Topic))
	}
	return d.reviseIn(t, d.policyOf(t), id.Index, change)
}

func (d *draft) reviseIn(t *Topic, policy Policy, index int32, change func(*Partition) error) error {
	old := &t.Partitions[index]
	p := *old
	if err := change(&p); err != nil {
		return err
	}
	lossy := d.settle(&p, policy)
	if p.Leader != old.Leader || p.LeaderEpoch != old.LeaderEpoch || lossy {
		p.LeaderEpoch = old.LeaderEpoch + 1
	}
	if lossy || p.LossyEpoch != old.LossyEpoch {
		p.LossyEpoch = p.LeaderEpoch
	}
	if !p.equal(old) {
		p.PartitionEpoch = old.PartitionEpoch + 1
		d.own(t).Partitions[index] = p
	}
	return nil
}

// reviseWhere applies a change, which may be nil, to each partition with a replica on one of the nodes. With no nodes
// it takes them all.
func (d *draft) reviseWhere(nodes []int32, change func(*Partition)) {
	for t := range d.Topics() {
		d.reviseTopic(d.topic(t.ID), nodes, change)
	}
}

func (d *draft) reviseTopic(t *Topic, nodes []int32, change func(*Partition)) {
	policy, wanted := d.policyOf(t), among(nodes)
	for i := range t.Partitions {
		if nodes == nil || slices.ContainsFunc(t.Partitions[i].Replicas, wanted) {
			_ = d.reviseIn(t, policy, int32(i), func(p *Partition) error {
				if change != nil {
					change(p)
				}
				return nil
			})
		}
	}
}

// own returns the draft's private copy of a topic. A command that changes many of its partitions copies it once.
func (d *draft) own(t *Topic) *Topic {
	if d.owned[t.ID] == nil {
		mine := *t
		mine.Partitions = slices.Clone(t.Partitions)
		d.owned[t.ID] = &mine
		d.put(&mine)
	}
	return d.owned[t.ID]
}

// settle brings a partition into line with its nodes and its policy, and reports whether it held a lossy election.
func (m *Image) settle(p *Partition, policy Policy) (lossy bool) {
	usable := m.usableFor(p)
	replaceable := slices.ContainsFunc(p.ISR, usable)
	p.MinISR = policy.minISR(len(p.Replicas) - len(p.Adding))
	p.leave(filter(p.ISR, func(node int32) bool {
		lingers := !replaceable && m.stateOf(node) == Stopping && !slices.Contains(p.Offline, node)
		return !usable(node) && !lingers
	}))
	p.finishReassignment(policy)
	if !slices.Contains(p.ISR, p.Leader) {
		lossy = m.elect(p, policy.Unclean)
		p.finishReassignment(policy) // The new leader may be all that it waited for.
	}
	if len(p.ISR) >= int(p.MinISR) {
		p.ELR, p.LastKnown = nil, nil // Commits go on without them.
	}
	return lossy
}

func (m *Image) usableFor(p *Partition) func(node int32) bool {
	return func(node int32) bool { return m.stateOf(node) == Active && !slices.Contains(p.Offline, node) }
}

// elect chooses among complete replicas, in the order of Replicas. If there is none it takes the longest of the last
// known, once all of those are back. Anything else is for an operator to allow.
func (m *Image) elect(p *Partition, unclean bool) (lossy bool) {
	usable := m.usableFor(p)
	back := filter(p.LastKnown, func(c Candidate) bool { return usable(c.Node) })
	switch inSync, eligible := filter(p.Replicas, among(p.ISR)), filter(filter(p.Replicas, among(p.ELR)), usable); {
	case len(inSync) > 0:
		p.Leader = inSync[0]
		return false
	case len(eligible) > 0:
		p.Leader = eligible[0]
	case len(back) > 0 && (unclean || len(p.ELR) == 0 && len(back) == len(p.LastKnown)):
		p.Leader, lossy = slices.MaxFunc(back, func(a, b Candidate) int {
			return cmp.Or(cmp.Compare(a.LastEpoch, b.LastEpoch), cmp.Compare(a.End, b.End))
		}).Node, true
	case unclean && slices.ContainsFunc(p.Replicas, usable):
		oldFirst := with(without(p.Replicas, p.Adding...), p.Adding...) // One that is being added may have nothing yet.
		p.Leader, lossy = filter(oldFirst, usable)[0], true
	default:
		p.Leader = NoLeader
		return false
	}
	if p.LastKnown = nil; lossy {
		p.ELR = nil // They belong to a history that has been given up.
	}
	p.join(p.Leader)
	return lossy
}
