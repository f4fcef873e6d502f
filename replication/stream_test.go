package replication

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"penstock/engine/disk/fakedisk"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// trio returns three nodes with one partition, which the first leads.
func trio(t *testing.T, maxLag time.Duration) (c *cluster, a, b, third *node) {
	c = newCluster(t, 3, maxLag)
	c.create(0, 1, 2)
	return c, c.nodes[0], c.nodes[1], c.nodes[2]
}

func TestCommittedRecordsSurviveAPowerCutOnAllNodes(t *testing.T) {
	c, a, _, _ := trio(t, patient)
	a.write(1, 5000, 900_000, 40_000, 3, 300_000)
	want := a.contents(0)
	for _, n := range c.nodes {
		n.fs = n.fs.Crash()
	}
	for _, n := range c.nodes {
		n.stop()
	}
	for _, n := range slices.Backward(c.nodes) {
		n.start()
		if !bytes.Equal(n.contents(0), want) {
			t.Fatalf("node %d has lost committed records", n.id)
		}
	}
	c.awaitISR(0, 1, 2)
}

func TestAnOldLeaderCutsWhatItAloneHad(t *testing.T) {
	c, a, b, _ := trio(t, patient)
	a.write(100, 100)
	c.sever(0, 1, 2)
	lonely := a.append("never copied")
	c.ok(c.await(lonely, false))
	a.become(metadata.Fenced)
	c.mend()
	b.write(7, 7, 7)
	a.become(metadata.Active)
	c.awaitISR(0, 1, 2)
	c.awaitCopies(0, 2)
	if err := c.await(lonely, true); !errors.Is(err, replica.ErrDeposed) {
		t.Errorf("a batch whose offset was filled again got %v", err)
	}
}

func TestAFollowerCatchesUpFromFiles(t *testing.T) {
	c, a, b, third := trio(t, patient)
	third.stop()
	a.write(slices.Repeat([]int{100_000}, 50)...)
	for _, n := range []*node{a, b} { // That empties the tails.
		n.stop()
		n.fs.SetCold(true)
		n.start()
	}
	third.start()
	c.awaitISR(0, 1, 2)
	c.awaitCopies(0, 1, 2)
}

func TestDeletedRecordsStayDeleted(t *testing.T) {
	c, a, b, third := trio(t, patient)
	a.write(10)
	third.stop()
	a.write(slices.Repeat([]int{300_000}, 12)...)
	term, err := a.partition().DeleteBefore(9)
	c.ok(err)
	c.eventually("the deletion is done", func() bool { done, _ := term.Deleted(9); return done })
	b.fs = b.fs.Crash()
	a.stop()
	b.stop()
	b.start()
	if start := b.partition().log.Start(); start != 9 {
		t.Fatalf("a follower starts at %d after a power cut", start)
	}
	third.start() // It has fallen off the start of the log.
	a.start()
	c.awaitISR(0, 1, 2)
	c.awaitCopies(0, 1, 2)
}

func TestALaggingFollowerLeavesTheISRAndReturns(t *testing.T) {
	c, a, _, _ := trio(t, hasty)
	c.sever(0, 2)
	a.write(1)
	if slices.Contains(c.state().ISR, 2) {
		t.Fatal("a batch was committed without a member of the ISR")
	}
	c.mend()
	c.awaitISR(0, 1, 2)
}

func TestALeaderThatNobodyReachesResigns(t *testing.T) {
	c, _, _, _ := trio(t, hasty)
	c.sever(0, 1, 2)
	c.eventually("another leads", func() bool { return c.state().Leader > 0 })
}

func TestALeaderWithAHungDiskResigns(t *testing.T) {
	c, a, _, _ := trio(t, hasty)
	a.write(1)
	mended := make(chan struct{})
	defer close(mended)
	a.fs.SetHook(func(call fakedisk.Call) error {
		if call.Op == "Sync" {
			<-mended
		}
		return nil
	})
	if err := c.await(a.append("stuck"), true); !errors.Is(err, replica.ErrDeposed) {
		t.Errorf("the produce got %v", err)
	}
}

func TestOnlyALeaderThatLostBothLeaseAndFollowerStopsServing(t *testing.T) {
	c, a, _, _ := trio(t, 30*time.Second)
	a.write(1)
	a.leaseless.Store(true)
	time.Sleep(4 * longestTick)
	a.write(1)
	c.sever(0, 1)
	c.eventually("it stops serving", func() bool { return a.partition().Err() != nil })
	a.leaseless.Store(false)
	c.eventually("it serves again", func() bool { return a.partition().Err() == nil })
}

