package quorum

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"penstock/replication/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start opens dir as node 1, and waits until it has caught up.
func start(t *testing.T, dir string) *Quorum {
	t.Helper()
	q, err := Open(Options{Dir: dir, NodeID: 1})
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	_, err = q.CatchUp(t.Context())
	must(t, err)
	return q
}

func raftOf(q *Quorum) *raft.Raft { return q.consensus.node.Load().raft }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nextBlock(q *Quorum) metadata.Command {
	first := q.Image().NextProducerID()
	return metadata.ReserveProducerIDs{First: first, End: first + 1}
}

// advance commits n commands, each of which takes one producer id.
func advance(t *testing.T, q *Quorum, n int) {
	t.Helper()
	for range n {
		verdicts, err := q.Propose(t.Context(), nextBlock(q))
		must(t, errors.Join(err, errors.Join(verdicts...)))
	}
}

func snapshot(t *testing.T, q *Quorum) {
	t.Helper()
	must(t, raftOf(q).Snapshot().Error())
}

func snapshotFiles(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, snapshotPrefix+"*"))
	return paths
}

func TestARestartKeepsTheImageAndTheIdentity(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "metadata")
	q := start(t, dir)
	id := q.consensus.store.member.Identity
	for round := range 4 {
		advance(t, q, 3)
		if round > 0 {
			snapshot(t, q)
			advance(t, q, round-1)
		}
		want, term := q.Image().Snapshot(), raftOf(q).CurrentTerm()
		must(t, q.Close())
		q = start(t, dir)
		if !bytes.Equal(q.Image().Snapshot(), want) || raftOf(q).CurrentTerm() <= term {
			t.Fatalf("round %d: the image changed, or the term did not rise from %d", round, term)
		}
	}
	voters := raftOf(q).GetConfiguration().Configuration().Servers
	if want := raft.ServerID("1:" + id.Directory); len(voters) != 1 || voters[0].ID != want {
		t.Errorf("the voters are %v, want %s", voters, want)
	}
	if wiped := start(t, t.TempDir()); wiped.consensus.store.member.Identity.serverID() == id.serverID() {
		t.Error("a node with a new directory passes for the old voter")
	}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestTheLogIsTrimmedToTheOlderSnapshot(t *testing.T) {
	dir := t.TempDir()
	q := start(t, dir)
	for range 4 {
		advance(t, q, 3)
		snapshot(t, q)
	}
	older, _ := q.consensus.snapshots.indexes()
	if first, _ := q.consensus.store.FirstIndex(); first != older+1 || len(snapshotFiles(dir)) != 2 {
		t.Errorf("the log starts at %d beside %v", first, snapshotFiles(dir))
	}
}

func TestAHeavyEntryBringsASnapshot(t *testing.T) {
	dir := t.TempDir()
	q := start(t, dir)
	heavy := metadata.RegisterNode{ClusterID: "c", Node: metadata.Node{Rack: strings.Repeat("r", snapshotWeight)}}
	_, err := q.Propose(t.Context(), heavy)
	must(t, err)
	for deadline := time.Now().Add(time.Minute); len(snapshotFiles(dir)) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no snapshot was taken")
		}
	}
}

func TestAFailedSnapshotIsHarmless(t *testing.T) {
	dir := t.TempDir()
	q := start(t, dir)
	advance(t, q, 3)
	must(t, os.Mkdir(filepath.Join(dir, fmt.Sprintf("%s%020d.tmp", snapshotPrefix, raftOf(q).LastIndex())), 0o700))
	if raftOf(q).Snapshot().Error() == nil {
		t.Fatal("a directory in the draft's place did not fail the snapshot")
	}
	advance(t, q, 1)
	must(t, q.Close())
	if next := start(t, dir).Image().NextProducerID(); next != 4 || len(snapshotFiles(dir)) != 0 {
		t.Errorf("%d commands survived, beside %v", next, snapshotFiles(dir))
	}
}

func TestCatchUpWaitsForTheReplay(t *testing.T) {
	dir := t.TempDir()
	q := start(t, dir)
	// Refused, but slow to decode: Raft leads long before its state machine has got through them.
	slow := metadata.DeleteTopics{IDs: make([]metadata.TopicID, 20_000)}
	for range 2 {
		_, err := q.Propose(t.Context(), slow)
		must(t, err)
	}
	advance(t, q, 1)
	must(t, q.Close())
	if start(t, dir).Image().NextProducerID() != 1 {
		t.Error("CatchUp returned an image from the past")
	}
}

func TestRefusalsComeBackAsVerdicts(t *testing.T) {
	verdicts, err := start(t, t.TempDir()).Propose(t.Context(), metadata.ReserveProducerIDs{First: 5, End: 6})
	if err != nil || len(verdicts) != 1 || !errors.Is(verdicts[0], metadata.ErrStale) {
		t.Errorf("got %v, %v", verdicts, err)
	}
}

func TestAnUnreadableCommandHaltsTheMachine(t *testing.T) {
	q := start(t, t.TempDir())
	next := metadata.EncodeCommand(nextBlock(q))
	must(t, raftOf(q).Apply([]byte("not a command"), 0).Error())
	must(t, raftOf(q).Apply(next, 0).Error())
	if err := <-q.Failed(); !errors.Is(err, metadata.ErrDamaged) {
		t.Errorf("the failure is %v", err)
	}
	if q.Image().NextProducerID() != 0 || raftOf(q).Snapshot().Error() == nil {
		t.Error("the machine went on past the command")
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	q := start(t, t.TempDir())
	must(t, q.consensus.store.backend.Close())
	if _, err := q.Propose(t.Context(), nextBlock(q)); err == nil || errors.Is(err, ErrNotLeader) {
		t.Errorf("Propose gives %v", err)
	}
	if err := <-q.Failed(); !strings.Contains(err.Error(), "cannot write "+storeName) {
		t.Errorf("the failure is %v", err)
	}
}

func TestACallerCanLeaveAndTheWatcherStillLearns(t *testing.T) {
	q := start(t, t.TempDir())
	applied := make(chan struct{})
	q.Watch(sync.OnceFunc(func() { close(applied) }))

	q.consensus.store.logMutex.Lock() // Holds up the write.
	ctx, cancel := context.WithCancel(t.Context())
	entry := metadata.EncodeCommand(nextBlock(q))
	_, err := q.consensus.submit(ctx, func() raft.Future {
		defer cancel()
		return raftOf(q).Apply(entry, 0)
	})
	q.consensus.store.logMutex.Unlock()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-applied
	if q.Image().NextProducerID() != 1 {
		t.Error("the watcher was called with nothing applied")
	}
}

func TestCloseEndsCallsInFlight(t *testing.T) {
	q := start(t, t.TempDir())
	var callers sync.WaitGroup
	for range 2 * maxInFlight {
		callers.Go(func() {
			var err error
			for err == nil {
				_, err = q.Propose(t.Context(), nextBlock(q))
			}
			if !errors.Is(err, ErrClosed) {
				t.Error(err)
			}
		})
	}
	<-q.machine.changed
	must(t, q.Close())
	callers.Wait()
	if len(q.Failed()) > 0 {
		t.Error(<-q.Failed())
	}
}
