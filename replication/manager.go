// Package replication holds a node's replicas: it ties each partition in the metadata to a log in the engine, and knows
// who leads it, in which epoch, and how far its records are committed.
//
// A node alone is a cluster of one. It leads every partition, and is the only in-sync replica of each.
package replication

import (
	"log/slog"
	"sync"
	"unsafe"

	"penstock/engine"
	"penstock/replication/metadata"
)

// Manager keeps the replicas in line with the metadata. Lookups take no lock and allocate nothing.
type Manager struct {
	nodeID   int32
	engine   *engine.Engine
	settings func(overrides map[string]string) Settings
	logger   *slog.Logger

	byName sync.Map // string to *Topic
	byID   sync.Map // [16]byte to *Topic

	mu      sync.Mutex // Held by Apply.
	applied *metadata.Image
}

// NewManager returns a manager with no topics. settings gives the effect of the configs that are set on a topic.
func NewManager(
	nodeID int32, e *engine.Engine, settings func(overrides map[string]string) Settings, logger *slog.Logger,
) *Manager {
	return &Manager{nodeID: nodeID, engine: e, settings: settings, logger: logger}
}

// Topic returns the topic of that name, or nil. It borrows name.
func (m *Manager) Topic(name []byte) *Topic {
	found, _ := m.byName.Load(unsafe.String(unsafe.SliceData(name), len(name))) // Load does not keep its key.
	t, _ := found.(*Topic)
	return t
}

// TopicByID returns the topic with that id, or nil.
func (m *Manager) TopicByID(id [16]byte) *Topic {
	found, _ := m.byID.Load(id)
	t, _ := found.(*Topic)
	return t
}

// Apply makes the replicas match image. It does no I/O, and works only on the topics that changed since the last call.
func (m *Manager) Apply(image *metadata.Image) {
	m.mu.Lock()
	defer m.mu.Unlock()

	for before, after := range image.Changes(m.applied) {
		switch {
		case before == nil:
			m.add(after)
		case after == nil:
			m.remove(m.TopicByID(before.ID), image)
		default:
			m.update(m.TopicByID(after.ID), after)
		}
	}
	if m.applied == nil {
		m.reviewRecovered(image)
	}
	m.applied = image
}

func (m *Manager) add(meta *metadata.Topic) {
	t := &Topic{ID: meta.ID, Name: meta.Name, nodeID: m.nodeID}
	m.update(t, meta)
	m.byID.Store(t.ID, t)
	m.byName.Store(t.Name, t)
}

func (m *Manager) update(t *Topic, meta *metadata.Topic) {
	t.update(meta, new(m.settings(meta.Configs)), m.engine)
}

// remove makes a topic unknown first, so that a watcher that is told of its end cannot look it up again.
func (m *Manager) remove(t *Topic, image *metadata.Image) {
	m.byName.Delete(t.Name)
	m.byID.Delete(t.ID)
	for _, p := range *t.partitions.Load() {
		m.discard(p.log, image)
		p.resign()
	}
}

// reviewRecovered deals with the logs on disk that the metadata has no partition for.
func (m *Manager) reviewRecovered(image *metadata.Image) {
	for _, log := range m.engine.Logs() {
		if t := m.TopicByID(log.ID().Topic); t == nil || t.Partition(log.ID().Partition) == nil {
			m.discard(log, image)
		}
	}
}

// discard deletes a log that has no partition, but only on the word of a committed deletion: metadata that merely does
// not know the log may be an old copy, and then the log is the only copy of its records.
func (m *Manager) discard(log *engine.Log, image *metadata.Image) {
	id := log.ID()
	if image.WasDeleted(id.Topic) {
		log.Delete()
		return
	}
	m.logger.Warn("the metadata does not know this log, so it is kept but not served; "+
		"restore the metadata directory that belongs with it",
		"log", log.Name(), "topic_id", metadata.FormatID(id.Topic), "partition", id.Partition)
}
