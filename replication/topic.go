package replication

import (
	"slices"
	"sync/atomic"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/replication/metadata"
)

// Settings is what a topic's configuration means for its partitions.
type Settings struct {
	Log   engine.LogConfig
	Rules batch.Rules // Now is unset.
	// The replicas that are held to a node's rate while one catches up, as leader and as follower. Nil means none.
	LeaderThrottled, FollowerThrottled func(partition, node int32) bool
}

// Topic holds one topic's partitions. It lives from the topic's creation to its deletion: a new topic of the same
// name is another Topic.
type Topic struct {
	ID   [16]byte
	Name string

	manager    *Manager
	settings   atomic.Pointer[Settings]
	partitions atomic.Pointer[[]*Partition] // Replaced whole, and never nil once the topic can be looked up.
	deleted    atomic.Bool
}

// Settings returns the current settings, which the caller must not change.
func (t *Topic) Settings() *Settings { return t.settings.Load() }

// Partition returns a partition, or nil if the topic has none of that index.
func (t *Topic) Partition(index int32) *Partition {
	partitions := *t.partitions.Load()
	if index < 0 || int(index) >= len(partitions) {
		return nil
	}
	return partitions[index]
}

// update brings the topic into line with its metadata. Partitions are only ever added.
func (t *Topic) update(meta *metadata.Topic, reconfigure bool) {
	if reconfigure {
		t.settings.Store(new(t.manager.options.Settings(meta.Configs)))
	}
	partitions := make([]*Partition, len(meta.Partitions))
	if old := t.partitions.Load(); old != nil {
		copy(partitions, *old)
	}
	for i, p := range partitions {
		index, state := int32(i), &meta.Partitions[i]
		hosted := slices.Contains(state.Replicas, t.manager.self.Node)
		switch {
		case p != nil && hosted == (p.log != nil):
			if p.update(state); hosted && reconfigure {
				t.openLog(index)
			}
		case hosted:
			partitions[i] = t.replace(p, index, t.openLog(index), state)
		default:
			partitions[i] = t.replace(p, index, nil, state)
			if p != nil {
				p.log.Delete() // Its move is committed.
			}
		}
	}
	t.partitions.Store(&partitions)
}

// openLog gives the current settings to a log that is open already.
func (t *Topic) openLog(index int32) *engine.Log {
	return t.manager.options.Engine.Log(engine.LogID{Topic: t.ID, Partition: index}, t.Name, t.Settings().Log)
}

func (t *Topic) replace(old *Partition, index int32, log *engine.Log, state *metadata.Partition) *Partition {
	if old != nil {
		old.state.Store(state) // For the hint that its last clients get.
		old.retire()
	}
	return newPartition(t, index, log, state)
}

// refill replaces a damaged replica with an empty one, which then copies its leader.
func (t *Topic) refill(p *Partition) {
	t.manager.logger.Warn("refilling a damaged replica from its leader", "partition", p.log.Name(), "cause", p.log.Err())
	p.retire()
	p.log.SetAside()
	partitions := slices.Clone(*t.partitions.Load())
	partitions[p.index] = newPartition(t, p.index, t.openLog(p.index), p.State())
	t.partitions.Store(&partitions)
}
