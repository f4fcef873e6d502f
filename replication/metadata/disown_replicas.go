package metadata

import (
	"fmt"
	"slices"
)

// DisownReplicas is how a node that has just registered says which of its replicas may lack what they once had.
// It has one verdict. Once the node has been active it is refused, so a late copy cannot undo a refill.
type DisownReplicas struct {
	From     Member
	Replicas []Disowned
}

// Disowned is one such replica.
type Disowned struct {
	ID PartitionID
	// Doubtful means that it has a log, which may be short and ends at LastEpoch and End. If it was eligible, it
	// becomes one of the last known. Otherwise it is lost, and only an operator can have it elected.
	Doubtful  bool
	LastEpoch int32
	End       int64
}

func (c DisownReplicas) apply(d *draft) []error {
	n, err := d.current(c.From)
	if err != nil {
		return []error{err}
	}
	if n.Served.Epoch == n.Epoch {
		return []error{fmt.Errorf("%w: node %d has been active since it registered", ErrSuperseded, n.ID)}
	}
	for _, r := range c.Replicas {
		_ = d.revise(r.ID, func(p *Partition) error { // A partition that has gone needs nothing.
			trusted := p.Electable(n.ID)
			if p.disown(n.ID); trusted && r.Doubtful {
				p.LastKnown = slices.Concat(p.LastKnown, []Candidate{{Node: n.ID, LastEpoch: r.LastEpoch, End: r.End}})
			}
			return nil
		})
	}
	return []error{nil}
}

func (DisownReplicas) kind() kind { return kindDisownReplicas }

func (c DisownReplicas) encode(e *encoder) {
	e.member(c.From)
	encodeList(e, c.Replicas, func(r Disowned) {
		e.partitionID(r.ID)
		e.bool(r.Doubtful)
		e.int32(r.LastEpoch)
		e.int(r.End)
	})
}

func decodeDisownReplicas(d *decoder) DisownReplicas {
	return DisownReplicas{From: d.member(), Replicas: decodeList(d, func() Disowned {
		return Disowned{ID: d.partitionID(), Doubtful: d.bool(), LastEpoch: d.int32(), End: d.int()}
	})}
}
