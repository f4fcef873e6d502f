// Package replica holds the rules by which one copy of a partition leads or follows.
//
// A [Replica] has no goroutine, clock, socket or lock. Its owner reports events one at a time, and each returns the
// [Effects] that the owner must then carry out. The broker and the simulation both drive it so.
//
// A follower subscribes with the end of its log. If that is a prefix of the leader's, the leader streams it the rest,
// and the follower answers with how far its disk has got. If not, the follower cuts its log and subscribes again.
package replica

import (
	"errors"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
)

// Why a replica turns a producer away, or gives up on one that waits.
var (
	ErrNotLeader         = errors.New("this node does not lead the partition; refresh metadata")
	ErrNotEnoughReplicas = errors.New("fewer replicas are in sync than min.insync.replicas demands; retry")
	ErrStalled           = errors.New("the batch was stored, but too few replicas are in sync to commit it; retry")
	ErrDeposed           = errors.New("the leader changed while the request waited, and it may or may not take effect; retry")
	ErrUncommitted       = errors.New("the offset is beyond the high watermark")
)

// Log is a partition's records on this node. [penstock/engine.Log] is one, and documents the methods. None blocks.
type Log interface {
	Err() error
	Repairable() bool

	Origin() int64
	Start() int64
	Committed() int64
	Durable() int64
	End() int64
	LastEpoch() int32
	EpochEnd(epoch int32) (nearest int32, end int64, known bool)
	ProducersAtOrigin() (origin int64, snapshot []byte)

	Append(b batch.Batch, leaderEpoch int32, now int64) (producer.Stored, error)
	Replicate(batches []byte, leaderEpoch int32, now int64) error
	SetCommitted(offset int64)
	AdvanceStart(offset int64)
}

// Node is what a replica asks of the node that it is on.
type Node interface {
	ID() int32
	// MaxLag is how long a follower may fail to catch up, and stay in the ISR.
	MaxLag() time.Duration
	// AcceptsLoss reports whether the operator lets committed records be cut.
	AcceptsLoss() bool
	// Admits reports whether the controller would take that start of a node into an ISR, as far as this node knows.
	Admits(follower metadata.Member) bool
	// Leaseless reports whether the controller has been out of reach for long enough to have replaced this node.
	Leaseless() bool
	// Silent reports whether a follower has stopped answering. It is asked only while Leaseless.
	Silent(follower int32) bool
}

// Effects is a set of things for a replica's owner to do.
type Effects uint16

const (
	// Tell those who wait that an offset, the role or a [Term] has changed. Followers are sent [Replica.Marks] soon.
	Tell Effects = 1 << iota
	// Acknowledge sends the leader [Replica.Progress].
	Acknowledge
	// Subscribe ends any subscription but [Replica.Subscription], and calls [Replica.Subscribe].
	Subscribe
	// Retry is Subscribe, with a pause between the two steps.
	Retry
	// CutLog carries out [Replica.Cut], and then calls [Replica.CutDone].
	CutLog
	// Propose sends the controller [Replica.Proposal]. No answer is needed: it stands until the partition changes.
	Propose
	// Discard sets the damaged log aside, and replaces it and the replica with empty ones.
	Discard
)

// Replica is one copy of a partition.
//
// Invariants: Origin <= Start <= Committed <= Durable <= End. The log's Committed is the high watermark, and every
// member of the ISR and the ELR has all that is below it on disk.
type Replica struct {
	id    metadata.PartitionID
	node  Node
	log   Log
	state *metadata.Partition // Part of an image, so it never changes.
	now   time.Duration       // The sum of the ticks. A node that was paused thus blames nobody for the pause.

	leader   *leader // Nil unless it leads.
	follower follower
	cut      *Cut // In progress. Until it is done, the replica neither leads nor follows.
	failure  *failure
}

// New returns a replica that has no role until the first [Replica.Update].
func New(id metadata.PartitionID, node Node, log Log) *Replica {
	return &Replica{id: id, node: node, log: log, state: &metadata.Partition{Leader: metadata.NoLeader, LeaderEpoch: -1}}
}

// Update gives the replica a later state of its partition. States may be skipped.
func (r *Replica) Update(state *metadata.Partition) Effects {
	old := r.state
	r.state = state
	var effects Effects
	switch {
	case state.LeaderEpoch != old.LeaderEpoch || state.Leader != old.Leader:
		effects = r.leaveRole() | r.takeRole()
	case state.PartitionEpoch != old.PartitionEpoch && r.leader != nil:
		r.adoptMembers()
		effects = Tell | r.advance() | r.reviewISR()
	case state.PartitionEpoch != old.PartitionEpoch:
		effects = Tell
	}
	return effects | r.reviewFailure()
}

// Retire ends the replica's role. The owner reports nothing more.
func (r *Replica) Retire() Effects {
	r.state = &metadata.Partition{Leader: metadata.NoLeader, LeaderEpoch: r.state.LeaderEpoch}
	return r.leaveRole()
}

func (r *Replica) leaveRole() Effects {
	if r.leader != nil {
		r.leader.term.status.Store(ended)
	}
	r.leader, r.follower = nil, follower{}
	return Tell | Subscribe
}

func (r *Replica) takeRole() Effects {
	if r.state.Leader == r.node.ID() && r.cut == nil && r.log.Err() == nil {
		return r.lead()
	}
	return Subscribe
}

// LogChanged reports that the log's Durable, Start or Err has changed.
func (r *Replica) LogChanged() Effects {
	switch {
	case r.log.Err() != nil:
		return r.reviewFailure()
	case r.leader != nil:
		return r.advance()
	default:
		return r.keepUp()
	}
}

// Tick reports that some time has passed. It repeats a proposal that still stands, in case that was lost.
func (r *Replica) Tick(elapsed time.Duration) Effects {
	r.now += elapsed
	effects := r.reviewFailure()
	if r.leader != nil {
		effects |= r.watchMembers() | r.reviewISR()
	}
	if _, stands := r.Proposal(); stands {
		effects |= Propose
	}
	return effects
}

// Proposal returns the change that the replica wants of the controller, if there is one.
func (r *Replica) Proposal() (metadata.PartitionChange, bool) {
	switch {
	case r.failure != nil:
		kind, wanted := r.failureReport()
		return r.change(kind), wanted
	case r.leader != nil && r.leader.proposal != nil:
		return *r.leader.proposal, true
	}
	return metadata.PartitionChange{}, false
}

func (r *Replica) change(kind metadata.ChangeKind) metadata.PartitionChange {
	return metadata.PartitionChange{ID: r.id, Kind: kind, LeaderEpoch: r.state.LeaderEpoch, PartitionEpoch: r.state.PartitionEpoch}
}

func (r *Replica) ledElsewhere() bool {
	return r.state.Leader != metadata.NoLeader && r.state.Leader != r.node.ID()
}