func TestAFailedDirectoryGivesItsPartitionsUp(t *testing.T) {
	c, a, b, _ := trio(t, patient)
	a.write(1)
	a.fs.SetHook(func(fakedisk.Call) error { return syscall.EIO })
	a.append("doomed")
	c.eventually("it is offline", func() bool { return slices.Equal(c.state().Offline, []int32{0}) })
	b.write(1)
	a.fs.SetHook(nil)
	a.stop()
	a.start()
	c.awaitISR(0, 1, 2)
	c.awaitCopies(0, 2)
}

func TestAFullFollowerResumes(t *testing.T) {
	c, a, b, _ := trio(t, patient)
	b.fs.SetCapacity(1)
	c.eventually("the follower refuses", func() bool {
		a.append("more")
		return strings.Contains(b.logged.String(), "cannot follow")
	})
	b.fs.SetCapacity(1 << 40)
	a.write(1)
	c.awaitCopies(1, 2)
}

func TestRotIsNotCopiedButRepaired(t *testing.T) {
	c, a, b, third := trio(t, patient)
	third.stop()
	a.write(slices.Repeat([]int{300_000}, 6)...)
	want := b.contents(0)
	a.stop()
	paths := a.fs.Paths()
	a.fs.FlipBit(paths[slices.IndexFunc(paths, func(path string) bool { return strings.HasSuffix(path, "0.log") })], 400_000)
	a.start()
	c.awaitISR(0, 1)
	c.do(metadata.ElectLeaders{Partitions: []metadata.Election{{ID: metadata.PartitionID{Topic: theTopic}, LeaderEpoch: c.state().LeaderEpoch}}})
	third.start()
	c.awaitISR(0, 1, 2)
	c.awaitCopies(0, 1, 2)
	if !bytes.Equal(a.contents(0), want) || !slices.ContainsFunc(a.fs.Paths(), func(path string) bool { return strings.Contains(path, ".aside") }) {
		t.Error("the damaged replica was not set aside and refilled")
	}
}

func TestAFollowerKeepsWhatARolledBackLeaderLacks(t *testing.T) {
	c := newCluster(t, 2, patient)
	a, b := c.nodes[0], c.nodes[1]
	c.create(0, 1)
	a.write(1, 1, 1)
	c.awaitCopies(1)
	b.stop()
	a.stop()
	a.fs = fakedisk.New(9)
	a.start()
	b.start()
	c.eventually("the follower objects", func() bool { return strings.Contains(b.logged.String(), replica.ErrLeaderShort.Error()) })
	if end := b.partition().log.End(); end != 3 {
		t.Errorf("the healthy replica ends at %d", end)
	}
}

func TestAThrottledMoveEndsOnceTheThrottleIsLifted(t *testing.T) {
	c := newCluster(t, 2, patient)
	a, b := c.nodes[0], c.nodes[1]
	c.create(0)
	a.write(slices.Repeat([]int{50_000}, 20)...)
	c.configure(map[string]string{"throttle": "leader"})
	a.manager.Load().SetThrottles(1, 0)
	c.do(metadata.Reassign{Moves: []metadata.Move{{ID: metadata.PartitionID{Topic: theTopic}, Replicas: []int32{1}}}})
	c.eventually("the move begins", func() bool { return b.partition().log.End() > 0 })
	time.Sleep(3 * throttleStep)
	if end := b.partition().log.End(); end != 1 {
		t.Fatalf("%d batches were copied at a byte a second", end)
	}
	want := a.contents(0)
	a.manager.Load().SetThrottles(0, 0)
	c.awaitISR(1)
	if !bytes.Equal(b.contents(0), want) || a.partition().Log() != nil || len(a.engine.Logs()) > 0 {
		t.Error("the records were not moved")
	}
}

func TestAFollowerKeepsToItsOwnThrottle(t *testing.T) {
	const batchBytes = 50_000
	c := newCluster(t, 2, patient)
	a, b := c.nodes[0], c.nodes[1]
	c.create(0)
	a.write(slices.Repeat([]int{batchBytes}, 3*maxRunBytes/batchBytes)...)
	c.configure(map[string]string{"throttle": "follower"})
	b.manager.Load().SetThrottles(0, 1)
	c.do(metadata.Reassign{Moves: []metadata.Move{{ID: metadata.PartitionID{Topic: theTopic}, Replicas: []int32{0, 1}}}})
	c.eventually("the copy begins", func() bool { return b.partition().log.End() > 0 })
	time.Sleep(3 * throttleStep)
	// The leader does not know the rate, so the first message is a whole one.
	if end := b.partition().log.End(); end > maxRunBytes/batchBytes+1 {
		t.Fatalf("%d batches were copied at a byte a second", end)
	}
	b.manager.Load().SetThrottles(0, 0)
	c.awaitISR(0, 1)
	if !bytes.Equal(b.contents(0), a.contents(0)) {
		t.Error("the records were not copied")
	}
}

