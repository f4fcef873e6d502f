package controller

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

func TestRegistration(t *testing.T) {
	log := newMemoryLog()
	register := func(cluster string, acceptLoss bool, directories ...string) error {
		c := New(log, Options{OnChange: func(*metadata.Image) {}})
		node := metadata.Node{ID: 1, Directories: directories}
		return join(t, c, Registration{Node: node, ClusterID: cluster, AcceptLoss: acceptLoss})
	}
	want := func(got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	want(register("lost", true, "a"), ErrMetadataMissing)
	want(register("", false, "a"), nil)
	cluster := log.image.ClusterID()
	want(register("", false, "a"), nil) // The first start crashed before it gave the directory the cluster's id.
	want(register(cluster, false, "b", "a"), nil)
	want(register("other", true, "a", "b"), metadata.ErrOtherCluster)
	want(register(cluster, false, "a", "c"), ErrDirectoryMissing)
	want(register(cluster, true, "a", "c"), nil)
	want(register(cluster, false, "a", "c"), nil)
	if len(cluster) != 22 || log.image.ClusterID() != cluster {
		t.Errorf("the cluster was %q and is %q", cluster, log.image.ClusterID())
	}
}

func TestARestartPublishesNothingFromBeforeItsRegistration(t *testing.T) {
	dir := t.TempDir()
	for start := range int32(3) {
		q, err := quorum.Open(quorum.Options{Dir: dir, NodeID: 1, Controller: true, Heartbeat: time.Second, Lease: time.Minute})
		must(t, err)
		if start == 0 {
			must(t, create(t, started(t, q), "t").Err)
		} else {
			var calls atomic.Int32
			c := New(q, Options{OnChange: func(m *metadata.Image) {
				calls.Add(1)
				if topic := m.Topic("t"); topic == nil || topic.Partitions[0].Leader != metadata.NoLeader || m.Node(1).Epoch != int64(start)+1 {
					t.Errorf("start %d published %+v", start, topic)
				}
			}})
			_, err := c.Register(t.Context(), nodeWithDisk(1, "first"))
			must(t, err)
			if calls.Load() != 1 {
				t.Errorf("OnChange was called %d times", calls.Load())
			}
		}
		must(t, q.Close())
	}
}

func TestOnChangeComesBeforeTheImageAndTheReply(t *testing.T) {
	log := newMemoryLog()
	var c *Controller
	var seen atomic.Pointer[metadata.Image]
	seen.Store(metadata.Empty())
	c = New(log, Options{MaxPartitions: 100, OnChange: func(m *metadata.Image) {
		if c.Image() == m || m.PartitionCount() < seen.Load().PartitionCount() {
			t.Error("an image came after it was shown, or out of order")
		}
		seen.Store(m)
	}})
	must(t, join(t, c, nodeWithDisk(1, "first")))

	var callers sync.WaitGroup
	var winners atomic.Int32
	for i := range 80 {
		callers.Go(func() {
			name := fmt.Sprint(i / 4)
			if create(t, c, name).Err == nil {
				winners.Add(1)
			}
			if c.Image().Topic(name) == nil || seen.Load().Topic(name) == nil {
				t.Errorf("%s cannot be used yet", name)
			}
		})
	}
	callers.Wait()
	if winners.Load() != 20 {
		t.Errorf("20 names were created %d times", winners.Load())
	}

	log.apply(metadata.ReserveProducerIDs{End: 1})
	if log.watcher(); c.Image() != log.image {
		t.Error("a change that no caller waited for was not published")
	}
}

func TestALostLeadershipIsRetriedWithoutDoingAnythingTwice(t *testing.T) {
	for _, first := range []fate{dropped, committedBlind, overtaken} {
		log := newMemoryLog()
		log.fates = []fate{first}
		c := started(t, log)

		log.fates = []fate{first}
		creation := create(t, c, "t")
		must(t, creation.Err)
		if topic := c.Image().Topic("t"); topic == nil || topic.ID != creation.Topic.ID {
			t.Fatalf("fate %d: the reply names %v, and the image has %+v", first, creation.Topic.ID, topic)
		}

		log.fates = []fate{first}
		must(t, c.DeleteTopics(t.Context(), []metadata.TopicID{creation.Topic.ID})[0])
		if !c.Image().WasDeleted(creation.Topic.ID) {
			t.Errorf("fate %d: the topic was not deleted", first)
		}
	}
}

func TestProducerIDsAreNeverReused(t *testing.T) {
	log := newMemoryLog()
	var given sync.Map
	for _, first := range []fate{committed, dropped, committedBlind, committed} {
		c := started(t, log)
		log.fates = []fate{first}
		var producers sync.WaitGroup
		for range 3 {
			producers.Go(func() {
				for range producerIDBlock / 2 {
					id, err := c.NewProducerID(t.Context())
					if _, reused := given.LoadOrStore(id, true); reused || err != nil || id >= log.Image().NextProducerID() {
						t.Errorf("id %d is reused or not reserved; error: %v", id, err)
						return
					}
				}
			})
		}
		producers.Wait()
	}

	c, theirs := started(t, log), log.image.NextProducerID()
	log.fates = []fate{overtaken}
	if id, err := c.NewProducerID(t.Context()); err != nil || id != theirs+producerIDBlock {
		t.Errorf("another node took the block at %d, and this one gave out %d; error: %v", theirs, id, err)
	}
}

func TestARequestIsOneEntryOrNone(t *testing.T) {
	log := newMemoryLog()
	c := started(t, log)
	var specs []TopicSpec
	for i := range MaxPerRequest {
		specs = append(specs, spec(fmt.Sprint(i), 1))
	}
	for _, step := range []struct {
		name    string
		specs   []TopicSpec
		dryRun  bool
		want    error
		entries int
	}{
		{name: "a dry run", specs: specs[:5], dryRun: true},
		{name: "too many", specs: append(specs, spec("more", 1)), want: metadata.ErrLimit},
		{name: "a negative count", specs: []TopicSpec{spec("a", -1<<30), spec("b", 1<<30)}, want: metadata.ErrLimit},
		{name: "as many as allowed", specs: specs, entries: 1},
		{name: "again", specs: specs[:5], want: metadata.ErrTopicExists},
		{name: "one large topic", specs: []TopicSpec{spec("large", MaxPerRequest)}, entries: 1},
		{name: "a dry run on a full cluster", specs: []TopicSpec{spec("more", 1)}, dryRun: true, want: metadata.ErrLimit},
		{name: "a full cluster", specs: []TopicSpec{spec("more", 1)}, want: metadata.ErrLimit},
	} {
		log.entries = 0
		for _, creation := range c.CreateTopics(t.Context(), step.specs, step.dryRun) {
			if !errors.Is(creation.Err, step.want) {
				t.Fatalf("%s: got %v, want %v", step.name, creation.Err, step.want)
			}
		}
		if log.entries != step.entries {
			t.Errorf("%s: %d entries, want %d", step.name, log.entries, step.entries)
		}
	}
}

func TestANodeWithAnotherDiskWaitsForItsLastStartToBeFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, log := threeNodes(t, Options{Lease: lease})
		wantErrors(t, []error{join(t, c, nodeWithDisk(2, "second"))}, metadata.ErrNodeInUse)

		old := log.Image().Node(2).Member()
		time.AfterFunc(2*lease, func() { _ = c.SetState(t.Context(), old, metadata.Fenced) })
		must(t, join(t, c, nodeWithDisk(2, "second")))
		wantErrors(t, []error{c.SetState(t.Context(), old, metadata.Active)}, metadata.ErrSuperseded)
	})
}

func TestANodeThatLosesTheRaceToFoundTheClusterJoinsIt(t *testing.T) {
	log := newMemoryLog()
	log.rival = metadata.RegisterNode{ClusterID: "theirs", Node: metadata.Node{ID: 2}}
	if image := started(t, log).Image(); image.ClusterID() != "theirs" || len(image.Nodes()) != 2 {
		t.Errorf("cluster %q has %d nodes", image.ClusterID(), len(image.Nodes()))
	}
}
