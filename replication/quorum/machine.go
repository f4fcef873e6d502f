package quorum

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// machine turns committed commands into images. It only replaces the image and gives signals: at start-up it replays
// history, which nobody must act on.
//
// A controller that follows is given each command twice: by its control connection at once, and by Raft, which tells
// of a commit only with its next message. Neither leaves a gap, so the machine takes whichever comes first.
type machine struct {
	image                atomic.Pointer[metadata.Image]
	applied              watched[uint64] // The index of the last command. It is set after the image.
	changed, snapshotDue chan struct{}
	fail                 func(error)

	mutex   sync.Mutex
	history history
	weight  int
	// halted is set by an entry that cannot be read. To skip that one would make this node's image differ from
	// the others', so no later one is applied either.
	halted error
}

func newMachine(fail func(error)) *machine {
	m := &machine{changed: make(chan struct{}, 1), snapshotDue: make(chan struct{}, 1), fail: fail}
	m.image.Store(metadata.Empty())
	return m
}

// apply changes nothing if it fails.
func (m *machine) apply(e entry) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.halted != nil || e.index <= m.applied.get() {
		return m.halted
	}
	command, err := metadata.DecodeCommand(e.command)
	if err != nil {
		return fmt.Errorf("the command at index %d is %w", e.index, err)
	}
	before := m.image.Load()
	image, verdicts := before.Apply(command)
	e.verdicts = verdicts
	m.history.add(e)
	m.weight += e.weight() + replayWeight(command, before, image)
	m.publish(image, e.index)
	return nil
}

// restore replaces the whole image, unless this one is as new.
func (m *machine) restore(c *checkpoint) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if c.Index <= m.applied.get() {
		return nil
	}
	image, err := metadata.Restore(c.Image)
	if err != nil {
		return fmt.Errorf("the image at index %d is %w", c.Index, err)
	}
	m.history = history{base: c.Index}
	m.publish(image, c.Index)
	return nil
}

func (m *machine) publish(image *metadata.Image, index uint64) {
	m.image.Store(image)
	m.applied.set(index)
	signal(m.changed)
}

// verdicts reports false for a command that came within a checkpoint, or that is no longer in the history.
func (m *machine) verdicts(index uint64) ([]error, bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	e, ok := m.history.find(index)
	return e.verdicts, ok
}

func (m *machine) since(index uint64) ([]entry, bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.history.copyAfter(index)
}

func (m *machine) freeze() (frozen, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return frozen{index: m.applied.get(), image: m.image.Load()}, m.halted
}

// Apply, Snapshot and Restore are what Raft calls.

func (m *machine) Apply(log *raft.Log) any {
	err := m.apply(entry{index: log.Index, command: log.Data})
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err != nil && m.halted == nil {
		m.halted = err
		m.fail(err)
	}
	if m.weight >= snapshotWeight {
		m.weight = 0
		signal(m.snapshotDue)
	}
	return nil
}

// Snapshot may be ahead of the index that Raft gives it. It names its own, and the replay skips what it has.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return m.freeze() }

func (m *machine) Restore(source io.ReadCloser) error {
	snapshot, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	return m.restoreSnapshot(snapshot)
}

func (m *machine) restoreSnapshot(snapshot []byte) error {
	var c checkpoint
	reader := coder{b: snapshot, decoding: true}
	if c.code(&reader); reader.bad {
		return fmt.Errorf("a snapshot is %w", metadata.ErrDamaged)
	}
	return m.restore(&c)
}

// frozen is written out while later entries are applied, which is safe because an image never changes.
type frozen struct {
	index uint64
	image *metadata.Image
}

func (f frozen) checkpoint() *checkpoint {
	return &checkpoint{Index: f.index, Image: f.image.Snapshot()}
}

func (f frozen) Persist(sink raft.SnapshotSink) error {
	var writer coder
	f.checkpoint().code(&writer)
	_, err := sink.Write(writer.b)
	return err
}

func (frozen) Release() {}