func TestAHandoverLeavesNoBatchInDoubt(t *testing.T) {
	c, a, _, _ := trio(t, patient)
	m := a.manager.Load()
	c.sever(0, 2)
	last := a.append("in flight")
	time.AfterFunc(20*time.Millisecond, c.mend)
	resume := m.Quiesce(context.Background())
	var woken atomic.Bool
	held := m.Congested(func() { woken.Store(true) })
	a.become(metadata.Stopping)
	resume()
	if err := c.await(last, true); err != nil || !held || !woken.Load() || c.state().Leader != 1 {
		t.Errorf("the last batch got %v; held %v, woken %v, leader %d", err, held, woken.Load(), c.state().Leader)
	}
}

func TestMessagesSurviveAnySplit(t *testing.T) {
	sizes := []int{0, 1, idleBufferBytes, longMessageBytes, 3, 2 * busyBufferBytes, 0, 5 * busyBufferBytes, 70}
	var wire []byte
	for i, size := range sizes {
		wire = append(appendHeader(wire, message{kind: kindRecords, x: int64(i)}, size), bytes.Repeat([]byte{byte(i)}, size)...)
	}
	for _, in := range []inbound{{source: bytes.NewReader(wire)}, {source: iotest.HalfReader(bytes.NewReader(wire))}} {
		in.maxPayload, in.heard = 1<<30, new(atomic.Bool)
		for i, size := range sizes {
			if m, err := in.next(func() {}); err != nil || m.x != int64(i) || !bytes.Equal(m.payload, bytes.Repeat([]byte{byte(i)}, size)) {
				t.Fatalf("message %d came as %d, with %d bytes: %v", i, m.x, len(m.payload), err)
			}
			in.shrink()
		}
	}
}

func TestADeclaredSizeCostsNoMemory(t *testing.T) {
	in := inbound{source: bytes.NewReader(appendHeader(nil, message{}, 1<<30)), maxPayload: 1 << 30, heard: new(atomic.Bool)}
	if _, err := in.next(func() {}); err == nil || len(in.buf) > idleBufferBytes {
		t.Errorf("got %v, with a buffer of %d bytes", err, len(in.buf))
	}
}

// FuzzStream gives a leader whatever a follower might send, and a follower whatever a leader might.
func FuzzStream(f *testing.F) {
	subscribe := subscribeMessage(replica.Request{Subscription: 1, Partition: metadata.PartitionID{Topic: theTopic}, LastEpoch: NoEpoch})
	var opening []byte
	for _, m := range []message{{kind: kindOpen}, subscribe, progressMessage(1, replica.Progress{Durable: 1 << 40}), {kind: kindUnsubscribe, subscription: 1, x: 1}} {
		opening = append(appendHeader(opening, m, len(m.payload)), m.payload...)
	}
	f.Add(opening)
	f.Add(append(appendHeader(nil, message{kind: kindRecords, subscription: 1, y: 9}, 70), make([]byte, 70)...))
	f.Add(appendHeader(nil, verdictMessage(1, replica.Verdict{Kind: replica.Diverged, Offset: -5}), 0))
	f.Fuzz(func(t *testing.T, sent []byte) {
		c := newCluster(t, 2, patient)
		c.sever(0, 1)
		c.create(0, 1)
		leader, follower := c.nodes[0], c.nodes[1]
		leader.append("one")

		near, far := net.Pipe()
		leader.manager.Load().ServeFollower(far, c.current().Node(1).Member())
		go func() { _, _ = io.Copy(io.Discard, near) }()
		_, _ = near.Write(sent) // It may be refused midway.
		_ = near.Close()

		p := follower.partition()
		p.mu.Lock()
		s := p.following.subscription
		p.mu.Unlock()
		in := inbound{source: bytes.NewReader(sent), maxPayload: len(sent), heard: new(atomic.Bool)}
		for m, err := in.next(func() {}); err == nil; m, err = in.next(func() {}) {
			m.subscription = s.request.Subscription
			s.receive(m, 1)
		}
		for _, n := range c.nodes {
			if log := n.partition().log; log.Committed() > log.End() || log.End() < 0 {
				t.Errorf("node %d has committed up to %d, and ends at %d", n.id, log.Committed(), log.End())
			}
		}
	})
}
