package metadata

import (
	"fmt"
	"slices"
)

// ElectLeaders gives each partition to its first replica or, if Unclean, gives each that has no leader to any replica.
type ElectLeaders struct {
	Unclean    bool
	Partitions []Election
}

// Election names the leader epoch to end, so that a late copy cannot choose loss in a later outage.
type Election struct {
	ID          PartitionID
	LeaderEpoch int32
}

func (c ElectLeaders) apply(d *draft) []error {
	verdicts := make([]error, len(c.Partitions))
	for i, e := range c.Partitions {
		verdicts[i] = d.revise(e.ID, func(p *Partition) error {
			if p.LeaderEpoch != e.LeaderEpoch {
				return fmt.Errorf("%w: the leader epoch is %d, not %d", ErrStale, p.LeaderEpoch, e.LeaderEpoch)
			}
			if c.Unclean {
				return d.electUnclean(p)
			}
			return d.electPreferred(p)
		})
	}
	return verdicts
}

func (m *Image) electPreferred(p *Partition) error {
	switch preferred := p.Replicas[0]; {
	case p.Leader == preferred:
		return ErrElectionNotNeeded
	case !slices.Contains(p.ISR, preferred) || m.stateOf(preferred) != Active:
		return fmt.Errorf("%w: node %d is not in sync", ErrPreferredUnavailable, preferred)
	default:
		p.Leader = preferred
		return nil
	}
}

func (m *Image) electUnclean(p *Partition) error {
	if p.Leader != NoLeader {
		return ErrElectionNotNeeded
	}
	if m.elect(p, true) {
		p.LossyEpoch = p.LeaderEpoch + 1
	}
	if p.Leader == NoLeader {
		return ErrNoReplicaAvailable
	}
	return nil
}

func (ElectLeaders) kind() kind { return kindElectLeaders }

func (c ElectLeaders) encode(e *encoder) {
	e.bool(c.Unclean)
	encodeList(e, c.Partitions, func(p Election) {
		e.partitionID(p.ID)
		e.int32(p.LeaderEpoch)
	})
}

func decodeElectLeaders(d *decoder) ElectLeaders {
	return ElectLeaders{Unclean: d.bool(), Partitions: decodeList(d, func() Election {
		return Election{ID: d.partitionID(), LeaderEpoch: d.int32()}
	})}
}
