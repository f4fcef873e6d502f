package quorum

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft's own timers take one to three timeouts to miss a leader, and up to two more after a round that fails. So a
// follower keeps its own watch, holds the pre-vote itself, and then has Raft stand at once. None of this bears on
// safety, and Raft's timers remain in case it gets nowhere.
const (
	// The leader counts as lost when it closes a connection, or after silentTicks without a word. Ticks are counted,
	// and not time, so that a follower that was itself stalled blames nobody.
	watchTick, silentTicks = 100 * time.Millisecond, 7
	canvassTimeout         = 250 * time.Millisecond
	// After granting a pre-vote or a vote, a voter leaves the field to that candidate for so long.
	preVoteCourtesy, voteCourtesy = raftTimeout / 2, raftTimeout
)

// election is what a follower knows of its leader and of its rivals.
type election struct {
	alarm chan struct{} // Signalled when the leader closes a connection.

	mutex   sync.Mutex
	leader  int32
	term    uint64 // The leader's, or 0 if none has been heard.
	heardAt time.Time
	credit  int // Ticks until the leader counts as lost.

	// A voter canvasses or considers a rival, never both, so two cannot each pass the other and split the vote.
	canvassing  bool
	considering int
	yieldUntil  time.Time
	retired     bool
}

func (e *election) update(change func()) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	change()
}

func (e *election) heardLeader(node int32, term uint64) {
	e.update(func() {
		e.leader, e.term, e.heardAt, e.credit, e.yieldUntil = node, term, time.Now(), silentTicks, time.Time{}
	})
}

func (e *election) lostConnection(leaderTerm uint64) {
	e.update(func() {
		if leaderTerm != 0 && leaderTerm == e.term {
			e.credit = 0
			signal(e.alarm)
		}
	})
}

// lost reports whether there is no leader to be heard, after so many more ticks.
func (e *election) lost(ticks int) (lost bool) {
	e.update(func() {
		e.credit = max(e.credit-ticks, 0)
		lost = e.credit == 0
	})
	return lost
}

// succeed returns the last leader known, or -1, and makes it this node.
func (e *election) succeed(self int32, term uint64) (previous int32, silence time.Duration) {
	previous = -1
	e.update(func() {
		if e.term != 0 && e.leader != self {
			previous, silence = e.leader, time.Since(e.heardAt)
		}
		e.leader, e.term, e.credit = self, term, 0
	})
	return previous, silence
}

func (e *election) beginCanvass() (ok bool) {
	e.update(func() {
		ok = !e.retired && e.credit == 0 && e.considering == 0 && time.Now().After(e.yieldUntil)
		e.canvassing = ok
	})
	return ok
}

// consider has a rival's request decided, and yields to the rival if it is granted.
func (e *election) consider(courtesy time.Duration, decide func(canvassing bool) (granted bool)) {
	var canvassing bool
	e.update(func() { canvassing, e.considering = e.canvassing, e.considering+1 })
	granted := decide(canvassing)
	e.update(func() {
		if e.considering--; granted {
			e.yieldUntil = time.Now().Add(courtesy)
		}
	})
}

func (n *node) preVote(m *raft.RequestPreVoteRequest) (response any, err error) {
	n.election.consider(preVoteCourtesy, func(canvassing bool) bool {
		if canvassing {
			response = &raft.RequestPreVoteResponse{Term: n.raft.CurrentTerm()}
			return false
		}
		response, err = n.ask(n.ctx, m)
		return err == nil && response.(*raft.RequestPreVoteResponse).Granted
	})
	return response, err
}

func (n *node) vote(m *raft.RequestVoteRequest) (response any, err error) {
	n.election.consider(voteCourtesy, func(bool) bool {
		response, err = n.ask(n.ctx, m)
		return err == nil && response.(*raft.RequestVoteResponse).Granted
	})
	return response, err
}

// watchLeader calls an election when the leader is lost.
func (n *node) watchLeader(ctx context.Context) {
	ticker := time.NewTicker(watchTick)
	defer ticker.Stop()
	for ticks := 0; ; {
		for pause := 5 * time.Millisecond; n.election.lost(ticks); pause = min(pause*3/2, watchTick) {
			if n.campaign(ctx); !sleep(ctx, pause+rand.N(2*pause)) {
				return
			}
			ticks = 0
		}
		select {
		case <-ticker.C:
			ticks = 1
		case <-n.election.alarm:
			ticks = 0
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) campaign(ctx context.Context) {
	term := n.raft.CurrentTerm()
	following := func() bool { return n.raft.State() == raft.Follower && n.raft.CurrentTerm() == term }
	if leader, _ := n.raft.LeaderWithID(); leader != "" && following() {
		// Raft grants no vote while it believes in a leader. A heartbeat from nobody ends that, until the next real one.
		_, _ = n.ask(ctx, &raft.AppendEntriesRequest{RPCHeader: nobody, Term: term})
	}
	voters := n.roster().voters()
	if !following() || !voters.hasVoter(n.self) || !n.election.beginCanvass() {
		return
	}
	defer n.election.update(func() { n.election.canvassing = false })
	if n.canvass(ctx, term+1, voters.without(n.self)) && following() && n.election.lost(0) {
		_, _ = n.ask(ctx, &raft.TimeoutNowRequest{RPCHeader: nobody})
		for giveUp := time.Now().Add(raftTimeout); n.raft.State() == raft.Candidate && time.Now().Before(giveUp); {
			if !sleep(ctx, 10*time.Millisecond) {
				return
			}
		}
	}
}

// canvass reports whether a majority would vote for this node. It gives up at a refusal, which comes from a voter that
// hears a leader, has a better log or is canvassing too.
func (n *node) canvass(ctx context.Context, term uint64, others roster) bool {
	last, err := n.store.readEntry(n.store.last.Load())
	if err != nil {
		return false
	}
	id := []byte(n.self.serverID())
	request := &raft.RequestPreVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id},
		Term:      term, LastLogIndex: last.Index, LastLogTerm: last.Term,
	}
	ctx, cancel := context.WithTimeout(ctx, canvassTimeout)
	defer cancel()
	answers := make(chan *raft.RequestPreVoteResponse, len(others))
	for _, s := range others {
		go func() {
			response := new(raft.RequestPreVoteResponse)
			if callOnce(ctx, n.transport, s.identity, request, response) != nil {
				response = nil
			}
			answers <- response
		}()
	}
	needed := (len(others) + 1) / 2
	for i := 0; needed > 0 && i < len(others); i++ {
		if answer := <-answers; answer != nil && !answer.Granted {
			return false
		} else if answer != nil {
			needed--
		}
	}
	return needed == 0
}
