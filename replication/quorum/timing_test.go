package quorum

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// These run on a fake clock, on which work and disks take no time. What they measure is the waiting.

func onFakeClock(t *testing.T, test func(r *rig, leader, a, b int32)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // For the relays to end.
		r := newSerialRig(t, 1, 2, 3)
		r.start(1, 2, 3, 10)
		r.commit(10, 1)
		time.Sleep(2 * raftTimeout)
		leader := r.leader(1, 2, 3)
		test(r, leader, leader%3+1, (leader+1)%3+1)
	})
}

func (r *rig) within(limit time.Duration, do func()) {
	r.t.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		r.t.Errorf("it took %v, and should take %v at most", time.Since(began), limit)
	}
}

func TestADeadControllerIsReplacedAtOnce(t *testing.T) {
	onFakeClock(t, func(r *rig, leader, _, _ int32) {
		r.within(400*time.Millisecond, func() { r.stop(leader); r.commit(10, 1) })
	})
}

func TestAPausedControllerIsReplacedInASecond(t *testing.T) {
	onFakeClock(t, func(r *rig, leader, _, _ int32) {
		r.within(1200*time.Millisecond, func() { r.isolate(leader, true); r.commit(10, 1) })
	})
}

func TestAVoterThatWasLongAwayCountsAtOnce(t *testing.T) {
	onFakeClock(t, func(r *rig, leader, a, b int32) {
		for range 2 {
			r.stop(a)
			r.commit(leader, 1)
			time.Sleep(time.Minute)
			r.start(a)
			r.stop(b)
			r.within(500*time.Millisecond, func() { r.commit(10, 1) })
			r.start(b)
			time.Sleep(raftTimeout)
		}
	})
}

// slowBackend takes its time over every entry.
type slowBackend struct {
	backend
	delay time.Duration
}

func (b slowBackend) StoreLogs(logs []*raft.Log) error {
	time.Sleep(b.delay)
	return b.backend.StoreLogs(logs)
}

func TestSlowDisksCostNoElectionAndNoLease(t *testing.T) {
	onFakeClock(t, func(r *rig, leader, a, b int32) {
		term := raftOf(r.node(leader)).CurrentTerm()
		synctest.Wait()
		for _, id := range []int32{leader, a, b} {
			s := r.node(id).consensus.store
			s.backend = slowBackend{s.backend, 5 * time.Second}
		}
		ctx, cancel := context.WithCancel(r.ctx())
		defer cancel()
		go func() {
			for sleep(ctx, 100*time.Millisecond) {
				if r.node(10).Leaseless() || r.node(a).Leaseless() {
					r.t.Error("a lease ran out")
					return
				}
			}
		}()
		_, err := r.node(10).Propose(ctx, nextBlock(r.node(10)))
		if now := raftOf(r.node(a)).CurrentTerm(); err != nil || now != term {
			r.t.Errorf("the term went from %d to %d; the proposal gave %v", term, now, err)
		}
		time.Sleep(6 * time.Second)
	})
}

func TestAHundredNodesFollowAFailover(t *testing.T) {
	onFakeClock(t, func(r *rig, leader, a, _ int32) {
		ids := []int32{a, 10}
		for id := int32(11); id < 107; id++ {
			r.start(id)
			ids = append(ids, id)
		}
		r.converge(ids...)
		r.within(500*time.Millisecond, func() {
			r.stop(leader)
			r.commit(a, 1)
			r.converge(ids...)
		})
	})
}

func TestALoneNodeGovernsOnceItHasCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, terms := start(t, t.TempDir()), make(chan Term, 1)
		q.Lead(func(_ context.Context, term Term) { terms <- term })
		for others := range 2 {
			_, err := q.Propose(t.Context(), metadata.RegisterNode{ClusterID: "c", Node: metadata.Node{ID: int32(1 + others)}})
			must(t, err)
			if synctest.Wait(); len(terms) != others {
				t.Fatalf("with %d other nodes there are %d calls", others, len(terms))
			}
		}
		self := metadata.Member{Node: 1, Epoch: 1}
		q.Announce(self)
		if term := <-terms; term.Previous != -1 || (<-term.Signs).Who != self {
			t.Errorf("the term is %+v, or its own heartbeat is wrong", term)
		}
	})
}

func TestALoneNodeStartsWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if start(t, t.TempDir()); time.Since(began) > 0 {
			t.Errorf("it waited for %v", time.Since(began))
		}
	})
}
