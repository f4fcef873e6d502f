package replication

import (
	"errors"
	"sync/atomic"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
)

// Why a partition turns a request away.
var (
	ErrNotLeader         = errors.New("this node does not lead the partition; refresh metadata")
	ErrFencedEpoch       = errors.New("the request's leader epoch is older than the partition's; refresh metadata")
	ErrUnknownEpoch      = errors.New("the request's leader epoch is newer than this node knows; retry")
	ErrNotEnoughReplicas = errors.New("fewer replicas are in sync than min.insync.replicas demands; retry")
)

// NoEpoch stands for a leader epoch that the client does not know.
const NoEpoch = -1

// Partition is this node's replica of a partition. Its methods are safe for concurrent use, and those that only read
// take no lock.
type Partition struct {
	topic    *Topic
	log      *engine.Log
	state    atomic.Pointer[metadata.Partition] // Points into an image, which never changes.
	watchers watchers
}

func newPartition(topic *Topic, log *engine.Log, state *metadata.Partition) *Partition {
	p := &Partition{topic: topic, log: log}
	p.state.Store(state)
	log.Observe(p.watchers.tell)
	return p
}

func (p *Partition) update(state *metadata.Partition) {
	old := p.state.Swap(state)
	if old.Leader != state.Leader || old.LeaderEpoch != state.LeaderEpoch {
		p.watchers.tell()
	}
}

// resign ends the leadership of a partition that has left the metadata, for those who still hold it.
func (p *Partition) resign() {
	p.update(&metadata.Partition{Leader: -1, LeaderEpoch: p.LeaderEpoch()})
}

// Log returns the partition's log, for reading.
func (p *Partition) Log() *engine.Log { return p.log }

// LeaderEpoch returns the current leader's epoch.
func (p *Partition) LeaderEpoch() int32 { return p.state.Load().LeaderEpoch }

// HighWatermark returns the offset below which every in-sync replica has the log on disk. The leader is the only one.
func (p *Partition) HighWatermark() int64 { return p.log.Durable() }

// Err says why the partition cannot serve clients: ErrNotLeader, or its log's error. It is nil if it can.
func (p *Partition) Err() error { return p.errIn(p.state.Load()) }

func (p *Partition) errIn(state *metadata.Partition) error {
	if err := p.log.Err(); err != nil {
		return err
	}
	if state.Leader != p.topic.nodeID {
		return ErrNotLeader
	}
	return nil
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

// Append adds a validated batch as the leader, under the terms of engine.Log.Append. toAll says that the producer will
// wait for the high watermark, and so wants a refusal if too few replicas stand behind it.
func (p *Partition) Append(b batch.Batch, toAll bool, now int64) (producer.Stored, error) {
	state := p.state.Load()
	if err := p.errIn(state); err != nil {
		return producer.Stored{}, err
	}
	// A minimum above the replication factor could never be met, so it means "all of them".
	if toAll && len(state.ISR) < min(p.topic.Settings().MinISR, len(state.Replicas)) {
		return producer.Stored{}, ErrNotEnoughReplicas
	}
	return p.log.Append(b, state.LeaderEpoch, now)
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
		return p.log.EpochEnd(epoch)
	}
}

// Watch has w told of every change to the high watermark, the log's start, the leader epoch or Err, until Unwatch. A
// change may fall between the caller's last look and this call, so look again after it.
func (p *Partition) Watch(w *Watch) { p.watchers.add(w) }

// Unwatch ends a Watch; once it returns, the watcher is not called again. It does nothing if w does not watch p.
func (p *Partition) Unwatch(w *Watch) { p.watchers.remove(w) }
