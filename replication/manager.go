// Package replication runs a node's replicas. It ties each partition in the metadata to a log in the engine and to the
// rules in package replica, and carries the streams between leaders and followers.
//
// A node alone is a cluster of one. It leads every partition, and is the only in-sync replica of each.
//
// Locks, outermost first: Manager.mu, Partition.mu, links.mu, and then any one of the others or the engine's.
package replication

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"penstock/engine"
	"penstock/replication/metadata"
)

// Options tie a Manager to its node.
type Options struct {
	Self   metadata.Member // This start of the node.
	Engine *engine.Engine
	Logger *slog.Logger

	// Settings gives the effect of the configs that are set on a topic.
	Settings func(overrides map[string]string) Settings
	// Dial opens a stream to a leader, which passes its end to [Manager.ServeFollower].
	Dial func(ctx context.Context, leader *metadata.Node) (net.Conn, error)
	// Propose has the controller apply a command. It may fail, or take effect later.
	Propose func(ctx context.Context, c metadata.Command) error
	// Leaseless reports whether the controller has been out of reach for long enough to have fenced this node.
	Leaseless func() bool

	MaxLag     time.Duration // For which a follower may fail to catch up, and stay in the ISR.
	Streams    int           // From each leader, for replicas that are in sync.
	AcceptLoss bool
}

// Manager keeps the replicas in line with the metadata. Lookups take no lock and allocate nothing.
type Manager struct {
	options Options
	self    metadata.Member
	logger  *slog.Logger

	byName sync.Map // string to *Topic
	byID   sync.Map // [16]byte to *Topic
	image  atomic.Pointer[metadata.Image]

	feeders             feeders
	links               links
	proposals, discards queue[*Partition]
	outgoing, incoming  throttle
	leaseless           atomic.Bool
	gate                gate

	ctx     context.Context // Done once Close is called.
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex // Held to change which partitions there are.
	applied *metadata.Image
	stopped bool
}

// NewManager returns a manager with no topics.
func NewManager(o Options) *Manager {
	o.Streams = max(o.Streams, 1)
	m := &Manager{options: o, self: o.Self, logger: o.Logger}
	m.image.Store(metadata.Empty())
	m.proposals.init()
	m.discards.init()
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.workers.Go(m.tickLoop)
	m.workers.Go(m.proposeLoop)
	return m
}

// Close retires every partition and ends the streams. The engine may be closed after it.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.feeders.shut()
	m.cancel()
	m.workers.Wait()
	return nil
}

func (m *Manager) stop() {
	m.stopped = true
	for p := range m.partitions {
		p.retire()
	}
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

// Image returns the metadata that the partitions have, or are being given.
func (m *Manager) Image() *metadata.Image { return m.image.Load() }

func (m *Manager) partition(id metadata.PartitionID) *Partition {
	if t := m.TopicByID(id.Topic); t != nil {
		return t.Partition(id.Index)
	}
	return nil
}

// partitions yields those of which this node has a replica.
func (m *Manager) partitions(yield func(*Partition) bool) {
	for _, t := range m.byID.Range {
		for _, p := range *t.(*Topic).partitions.Load() {
			if p.log != nil && !yield(p) {
				return
			}
		}
	}
}

// Apply makes the replicas match an image, from this start's registration on. It does no I/O, and works only on the
// topics that changed since the last call.
func (m *Manager) Apply(image *metadata.Image) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	if node := image.Node(m.self.Node); node == nil || node.Epoch != m.self.Epoch {
		m.stop() // Whatever the image says of this node id, it says of another process.
		return
	}
	m.image.Store(image)
	for before, after := range image.Changes(m.applied) {
		switch {
		case before == nil:
			m.add(after)
		case after == nil:
			m.remove(m.TopicByID(before.ID), image)
		default:
			m.TopicByID(after.ID).update(after, !maps.Equal(before.Configs, after.Configs))
		}
	}
	if m.applied == nil {
		m.reviewRecovered(image)
	}
	m.applied = image
}

// Reconfigure asks again for every topic's settings, after the node's defaults have changed.
func (m *Manager) Reconfigure() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped || m.applied == nil {
		return
	}
	for meta := range m.applied.Topics() {
		m.TopicByID(meta.ID).update(meta, true)
	}
}

// SetThrottles sets the bytes a second that throttled replicas may send and receive. Zero is no limit.
func (m *Manager) SetThrottles(asLeader, asFollower int64) {
	m.outgoing.set(asLeader)
	m.incoming.set(asFollower)
}

func (m *Manager) add(meta *metadata.Topic) {
	t := &Topic{ID: meta.ID, Name: meta.Name, manager: m}
	t.update(meta, true)
	m.byID.Store(t.ID, t)
	m.byName.Store(t.Name, t)
}

// remove makes a topic unknown first, so that a watcher that is told of its end cannot look it up again.
func (m *Manager) remove(t *Topic, image *metadata.Image) {
	m.byName.Delete(t.Name)
	m.byID.Delete(t.ID)
	t.deleted.Store(true)
	for _, p := range *t.partitions.Load() {
		if p.retire(); p.log != nil {
			m.discard(p.log, image)
		}
	}
}

// reviewRecovered deals with the logs on disk that the metadata has no replica for.
func (m *Manager) reviewRecovered(image *metadata.Image) {
	for _, log := range m.options.Engine.Logs() {
		switch p := m.partition(metadata.PartitionID{Topic: log.ID().Topic, Index: log.ID().Partition}); {
		case p == nil:
			m.discard(log, image)
		case p.log == nil:
			log.Delete() // It was moved away.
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
