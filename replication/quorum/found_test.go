package quorum

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"penstock/net/peer"
	"penstock/replication/metadata"
)

func TestFoundingWaitsForEveryListedController(t *testing.T) {
	for name, adjust := range map[string]func(*Options){"voters": func(*Options) {}, "servers": byServers} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, 2, 3)
			r.adjust = adjust
			r.start(10, 3, 1)
			r.wantNoLeader(1, 3)
			r.stop(1, 3)
			r.start(2, 3, 1)
			r.commit(10, 1)
			r.awaitVoters(1, 2, 3)
		})
	}
}

func TestFoundingSurvivesACrashOfEveryone(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.start(1, 2, 3)
	r.eventually("the first entry is stored", func() bool { return r.node(1).consensus.store.last.Load() > 0 })
	group := r.node(1).knownGroup
	r.eventually("Raft has read it", func() bool { return group() != "" })
	r.stop(1, 2, 3)
	r.start(3, 2, 1)
	r.commit(3, 1)
	if got := r.node(3).knownGroup(); got != group() {
		t.Errorf("the group %s was founded again as %s", group(), got)
	}
}

func TestANodeKnowsItselfUnderAnotherName(t *testing.T) {
	r := newRig(t)
	r.adjust = func(o *Options) { o.Servers = []string{"1:alias", "2:alias"} }
	r.start(1, 2)
	r.awaitVoters(1, 2)
}

func TestListsThatDifferFoundOneClusterAtMost(t *testing.T) {
	r := newRig(t)
	lists := map[int32][]string{1: {"1:1", "3:1"}, 2: {"2:1", "3:1"}, 3: {"2:1", "3:1"}}
	r.adjust = func(o *Options) { o.Servers = lists[o.NodeID] }
	r.start(1, 3)
	r.wantNoLeader(1, 3)
	r.start(2)
	r.awaitVoters(2, 3)
}

func TestWhoeverHasBeenInAClusterFoundsNone(t *testing.T) {
	for name, prepare := range map[string]func(*Options){
		"log directories": func(o *Options) { o.Cluster = "old" },
		"damaged metadata": func(o *Options) {
			_ = os.MkdirAll(o.Dir, 0o700)
			_ = os.WriteFile(filepath.Join(o.Dir, storeName), []byte("rot"), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, 2)
			r.start(1)
			r.adjust = prepare
			r.start(2)
			r.wantNoLeader(1, 2)
		})
	}
}

func TestAWipedVoterAndAStaleOneElectNobody(t *testing.T) {
	r, a, b, c := three(t)
	r.stop(c)
	r.commit(a, 5)
	want := r.node(a).Image().NextProducerID()
	r.stop(a, b)
	r.wipe(b)
	r.start(b, c)
	r.wantNoLeader(b, c)

	r.start(a)
	r.awaitVoters(1, 2, 3)
	r.converge(a, b, c)
	if got := r.node(b).Image().NextProducerID(); got != want {
		t.Errorf("%d of %d commands survived", got, want)
	}
}

func TestAForeignNodeIsRefusedBeforeItSpeaks(t *testing.T) {
	r, leader, _, _ := three(t)
	r.propose(leader, func(*Quorum) metadata.Command { return metadata.RegisterNode{ClusterID: "ours"} })
	r.converge(1, 2, 3)
	q := r.node(leader)
	for _, purpose := range []peer.Purpose{peer.Raft, peer.Control} {
		_, err := q.Accept(peer.Hello{Purpose: purpose, Cluster: "theirs", Target: string(q.self.serverID())})
		if !errors.Is(err, metadata.ErrOtherCluster) {
			t.Fatalf("a %v connection gets %v", purpose, err)
		}
	}
	r.adjust = func(o *Options) { o.Cluster = "theirs" }
	r.start(10)
	_, err := r.node(10).CatchUp(r.ctx())
	if !errors.Is(err, metadata.ErrOtherCluster) || !strings.Contains(err.Error(), "theirs") {
		t.Fatalf("the foreign node is told %v", err)
	}
	if failure := <-r.node(10).Failed(); !errors.Is(failure, metadata.ErrOtherCluster) {
		t.Errorf("its failure is %v", failure)
	}
}

// Neither side has a cluster id here.
func TestALogThatWasFoundedApartIsKeptOut(t *testing.T) {
	r, _, _, _ := three(t)
	apart, err := Open(Options{Dir: r.dir(4), NodeID: 4})
	must(t, err)
	must(t, apart.Close())
	r.start(4)
	r.eventually("it is refused", func() bool {
		_, err := r.node(4).probe(r.ctx(), addressOf(1))
		return errors.Is(err, metadata.ErrOtherCluster)
	})
	if status, err := r.node(1).Describe(r.ctx()); err != nil || len(status.Observers) > 0 {
		t.Errorf("the status is %+v, %v", status, err)
	}
}
