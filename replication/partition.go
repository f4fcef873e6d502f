package replication

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// Why a partition turns a request away, besides the reasons in package replica.
var (
	ErrFencedEpoch  = errors.New("the request's leader epoch is older than the partition's; refresh metadata")
	ErrUnknownEpoch = errors.New("the request's leader epoch is newer than this node knows; retry")
	ErrNewLeader    = errors.New("the new leader does not yet know how much was committed; retry")
)

// NoEpoch stands for a leader epoch that the client does not know.
const NoEpoch = replica.NoEpoch

// Partition is a partition as this node sees it, with its replica if it has one. When it gains, loses or replaces the
// replica, another Partition takes this one's place in the topic, and this one is retired: it serves nobody again.
//
// Its methods are safe for concurrent use, and those that only read take no lock.
type Partition struct {
	topic *Topic
	index int32
	log   *engine.Log // Nil if this node has no replica.

	// Changed under mu, and read without.
	state    atomic.Pointer[metadata.Partition] // Points into an image, which never changes.
	term     atomic.Pointer[replica.Term]
	retired  atomic.Bool
	proposes atomic.Bool // It is in the proposer's queue.
	watchers watchers

	mu        sync.Mutex
	replica   *replica.Replica
	feeds     []*feed
	following following
}

// Log returns the replica's log, for reading. It is nil if this node has none, and then Err and ReadErr are not.
func (p *Partition) Log() *engine.Log { return p.log }

// State returns the partition's metadata, which the caller must not change.
func (p *Partition) State() *metadata.Partition { return p.state.Load() }

// LeaderEpoch returns the current leader's epoch.
func (p *Partition) LeaderEpoch() int32 { return p.State().LeaderEpoch }

// HighWatermark returns the offset below which every in-sync replica is known to have the log on disk.
func (p *Partition) HighWatermark() int64 { return p.log.Committed() }

// Latest is HighWatermark, once that is sure to be no lower than any earlier leader's.
func (p *Partition) Latest() (int64, error) {
	term, high := p.term.Load(), p.HighWatermark()
	switch {
	case term == nil:
		return high, replica.ErrNotLeader
	case high < term.Start:
		return high, ErrNewLeader
	}
	return high, nil
}

// Retired reports whether the topic has been deleted, or has another Partition in this one's place.
func (p *Partition) Retired() bool { return p.retired.Load() }

// Err says why the partition cannot serve as the leader: replica.ErrNotLeader, or its log's error. It is nil if it can.
func (p *Partition) Err() error {
	if p.topic.deleted.Load() {
		return engine.ErrDeleted
	}
	if p.log == nil || p.Retired() {
		return replica.ErrNotLeader
	}
	if term := p.term.Load(); term == nil || !term.Serving() {
		return cmp.Or(p.log.Err(), replica.ErrNotLeader)
	}
	return p.log.Err()
}

// ReadErr is Err for a consumer that may read from a follower. Only one in the ISR will do.
func (p *Partition) ReadErr() error {
	err := p.Err()
	if err == nil || p.log == nil || p.Retired() {
		return err
	}
	if s, self := p.State(), p.topic.manager.self.Node; s.Leader != self && slices.Contains(s.ISR, self) {
		return p.log.Err()
	}
	return err
}

// CheckEpoch compares the leader epoch that a client takes to be current with ours. NoEpoch always passes.
func (p *Partition) CheckEpoch(current int32) error {
	switch ours := p.LeaderEpoch(); {
	case current == NoEpoch || current == ours:
		return nil
	case current < ours:
		return ErrFencedEpoch
	default:
		return ErrUnknownEpoch
	}
}

// Append adds a validated batch as the leader, under the terms of [replica.Replica.Append] and [engine.Log.Append].
// The term says when it is stored.
func (p *Partition) Append(b batch.Batch, toAll bool, now int64) (producer.Stored, *replica.Term, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replica == nil {
		return producer.Stored{}, nil, p.Err()
	}
	stored, term, err := p.replica.Append(b, toAll, now)
	if err == nil {
		for _, f := range p.feeds {
			f.sendNow()
		}
	}
	return stored, term, err
}

// DeleteBefore is [replica.Replica.DeleteBefore].
func (p *Partition) DeleteBefore(offset int64) (*replica.Term, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replica == nil {
		return nil, p.Err()
	}
	return p.replica.DeleteBefore(offset)
}

// Holder is [replica.Replica.Holder]. wanted runs under the partition's lock.
func (p *Partition) Holder(offset int64, wanted func(node int32) bool) (node int32, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replica == nil {
		return 0, false
	}
	return p.replica.Holder(offset, wanted)
}

// EpochAt returns the leader epoch in which offset was written, or will be if it is the log's end.
func (p *Partition) EpochAt(offset int64) int32 {
	if epoch, ok := p.log.EpochAt(offset); ok {
		return epoch
	}
	return p.LeaderEpoch()
}

// EpochEnd returns the latest known epoch that is not above epoch, and the offset after its last record. Both are -1
// for an epoch that has not begun.
func (p *Partition) EpochEnd(epoch int32) (nearest int32, end int64) {
	switch current := p.LeaderEpoch(); {
	case epoch < 0 || epoch > current:
		return NoEpoch, -1
	case epoch == current:
		return current, p.log.End()
	default:
		nearest, end, _ = p.log.EpochEnd(epoch)
		return nearest, end
	}
}

// Watch has w told of every change to the high watermark, the log's start, the state, a term or Err, until Unwatch.
// A change may fall between the caller's last look and this call, so look again after it.
func (p *Partition) Watch(w *Watch) { p.watchers.add(w) }

// Unwatch ends a Watch; once it returns, the watcher is not called again. It does nothing if w does not watch p.
func (p *Partition) Unwatch(w *Watch) { p.watchers.remove(w) }
