package replication

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const self = 1

// node is a manager with its engine and metadata.
type node struct {
	*Manager
	t        *testing.T
	dir      string
	image    *metadata.Image
	warnings bytes.Buffer
	updates  int // How often the manager has asked for a topic's settings.
}

func startNode(t *testing.T) *node {
	n := &node{t: t, dir: t.TempDir(), image: metadata.Empty()}
	n.open()
	t.Cleanup(n.close)
	n.register()
	return n
}

func (n *node) open() {
	e, err := engine.Open(engine.Options{
		FS: disk.OS, Dirs: []string{n.dir}, NoSync: true, Buffered: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		n.t.Fatal(err)
	}
	n.Manager = NewManager(self, e, n.settingsOf, slog.New(slog.NewTextHandler(&n.warnings, nil)))
}

func (n *node) close() {
	if err := n.engine.Close(); err != nil {
		n.t.Error(err)
	}
}

func (n *node) settingsOf(overrides map[string]string) Settings {
	n.updates++
	minISR, _ := strconv.Atoi(overrides["min.insync.replicas"])
	log := engine.LogConfig{SegmentBytes: 1 << 20, SegmentMs: 1 << 40, RetentionBytes: -1, RetentionMs: -1}
	return Settings{Log: log, MinISR: minISR}
}

// decide applies a command to the metadata alone.
func (n *node) decide(c metadata.Command) {
	n.t.Helper()
	image, verdicts := n.image.Apply(c)
	if err := errors.Join(verdicts...); err != nil {
		n.t.Fatal(err)
	}
	n.image = image
}

func (n *node) do(c metadata.Command) {
	n.t.Helper()
	n.decide(c)
	n.Apply(n.image)
}

// register raises the epoch of every partition.
func (n *node) register() {
	c := metadata.RegisterNode{ClusterID: "cluster", Node: metadata.Node{ID: self}}
	if known := n.image.Node(self); known != nil {
		c.Node.Epoch = known.Epoch
	}
	n.do(c)
}

func creation(name string, serial byte, partitions int) metadata.CreateTopics {
	topic := metadata.NewTopic{ID: metadata.TopicID{serial}, Name: name}
	for range partitions {
		topic.Replicas = append(topic.Replicas, []int32{self})
	}
	return metadata.CreateTopics{Topics: []metadata.NewTopic{topic}, MaxPartitions: 1 << 20}
}

func deletion(serial byte) metadata.Command {
	return metadata.DeleteTopics{IDs: []metadata.TopicID{{serial}}}
}

func (n *node) first(topic string) *Partition { return n.Topic([]byte(topic)).Partition(0) }

// signal is a watcher that remembers that it was told.
type signal chan struct{}

func (s signal) Changed() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func watch(p *Partition) (*Watch, signal) {
	s := make(signal, 1)
	w := &Watch{Watcher: s}
	p.Watch(w)
	return w, s
}

func (s signal) await(t *testing.T) {
	t.Helper()
	select {
	case <-s:
	case <-time.After(time.Minute):
		t.Fatal("the watcher was never told")
	}
}

// write appends one record and waits, as a watcher, until it is committed.
func (n *node) write(p *Partition) {
	n.t.Helper()
	w, told := watch(p)
	defer p.Unwatch(w)
	var b batch.Builder
	b.Add(batch.Record{Timestamp: 1, Value: []byte("v")})
	stored, err := p.Append(b.Build(batch.Options{}), true, time.Now().UnixMilli())
	if err != nil {
		n.t.Fatal(err)
	}
	n.engine.Commit()
	for p.HighWatermark() <= stored.LastOffset {
		told.await(n.t)
	}
}

func TestLookups(t *testing.T) {
	n := startNode(t)
	name := []byte(strings.Repeat("long", 50))
	n.do(creation(string(name), 7, 2))

	topic := n.Topic(name)
	if topic == nil || n.TopicByID(topic.ID) != topic || topic.Partition(1) == nil {
		t.Fatalf("a new topic cannot be found: %+v", topic)
	}
	if n.Topic(nil) != nil || n.TopicByID([16]byte{}) != nil || topic.Partition(2) != nil || topic.Partition(-1) != nil {
		t.Error("found what does not exist")
	}
	if allocs := testing.AllocsPerRun(100, func() { n.Topic(name).Partition(1); n.TopicByID(topic.ID) }); allocs != 0 {
		t.Errorf("lookups allocate %v times", allocs)
	}
}

func TestApplyTouchesOnlyWhatChanged(t *testing.T) {
	n := startNode(t)
	const topics = 250
	for i := range byte(topics) {
		n.do(creation(fmt.Sprint("t", i), i+1, 1))
	}
	if n.updates != topics {
		t.Errorf("creating %d topics one at a time took %d updates", topics, n.updates)
	}
}

func TestIdlePartitionsAreCheap(t *testing.T) {
	n := startNode(t)
	const partitions = 10_000
	n.decide(creation("wide", 1, partitions))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	goroutines, before := runtime.NumGoroutine(), heap()
	n.Apply(n.image)
	if each := (heap() - before) / partitions; each > 1500 || runtime.NumGoroutine() > goroutines+10 {
		t.Errorf("a partition and its log take %d bytes, and %d goroutines became %d", each, goroutines, runtime.NumGoroutine())
	}
}

func TestDeletionTellsWatchersAndFreesTheName(t *testing.T) {
	n := startNode(t)
	n.do(creation("t", 1, 1))
	old := n.first("t")
	n.write(old)
	_, told := watch(old)

	n.decide(deletion(1)) // The manager sees both changes in one image.
	n.do(creation("t", 2, 1))

	told.await(t)
	if !errors.Is(old.Err(), engine.ErrDeleted) || n.TopicByID([16]byte{1}) != nil {
		t.Errorf("the deleted topic lingers: %v", old.Err())
	}
	if p := n.first("t"); p.Err() != nil || p.Log().End() != 0 {
		t.Errorf("the new topic ends at %d, with error %v", p.Log().End(), p.Err())
	}
}

func TestOnlyACommittedDeletionRemovesALog(t *testing.T) {
	n := startNode(t)
	n.do(creation("deleted", 1, 1))
	stale := n.image
	n.do(creation("forgotten", 2, 1))
	n.write(n.first("deleted"))
	n.write(n.first("forgotten"))
	current := n.image

	n.close()
	n.open()
	n.image = stale
	n.do(deletion(1))
	if got := n.warnings.String(); !strings.Contains(got, "forgotten") || strings.Contains(got, "deleted") {
		t.Errorf("warnings: %q", got)
	}

	n.close()
	n.open()
	n.Apply(current)
	if kept, gone := n.first("forgotten").HighWatermark(), n.first("deleted").HighWatermark(); kept != 1 || gone != 0 {
		t.Errorf("the unknown log has %d records and the deleted one %d; want 1 and 0", kept, gone)
	}
}
