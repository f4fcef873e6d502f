package replication

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"penstock/engine"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

func alone(t *testing.T) *node { return newCluster(t, 1, patient).nodes[0] }

func TestLookups(t *testing.T) {
	n := alone(t)
	m, name := n.manager.Load(), []byte(strings.Repeat("long", 50))
	n.do(creation(string(name), theTopic, 2, 0))

	topic := m.Topic(name)
	if topic == nil || m.TopicByID(topic.ID) != topic || topic.Partition(1) == nil {
		t.Fatalf("a new topic cannot be found: %+v", topic)
	}
	if m.Topic(nil) != nil || m.TopicByID([16]byte{}) != nil || topic.Partition(2) != nil || topic.Partition(-1) != nil {
		t.Error("found what does not exist")
	}
	if allocs := testing.AllocsPerRun(100, func() { m.Topic(name).Partition(1); m.TopicByID(topic.ID) }); allocs != 0 {
		t.Errorf("lookups allocate %v times", allocs)
	}
}

func TestApplyTouchesOnlyWhatChanged(t *testing.T) {
	n := alone(t)
	const topics = 250
	for i := range byte(topics) {
		n.do(creation(fmt.Sprint("t", i), metadata.TopicID{i + 1}, 1, 0))
	}
	if n.updates.Load() != topics {
		t.Errorf("creating %d topics one at a time took %d updates", topics, n.updates.Load())
	}
}

func TestIdlePartitionsAreCheap(t *testing.T) {
	n := alone(t)
	const partitions = 10_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	goroutines, before := runtime.NumGoroutine(), heap()
	n.do(creation("wide", theTopic, partitions, 0))
	if each := (heap() - before) / partitions; each > 2000 || runtime.NumGoroutine() > goroutines+10 {
		t.Errorf("a partition and its log take %d bytes, and %d goroutines became %d", each, goroutines, runtime.NumGoroutine())
	}
}

func TestDeletionTellsWatchersAndFreesTheName(t *testing.T) {
	n := alone(t)
	n.create(0)
	n.write(1)
	m, old := n.manager.Load(), n.partition()
	told := watch(old)

	n.image, _ = n.image.Apply(metadata.DeleteTopics{IDs: []metadata.TopicID{theTopic}}) // The manager sees both changes in one image.
	n.do(creation("t", metadata.TopicID{2}, 1, 0))

	if len(told) == 0 || !errors.Is(old.Err(), engine.ErrDeleted) || m.TopicByID(theTopic) != nil {
		t.Errorf("the deleted topic lingers: %v", old.Err())
	}
	if p := m.Topic([]byte("t")).Partition(0); p.Err() != nil || p.Log().End() != 0 {
		t.Errorf("the new topic ends at %d, with error %v", p.Log().End(), p.Err())
	}
}

func TestOnlyACommittedDeletionRemovesALog(t *testing.T) {
	n := alone(t)
	forgotten := metadata.TopicID{2}
	n.do(creation("deleted", theTopic, 1, 0))
	stale := n.image
	n.do(creation("forgotten", forgotten, 1, 0))
	n.write(1)
	n.ok(n.await(n.appendTo(n.manager.Load().TopicByID(forgotten).Partition(0), nil), true))
	current := n.image

	n.close()
	n.image = stale
	n.do(metadata.DeleteTopics{IDs: []metadata.TopicID{theTopic}})
	n.start()
	if got := n.logged.String(); !strings.Contains(got, "forgotten") || strings.Contains(got, "deleted") {
		t.Errorf("warnings: %q", got)
	}

	n.close()
	n.image = current
	n.start()
	if kept, gone := n.manager.Load().TopicByID(forgotten).Partition(0).HighWatermark(), n.partition().HighWatermark(); kept != 1 || gone != 0 {
		t.Errorf("the unknown log has %d records and the deleted one %d; want 1 and 0", kept, gone)
	}
}

func TestEpochs(t *testing.T) {
	n := alone(t)
	n.create(0)
	n.write(1) // Offset 0, in epoch 0.
	n.become(metadata.Fenced)
	n.become(metadata.Active)
	n.write(1, 1) // Offsets 1 and 2, in epoch 2.
	n.become(metadata.Fenced)
	n.become(metadata.Active)

	p := n.partition()
	for asked, want := range map[int32][2]int64{-1: {-1, -1}, 0: {0, 1}, 1: {0, 1}, 2: {2, 3}, 4: {4, 3}, 5: {-1, -1}} {
		if epoch, end := p.EpochEnd(asked); [2]int64{int64(epoch), end} != want {
			t.Errorf("EpochEnd(%d) = %d, %d; want %d", asked, epoch, end, want)
		}
	}
	for offset, want := range []int32{0, 2, 2, 4} {
		if got := p.EpochAt(int64(offset)); got != want {
			t.Errorf("EpochAt(%d) = %d; want %d", offset, got, want)
		}
	}
	for current, want := range map[int32]error{NoEpoch: nil, 2: ErrFencedEpoch, 4: nil, 5: ErrUnknownEpoch} {
		if err := p.CheckEpoch(current); !errors.Is(err, want) {
			t.Errorf("CheckEpoch(%d) = %v; want %v", current, err, want)
		}
	}
}

func TestAProcessThatWasReplacedLeadsNothing(t *testing.T) {
	n := alone(t)
	n.create(0)
	n.do(metadata.RegisterNode{ClusterID: "cluster", Node: *n.current().Node(0)})
	n.become(metadata.Active)
	if err := n.partition().Err(); n.state().Leader != 0 || !errors.Is(err, replica.ErrNotLeader) {
		t.Errorf("the old process takes its twin's leadership for its own: %v", err)
	}
}
