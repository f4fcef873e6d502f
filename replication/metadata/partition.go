package metadata

import "slices"

// NoLeader is the leader of a partition that has none.
const NoLeader = -1

// PartitionID names one partition for ever.
type PartitionID struct {
	Topic TopicID
	Index int32
}

// Partition says where a partition is stored and who leads it. Its slices are shared, and never changed in place.
//
// Invariants: the leader is in the ISR, which is empty if there is none. ISR, ELR and LastKnown are disjoint parts of
// Replicas. Every member of the ISR and the ELR has every committed record.
type Partition struct {
	Leader int32
	// LeaderEpoch rises with each new leadership, PartitionEpoch with any change at all.
	LeaderEpoch, PartitionEpoch int32
	// MinISR is the size below which the ISR commits nothing. It is here so that it changes with the partition epoch.
	MinISR int32
	// LossyEpoch is the latest leader epoch whose leader may lack committed records, or 0.
	LossyEpoch int32

	Replicas, ISR []int32
	// ELR has those that left the ISR when nothing more could be committed, and so may still be elected.
	ELR []int32
	// LastKnown has those that would be in the ELR, had they not perhaps lost the end of their logs.
	LastKnown []Candidate
	// Offline has those whose logs have failed, until their nodes restart or refill them.
	Offline []int32
	// During a reassignment, Replicas has both the old and the new.
	Adding, Removing []int32
}

// Candidate is a replica that may be short, and where its log ends.
type Candidate struct {
	Node      int32
	LastEpoch int32
	End       int64
}

// Reassigning reports whether replicas are being added or removed.
func (p *Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Electable reports whether a replica is in the ISR, the ELR or the last known, and so may be elected unasked.
func (p *Partition) Electable(node int32) bool {
	return slices.Contains(p.ISR, node) || slices.Contains(p.ELR, node) ||
		slices.ContainsFunc(p.LastKnown, func(c Candidate) bool { return c.Node == node })
}

// Partition returns nil if there is no such partition.
func (m *Image) Partition(id PartitionID) *Partition {
	return m.TopicByID(id.Topic).partition(id.Index)
}

func (t *Topic) partition(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return &t.Partitions[index]
}

// leave takes replicas out of the ISR. If that stops all commits, they stay complete, and so eligible.
func (p *Partition) leave(leaving []int32) {
	leaving = filter(p.ISR, among(leaving))
	if p.ISR = without(p.ISR, leaving...); len(p.ISR) < int(p.MinISR) && len(leaving) > 0 {
		p.ELR = slices.Concat(p.ELR, leaving)
	}
}

func (p *Partition) join(node int32) {
	p.disown(node)
	p.ISR = with(p.ISR, node)
}

// disown ends all trust in what a replica holds.
func (p *Partition) disown(node int32) {
	p.ISR, p.ELR = without(p.ISR, node), without(p.ELR, node)
	p.LastKnown = filter(p.LastKnown, func(c Candidate) bool { return c.Node != node })
}

func (p *Partition) equal(q *Partition) bool {
	return p.Leader == q.Leader && p.LeaderEpoch == q.LeaderEpoch && p.PartitionEpoch == q.PartitionEpoch &&
		p.MinISR == q.MinISR && p.LossyEpoch == q.LossyEpoch &&
		slices.Equal(p.Replicas, q.Replicas) && slices.Equal(p.ISR, q.ISR) && slices.Equal(p.ELR, q.ELR) &&
		slices.Equal(p.LastKnown, q.LastKnown) && slices.Equal(p.Offline, q.Offline) &&
		slices.Equal(p.Adding, q.Adding) && slices.Equal(p.Removing, q.Removing)
}

// filter returns list itself if it keeps all, and nil if it keeps none.
func filter[T any](list []T, keep func(T) bool) (kept []T) {
	if !slices.ContainsFunc(list, func(item T) bool { return !keep(item) }) {
		return list
	}
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func among(nodes []int32) func(int32) bool {
	return func(node int32) bool { return slices.Contains(nodes, node) }
}

func without(list []int32, nodes ...int32) []int32 {
	return filter(list, func(node int32) bool { return !slices.Contains(nodes, node) })
}

func with(list []int32, nodes ...int32) []int32 { return slices.Concat(list, without(nodes, list...)) }
