package replica

import (
	"cmp"
	"slices"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
)

// leader is a replica's state for one leader epoch.
type leader struct {
	term     *Term
	members  []member // The other replicas.
	disk     pace     // The leader's own.
	start    int64    // The log's, as last told.
	deleteTo int64    // A follower that starts below it could bring deleted records back.
	proposal *metadata.PartitionChange
}

// member is what a leader knows of another replica.
type member struct {
	metadata.Member // With the node epoch of its latest subscription.
	subscription    uint64
	subscribed      bool
	Progress        // Zero until it subscribes.

	// counted is set if it is in the ISR, or may be: from a proposal that it join, until the partition next changes.
	counted   bool
	pace      pace
	reachedAt time.Duration // When it was last seen to be subscribed.
}

func (r *Replica) lead() Effects {
	term := &Term{Epoch: r.state.LeaderEpoch, Start: r.log.End()}
	term.high.Store(r.log.Committed())
	r.leader = &leader{term: term, disk: r.newPace(), deleteTo: r.log.Start()}
	r.adoptMembers()
	return Tell | r.advance()
}

// adoptMembers follows a change of the partition epoch. That also settles the proposal: it was a compare-and-set on
// the epoch before, so either it is part of this state, or it can never be applied.
func (r *Replica) adoptMembers() {
	l := r.leader
	var members []member
	for _, node := range r.state.Replicas {
		if node == r.node.ID() {
			continue
		}
		m := member{Member: metadata.Member{Node: node}, pace: r.newPace(), reachedAt: r.now}
		if known := l.member(node); known != nil {
			m = *known
		}
		m.counted = slices.Contains(r.state.ISR, node)
		members = append(members, m)
	}
	l.members, l.proposal = members, nil
	if len(r.state.ISR) < int(r.state.MinISR) {
		l.term.status.Store(stalled)
	} else {
		l.term.status.Store(committing)
	}
}

func (l *leader) member(node int32) *member {
	for i := range l.members {
		if l.members[i].Node == node {
			return &l.members[i]
		}
	}
	return nil
}

// advance moves the term's marks. While the ISR is below its minimum nothing is committed, whatever the producers'
// acks, and that is what keeps the members of the ELR complete.
func (r *Replica) advance() (effects Effects) {
	l := r.leader
	all := Progress{Start: r.log.Start(), Durable: r.log.Durable()}
	if effects = raise(&l.term.durable, all.Durable); all.Start != l.start {
		l.start, effects = all.Start, Tell
	}
	if l.term.status.Load() == stalled {
		return effects
	}
	for i := range l.members {
		if m := &l.members[i]; m.counted {
			all = Progress{Start: min(all.Start, m.Start), Durable: min(all.Durable, m.Durable)}
		}
	}
	r.log.SetCommitted(all.Durable) // First, so that a producer who is answered can read its records.
	return effects | raise(&l.term.high, all.Durable) | raise(&l.term.deleted, all.Start)
}

// Term returns the current leadership, or nil.
func (r *Replica) Term() *Term {
	if r.leader == nil {
		return nil
	}
	return r.leader.term
}

func (r *Replica) serving() error {
	if r.leader != nil && r.leader.term.Serving() {
		return nil
	}
	return cmp.Or(r.log.Err(), ErrNotLeader)
}

// Append adds a producer's batch, which the owner then sends to the subscribers. toAll says that the producer will
// wait for it to be committed, and so wants a refusal if it cannot be.
func (r *Replica) Append(b batch.Batch, toAll bool, now int64) (producer.Stored, *Term, error) {
	if err := r.serving(); err != nil {
		return producer.Stored{}, nil, err
	}
	term := r.leader.term
	if toAll && term.status.Load() == stalled {
		return producer.Stored{}, nil, ErrNotEnoughReplicas
	}
	stored, err := r.log.Append(b, term.Epoch, now)
	return stored, term, err
}

// DeleteBefore begins to delete the records below an offset. [Term.Deleted] says when that is done.
func (r *Replica) DeleteBefore(offset int64) (*Term, error) {
	if err := r.serving(); err != nil {
		return nil, err
	}
	if offset > r.log.Committed() {
		return nil, ErrUncommitted
	}
	r.leader.deleteTo = max(r.leader.deleteTo, offset)
	r.log.AdvanceStart(offset)
	return r.leader.term, nil
}

// Holder returns the follower in the ISR that is furthest ahead, among those that have an offset and are wanted.
func (r *Replica) Holder(offset int64, wanted func(node int32) bool) (node int32, found bool) {
	if r.leader == nil {
		return 0, false
	}
	best := offset - 1
	for _, m := range r.leader.members {
		if m.subscribed && m.Start <= offset && m.Durable > best && slices.Contains(r.state.ISR, m.Node) && wanted(m.Node) {
			node, found, best = m.Node, true, m.Durable
		}
	}
	return node, found
}
