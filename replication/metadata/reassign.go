package metadata

import (
	"fmt"
	"slices"
)

// Reassign moves partitions. The new replicas are added first, and the old ones go in the entry that completes the ISR.
type Reassign struct{ Moves []Move }

// Move gives a partition's new replicas. With none, it cancels the move that is in progress.
type Move struct {
	ID       PartitionID
	Replicas []int32
}

func (c Reassign) apply(d *draft) []error {
	verdicts := make([]error, len(c.Moves))
	for i, move := range c.Moves {
		verdicts[i] = d.revise(move.ID, func(p *Partition) error {
			if len(move.Replicas) == 0 {
				return p.cancelReassignment()
			}
			if err := d.checkNodes(int(move.ID.Index), move.Replicas); err != nil {
				return err
			}
			p.Adding = with(p.Adding, without(move.Replicas, p.Replicas...)...)
			p.Removing = without(p.Replicas, move.Replicas...)
			p.Replicas = slices.Concat(move.Replicas, p.Removing)
			return nil
		})
	}
	return verdicts
}

func (p *Partition) finishReassignment(policy Policy) {
	if !p.Reassigning() {
		return
	}
	minISR := policy.minISR(len(p.Replicas) - len(p.Removing))
	behind := without(without(p.Adding, p.Removing...), p.ISR...)
	if len(behind) == 0 && len(without(p.ISR, p.Removing...)) >= int(minISR) {
		p.endReassignment(p.Removing)
		p.MinISR = minISR
	}
}

func (p *Partition) cancelReassignment() error {
	if !p.Reassigning() {
		return ErrNoReassignment
	}
	dropsCopies := slices.ContainsFunc(p.Adding, p.Electable)
	if left := len(without(p.ISR, p.Adding...)); dropsCopies && left < int(p.MinISR) {
		return fmt.Errorf("%w: cancelling would leave %d replicas in sync, and %d are needed; bring the old replicas back first",
			ErrInvalidAssignment, left, p.MinISR)
	}
	p.endReassignment(p.Adding)
	return nil
}

// endReassignment begins a new leader epoch if replicas go, so that nothing they said can count once their data has.
func (p *Partition) endReassignment(dropped []int32) {
	for _, node := range dropped {
		p.disown(node)
	}
	p.Replicas, p.Offline = without(p.Replicas, dropped...), without(p.Offline, dropped...)
	if p.Adding, p.Removing = nil, nil; len(dropped) > 0 {
		p.LeaderEpoch++
	}
}

func (Reassign) kind() kind { return kindReassign }

func (c Reassign) encode(e *encoder) {
	encodeList(e, c.Moves, func(m Move) {
		e.partitionID(m.ID)
		e.nodeIDs(m.Replicas)
	})
}

func decodeReassign(d *decoder) Reassign {
	return Reassign{Moves: decodeList(d, func() Move { return Move{ID: d.partitionID(), Replicas: d.nodeIDs()} })}
}
