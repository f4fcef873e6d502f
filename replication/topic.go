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
	Log    engine.LogConfig
	Rules  batch.Rules // Now is unset.
	MinISR int
}

// Topic holds this node's replicas of one topic. It lives from the topic's creation to its deletion: a new topic of the
// same name is another Topic.
type Topic struct {
	ID   [16]byte
	Name string

	nodeID     int32
	settings   atomic.Pointer[Settings]
	partitions atomic.Pointer[[]*Partition] // Replaced whole, and never nil once the topic can be looked up.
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
func (t *Topic) update(meta *metadata.Topic, settings *Settings, e *engine.Engine) {
	t.settings.Store(settings)

	var partitions []*Partition
	if old := t.partitions.Load(); old != nil {
		partitions = slices.Clone(*old)
	}
	for i := range meta.Partitions {
		// Asking for a log that is open already gives it the new settings.
		log := e.Log(engine.LogID{Topic: t.ID, Partition: int32(i)}, t.Name, settings.Log)
		if i < len(partitions) {
			partitions[i].update(&meta.Partitions[i])
		} else {
			partitions = append(partitions, newPartition(t, log, &meta.Partitions[i]))
		}
	}
	t.partitions.Store(&partitions)
}
