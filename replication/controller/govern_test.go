package controller

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// These tests run on a fake clock, so their times are exact.
const (
	lease     = 1500 * time.Millisecond
	heartbeat = 200 * time.Millisecond
)

// reign is one term over three nodes.
type reign struct {
	*Controller
	t     *testing.T
	log   *memoryLog
	signs chan quorum.Sign
	dead  sync.Map // The nodes whose ports refuse.
}

func newReign(t *testing.T, rebalanceInterval time.Duration) *reign {
	r := &reign{t: t, signs: make(chan quorum.Sign, 100)}
	r.Controller, r.log = threeNodes(t, Options{
		Lease: lease, RebalanceInterval: rebalanceInterval,
		Refuses: func(_ context.Context, n *metadata.Node) bool {
			_, dead := r.dead.Load(n.ID)
			return dead
		},
	})
	return r
}

func (r *reign) begin(previous int32, silence time.Duration) {
	go r.Govern(r.t.Context(), quorum.Term{Signs: r.signs, Previous: previous, PreviousSilence: silence})
}

func (r *reign) member(node int32) metadata.Member { return r.log.Image().Node(node).Member() }

// pass lets time go by, with heartbeats from some nodes.
func (r *reign) pass(d time.Duration, beating ...int32) {
	for ; d > 0; d -= heartbeat {
		for _, node := range beating {
			r.signs <- quorum.Sign{Who: r.member(node)}
		}
		time.Sleep(min(d, heartbeat))
	}
}

func (r *reign) wantFenced(when string, want ...int32) {
	r.t.Helper()
	synctest.Wait()
	var got []int32
	for _, n := range r.log.Image().Nodes() {
		if n.State == metadata.Fenced {
			got = append(got, n.ID)
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s: the fenced nodes are %v, want %v", when, got, want)
	}
}

func TestSilentNodesAreFencedTogetherWhenTheirLeasesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		r.log.entries = 0
		r.begin(-1, 0)
		r.pass(10*lease, 1, 2, 3)
		r.pass(lease-2*heartbeat, 1)
		r.wantFenced("within the lease")
		r.pass(3*heartbeat, 1)
		r.wantFenced("after the lease", 2, 3)
		if r.pass(10*lease, 1); r.log.entries != 1 {
			t.Errorf("that took %d entries of the log", r.log.entries)
		}
	})
}

func TestANewControllerRenewsEveryLeaseButItsPredecessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		r.begin(2, time.Hour)
		r.pass(lease/2, 1)
		r.wantFenced("while the predecessor may still be finding its successor")
		r.pass(lease/2, 1)
		r.wantFenced("within the full lease", 2)
		r.pass(2*heartbeat, 1)
		r.wantFenced("after the full lease", 2, 3)
	})
}

func TestANewControllerDialsEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		r.dead.Store(int32(3), true)
		r.begin(-1, 0)
		r.wantFenced("at once", 3)
	})
}

func TestAClosedConnectionFencesOnlyIfThePortRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		r.begin(-1, 0)
		r.pass(lease, 1, 2, 3)
		r.signs <- quorum.Sign{Who: r.member(2), Closed: true}
		r.signs <- quorum.Sign{Who: r.member(3), Closed: true}
		time.Sleep(10 * time.Millisecond)
		r.wantFenced("while both ports are open")
		r.dead.Store(int32(3), true)
		time.Sleep(100 * time.Millisecond)
		r.wantFenced("once a port has closed too", 3)
	})
}

func TestSignsOfAnEarlierStartCountForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		old := r.member(2)
		must(t, join(t, r.Controller, nodeWithDisk(2, "first")))
		r.begin(-1, 0)
		r.pass(lease, 1, 2, 3)
		r.dead.Store(int32(2), true)
		r.signs <- quorum.Sign{Who: old, Closed: true}
		r.wantFenced("after the old start's connection closed")
		for range 10 {
			r.signs <- quorum.Sign{Who: old}
			r.pass(heartbeat, 1, 3)
		}
		r.wantFenced("with heartbeats from the old start alone", 2)
	})
}

func TestAFencingThatWasLostIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		r.log.fates = []fate{dropped}
		r.begin(-1, 0)
		r.pass(2*lease, 1, 2)
		r.wantFenced("after the lease", 3)
	})
}

// stalledLog holds up whoever looks at its image, as if the process were paused.
type stalledLog struct {
	*memoryLog
	stalls chan time.Duration
}

func (l stalledLog) Image() *metadata.Image {
	select {
	case d := <-l.stalls:
		time.Sleep(d)
	default:
	}
	return l.memoryLog.Image()
}

func TestAControllerThatWasPausedBlamesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReign(t, 0)
		stalls := make(chan time.Duration, 1)
		r.Controller.log = stalledLog{r.log, stalls}
		r.begin(-1, 0)
		r.pass(lease, 1, 2, 3)
		stalls <- 10 * lease
		r.pass(10*lease + 2*heartbeat) // Paused, it reads no heartbeats, nor for a moment afterwards.
		r.pass(lease, 1, 2, 3)
		r.wantFenced("after the pause")
	})
}

func TestANodeThatReturnsBetweenTicksHasAFullLease(t *testing.T) {
	c, log := threeNodes(t, Options{})
	leases, who := NewLeases(lease), log.image.Node(3).Member()
	leases.Tick(0, log.image)
	if expired := leases.Tick(lease+1, log.image); len(expired) != 3 {
		t.Fatalf("got %v", expired)
	}
	must(t, c.SetState(t.Context(), who, metadata.Fenced))
	leases.Tick(1, log.image)
	must(t, c.SetState(t.Context(), who, metadata.Active))
	for _, elapsed := range []time.Duration{1, lease} {
		if slices.Contains(leases.Tick(elapsed, log.image), who) {
			t.Fatal("its old silence was held against it")
		}
	}
}

func TestLeadershipGoesBackToThePreferredReplica(t *testing.T) {
	for interval, want := range map[time.Duration]int32{0: 2, time.Minute: 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newReign(t, interval)
			// Node 2 goes on leading when the replicas are put in another order.
			id := metadata.PartitionID{Topic: r.Image().Topic("t").ID, Index: 1}
			wantErrors(t, r.Reassign(t.Context(), []metadata.Move{{ID: id, Replicas: []int32{1, 2, 3}}}), nil)
			r.begin(-1, 0)
			r.pass(time.Minute+heartbeat, 1, 2, 3)
			if got := r.log.Image().Partition(id).Leader; got != want {
				t.Errorf("with an interval of %v, node %d leads", interval, got)
			}
		})
	}
}
