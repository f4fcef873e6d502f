package quorum

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

func TestAnyNodeProposesAndGetsItsVerdicts(t *testing.T) {
	r, leader, a, b := three(t)
	r.start(10, 11)
	for _, id := range []int32{leader, a, 10} {
		r.commit(id, 2)
		before := r.node(id).Image().NextProducerID()
		verdicts := r.propose(id, func(*Quorum) metadata.Command { return metadata.ReserveProducerIDs{First: 1000, End: 1001} })
		if len(verdicts) != 1 || !errors.Is(verdicts[0], metadata.ErrStale) {
			t.Errorf("node %d got the verdicts %v", id, verdicts)
		}
		image, err := r.node(11).CatchUp(r.ctx())
		if err != nil || image.NextProducerID() != before {
			t.Errorf("an observer caught up to %d, not %d: %v", image.NextProducerID(), before, err)
		}
	}
	r.converge(leader, a, b, 10, 11)
	status, err := r.node(10).Describe(r.ctx())
	if err != nil || len(status.Voters) != 3 || len(status.Observers) != 2 || status.HighWatermark < 9 {
		t.Errorf("the status is %+v, %v", status, err)
	}
}

func TestCatchUpWaitsForThisNodeToApply(t *testing.T) {
	r, leader, _, _ := three(t)
	r.start(10)
	r.commit(10, 1)
	q := r.node(10)
	q.machine.mutex.Lock()
	defer q.machine.mutex.Unlock()
	r.commit(leader, 1)
	ctx, cancel := context.WithTimeout(r.ctx(), raftTimeout/2)
	defer cancel()
	if _, err := q.CatchUp(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestNodesMeetOverLoopback(t *testing.T) {
	r := newRig(t)
	var voters []Voter
	var accepting sync.WaitGroup
	t.Cleanup(accepting.Wait)
	for id := range int32(3) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		voters = append(voters, Voter{Node: id, Address: listener.Addr().String()})
		accepting.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go peer.Accept(conn, func(h peer.Hello) (func(net.Conn), error) {
					if q := r.node(id); q != nil {
						return q.Accept(h)
					}
					return nil, ErrClosed
				})
			}
		})
	}
	r.adjust = func(o *Options) { o.Voters, o.Dial = voters, nil }
	r.start(10, 2, 1, 0)
	r.commit(10, 1)
	r.stop(r.leader(0, 1, 2))
	r.commit(10, 1)
}

func TestANewControllerTakesOver(t *testing.T) {
	for name, lose := range map[string]func(*rig, int32){
		"dead":   func(r *rig, id int32) { r.stop(id) },
		"paused": func(r *rig, id int32) { r.isolate(id, true) },
		"retired": func(r *rig, id int32) {
			r.eventually("it has stepped down", func() bool { r.node(id).StepDown(r.ctx()); return !r.leads(id) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _, _, _ := three(t)
			r.start(10)
			r.commit(10, 1)
			old := r.leader(1, 2, 3)
			a, b := old%3+1, (old+1)%3+1
			terms := make(chan Term, 100)
			for _, id := range []int32{a, b} {
				r.node(id).Lead(func(_ context.Context, term Term) { terms <- term })
			}
			observer := metadata.Member{Node: 10, Epoch: 7}
			r.node(10).Announce(observer)
			lose(r, old)
			r.commit(10, 1)
			term := <-terms
			if term.Previous != old {
				t.Errorf("the previous leader is given as %d, not %d", term.Previous, old)
			}
			r.eventually("the observer's heartbeat arrives", func() bool { return len(term.Signs) > 0 && <-term.Signs == Sign{Who: observer} })
			r.stop(10)
			r.eventually("its leaving is told", func() bool { return len(term.Signs) > 0 && <-term.Signs == Sign{Who: observer, Closed: true} })
		})
	}
}

func TestAProposalToAPausedControllerIsLeftInDoubt(t *testing.T) {
	r, leader, a, b := three(t)
	r.start(10)
	r.commit(10, 1)
	for _, id := range []int32{leader, a, b} {
		r.isolate(id, true)
	}
	if _, err := r.node(10).Propose(r.ctx(), nextBlock(r.node(10))); !errors.Is(err, ErrNotLeader) {
		t.Errorf("got %v", err)
	}
}

func TestALeaseNeedsAControllerWithAMajority(t *testing.T) {
	r, leader, a, _ := three(t)
	r.start(10)
	for _, id := range []int32{leader, a, 10} {
		r.isolate(id, true)
		r.eventually("the lease runs out", r.node(id).Leaseless)
		r.isolate(id, false)
		r.eventually("the lease is renewed", func() bool { return !r.node(id).Leaseless() })
	}
}

func TestALoneNodeAlwaysHasItsLease(t *testing.T) {
	q, err := Open(Options{Dir: t.TempDir(), NodeID: 1, Lease: 1})
	must(t, err)
	defer q.Close()
	if q.Leaseless() {
		t.Error("it has none")
	}
}

func TestAnObserverThatFallsBehindIsSentACheckpoint(t *testing.T) {
	r, leader, _, _ := three(t)
	r.start(10)
	r.commit(10, 1)
	r.isolate(10, true)
	r.eventually("the observer gives up", func() bool { return r.node(10).route.get() == nil })
	r.commit(leader, 1)
	for range 3 {
		r.propose(leader, func(*Quorum) metadata.Command {
			return metadata.RegisterNode{Node: metadata.Node{Rack: strings.Repeat("r", historyWeight/2)}}
		})
	}
	r.isolate(10, false)
	r.commit(10, 1)
	r.converge(leader, 10)
}
