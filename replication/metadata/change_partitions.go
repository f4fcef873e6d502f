package metadata

import (
	"fmt"
	"slices"
)

// ChangePartitions carries what a node's replicas ask of the controller.
type ChangePartitions struct {
	From    Member
	Changes []PartitionChange
}

// PartitionChange is a compare-and-set on both of a partition's epochs. If they match, the partition epoch rises even
// when nothing of the change is granted. So a sender that sees a later epoch knows that no copy can still take effect.
type PartitionChange struct {
	ID                          PartitionID
	Kind                        ChangeKind
	LeaderEpoch, PartitionEpoch int32
	Joining                     []Member // For ChangeISR. Those that are not active in that epoch are passed over.
	Leaving                     []int32
}

// ChangeKind says what a replica asks for.
type ChangeKind int32

// The values are stored.
const (
	// ChangeISR comes from the leader.
	ChangeISR ChangeKind = iota + 1
	// Resign comes from the leader, which leaves the ISR if another member can take over.
	Resign
	// ReplicaFailed takes the sender's replica offline. It may be whole again after a restart.
	ReplicaFailed
	// ReplicaLost says that the sender will empty its replica. It begins a new leader epoch, which voids all that the
	// replica has acknowledged.
	ReplicaLost
)

func (c ChangePartitions) apply(d *draft) []error {
	if _, err := d.current(c.From); err != nil {
		return slices.Repeat([]error{err}, len(c.Changes))
	}
	verdicts := make([]error, len(c.Changes))
	for i, change := range c.Changes {
		verdicts[i] = d.revise(change.ID, func(p *Partition) error { return change.apply(&d.Image, c.From.Node, p) })
	}
	return verdicts
}

func (c PartitionChange) apply(m *Image, from int32, p *Partition) error {
	if c.LeaderEpoch != p.LeaderEpoch || c.PartitionEpoch != p.PartitionEpoch || !slices.Contains(p.Replicas, from) {
		return fmt.Errorf("%w: the partition is at epoch %d, not %d", ErrStale, p.PartitionEpoch, c.PartitionEpoch)
	}
	p.PartitionEpoch++
	switch leads := p.Leader == from; {
	case c.Kind == ChangeISR && leads:
		for _, who := range c.Joining {
			if m.IsActive(who) && slices.Contains(p.Replicas, who.Node) && !slices.Contains(p.Offline, who.Node) {
				p.join(who.Node)
			}
		}
		p.leave(without(c.Leaving, from))
	case c.Kind == Resign && leads && len(p.ISR) > 1:
		p.leave([]int32{from})
	case c.Kind == ReplicaFailed:
		p.Offline = with(p.Offline, from)
	case c.Kind == ReplicaLost && !leads && p.Leader != NoLeader:
		p.disown(from)
		p.Offline = without(p.Offline, from)
		p.LeaderEpoch++
	}
	return nil
}

func (ChangePartitions) kind() kind { return kindChangePartitions }

func (c ChangePartitions) encode(e *encoder) {
	e.member(c.From)
	encodeList(e, c.Changes, func(c PartitionChange) {
		e.partitionID(c.ID)
		e.int32(int32(c.Kind))
		e.int32(c.LeaderEpoch)
		e.int32(c.PartitionEpoch)
		encodeList(e, c.Joining, e.member)
		e.nodeIDs(c.Leaving)
	})
}

func decodeChangePartitions(d *decoder) ChangePartitions {
	return ChangePartitions{From: d.member(), Changes: decodeList(d, func() PartitionChange {
		return PartitionChange{
			ID: d.partitionID(), Kind: ChangeKind(d.int32()), LeaderEpoch: d.int32(), PartitionEpoch: d.int32(),
			Joining: decodeList(d, d.member), Leaving: d.nodeIDs(),
		}
	})}
}
