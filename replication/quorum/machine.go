package quorum

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// A snapshot is due when the entries since the last one weigh snapshotWeight. An entry's weight stands for the disk
// that it takes and the time to replay it: its bytes, plus entryWeight, plus partitionWeight for each that it visits.
const (
	snapshotWeight  = 1 << 20
	entryWeight     = 1 << 10
	partitionWeight = 32
)

// machine is Raft's state machine. It only replaces the image and gives signals: at start-up it replays history,
// which nobody must act on. Raft calls it from one goroutine.
type machine struct {
	image                atomic.Pointer[metadata.Image]
	changed, snapshotDue chan struct{}
	fail                 func(error)

	weight int
	// halted is set by an entry that cannot be read. To skip that one would make this node's image differ from
	// the others', so no later one is applied either.
	halted error
}

func newMachine(fail func(error)) *machine {
	m := &machine{changed: make(chan struct{}, 1), snapshotDue: make(chan struct{}, 1), fail: fail}
	m.image.Store(metadata.Empty())
	return m
}

// Apply returns the command's verdicts, or nil if the machine has halted.
func (m *machine) Apply(entry *raft.Log) any {
	if m.halted != nil {
		return nil
	}
	command, err := metadata.DecodeCommand(entry.Data)
	if err != nil {
		m.halted = fmt.Errorf("the command at index %d is %w", entry.Index, err)
		m.fail(m.halted)
		return nil
	}
	image, verdicts := m.image.Load().Apply(command)
	m.publish(image)

	m.weight += entryWeight + len(entry.Data)
	if _, visitsAll := command.(metadata.RegisterNode); visitsAll {
		m.weight += partitionWeight * image.PartitionCount()
	}
	if m.weight >= snapshotWeight {
		m.weight = 0
		signal(m.snapshotDue)
	}
	return verdicts
}

func (m *machine) publish(image *metadata.Image) {
	m.image.Store(image)
	signal(m.changed)
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	return imageSnapshot{m.image.Load()}, m.halted
}

// Restore replaces the whole image.
func (m *machine) Restore(source io.ReadCloser) error {
	snapshot, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	image, err := metadata.Restore(snapshot)
	if err != nil {
		return err
	}
	m.publish(image)
	return nil
}

// imageSnapshot is written out while later entries are applied, which is safe because an image never changes.
type imageSnapshot struct{ image *metadata.Image }

func (s imageSnapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s.image.Snapshot())
	return err
}

func (imageSnapshot) Release() {}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
