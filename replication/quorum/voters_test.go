package quorum

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func (r *rig) awaitSeat(via, id int32) {
	r.t.Helper()
	r.eventually("it has a seat without a vote", func() bool {
		s, seated := r.node(via).seats().find(r.node(id).self)
		return seated && !s.votes
	})
}

func TestEachVoterInTurnComesBackWiped(t *testing.T) {
	r, _, _, _ := three(t)
	for _, id := range []int32{1, 2, 3} {
		r.commit(id, 1)
		_ = raftOf(r.node(id%3 + 1)).Snapshot().Error()
		r.stop(id)
		r.wipe(id)
		r.start(id)
		r.awaitVoters(1, 2, 3)
		r.converge(1, 2, 3)
	}
	if got := r.node(1).Image().NextProducerID(); got < 4 {
		t.Errorf("%d commands survived", got)
	}
}

func TestAWipedVoterVotesOnlyOnceItHasCaughtUp(t *testing.T) {
	r, leader, a, _ := three(t)
	r.stop(a)
	r.wipe(a)
	r.isolate(a, true)
	r.start(a)
	log := &r.node(a).consensus.store.logMutex
	log.Lock()
	r.isolate(a, false)
	r.eventually("its former self is removed", func() bool {
		seats := r.node(leader).seats()
		_, seated := seats.find(r.node(a).self)
		return seated && len(seats) == 3
	})
	sleep(r.ctx(), 4*tendInterval)
	early := r.node(leader).seats().hasVoter(r.node(a).self)
	log.Unlock()
	if early {
		t.Error("it has the vote with an empty log")
	}
	r.awaitVoters(1, 2, 3)
}

func TestADamagedVoterSetsItsFilesAsideAndReturns(t *testing.T) {
	r, _, a, _ := three(t)
	r.stop(a)
	must(t, os.Truncate(filepath.Join(r.dir(a), storeName), pageSize))
	r.start(a)
	r.awaitVoters(1, 2, 3)
	r.converge(1, 2, 3)
	if info, err := os.Stat(filepath.Join(r.dir(a), damagedName, storeName)); err != nil || info.Size() != pageSize {
		t.Errorf("the damaged store was not kept: %v", err)
	}
}

func TestVotersAreAddedAndRemovedFromAnyNode(t *testing.T) {
	r, _, _, _ := three(t)
	r.start(4, 10)
	r.awaitSeat(1, 4)
	q, directory := r.node(10), r.node(4).self.directoryID()
	for want, err := range map[error]error{
		ErrVoterNotFound: q.RemoveVoter(r.ctx(), 2, [16]byte{1}),
		ErrBadVoter:      q.AddVoter(r.ctx(), 4, [16]byte{1}, addressOf(4)),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v in place of %v", err, want)
		}
	}
	if err := q.AddVoter(r.ctx(), 5, directory, ""); !errors.Is(err, ErrBadVoter) {
		t.Errorf("adding a node that is not running gives %v", err)
	}
	must(t, q.AddVoter(r.ctx(), 4, directory, addressOf(4)))
	r.awaitVoters(1, 2, 3, 4)
	if err := q.AddVoter(r.ctx(), 4, directory, ""); !errors.Is(err, ErrDuplicateVoter) {
		t.Errorf("adding it again gives %v", err)
	}

	leader := r.leader(1, 2, 3, 4)
	must(t, q.RemoveVoter(r.ctx(), leader, r.node(leader).self.directoryID()))
	other := leader%4 + 1
	r.awaitSeat(other, leader)
	r.stop(leader)
	r.wipe(leader)
	r.start(leader)
	r.awaitSeat(other, leader)
	r.commit(leader, 1)
	r.converge(1, 2, 3, 4)
	sleep(r.ctx(), 4*tendInterval)
	if voters := r.node(other).seats().voters(); len(voters) != 3 {
		t.Errorf("the voters are %v", voters)
	}
}

func TestALoneVoterGrowsIntoAGroup(t *testing.T) {
	r := newRig(t)
	r.adjust = func(o *Options) { o.Servers = []string{addressOf(1)} }
	r.start(2, 3, 1)
	r.commit(1, 1)
	if err := r.node(1).RemoveVoter(r.ctx(), 1, [16]byte{}); !errors.Is(err, ErrBadVoter) {
		t.Errorf("removing the last voter gives %v", err)
	}
	for _, id := range []int32{2, 3} {
		must(t, r.node(id).AddVoter(r.ctx(), id, [16]byte{}, addressOf(id)))
	}
	r.converge(1, 2, 3)
	r.stop(1)
	r.commit(3, 1)
}

func TestAVoterThatMovesIsFollowed(t *testing.T) {
	r := newRig(t, 1, 2, 3)
	r.adjust = byServers
	r.start(1, 2, 3)
	r.commit(3, 1)
	r.stop(3)
	r.adjust = func(o *Options) { byServers(o); o.Address = "3:2" }
	r.start(3)
	r.commit(3, 1)
	r.converge(1, 2, 3)
}
