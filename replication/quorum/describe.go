package quorum

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Status is the quorum as the controller sees it.
type Status struct {
	Leader              int32
	Term, HighWatermark int64
	Voters, Observers   []Peer // Ascending by node. A controller without a vote is an observer here.
}

// Peer is how far a node has come. Its times are zero if the controller has not seen that happen in this term.
type Peer struct {
	Node                    int32
	Directory               [16]byte // Zero unless it is a controller.
	Address                 string
	End                     int64
	LastHeard, LastCaughtUp time.Time
}

// Describe asks the controller for the quorum's status.
func (q *Quorum) Describe(ctx context.Context) (Status, error) {
	answer, _, err := q.insist(ctx, request{Operation: opDescribe})
	if err != nil {
		return Status{}, err
	}
	return answer.Status, nil
}

func (r *reign) describe() Status {
	applied, committed := r.machine.applied.get(), r.raft.CommitIndex()
	status := Status{Leader: r.self.Node, Term: int64(r.term), HighWatermark: int64(committed)}
	voters := r.roster().voters()
	for i, address := range r.addresses(voters) {
		who := voters[i].identity
		status.Voters = append(status.Voters, describePeer(who, address, r.progressOf(who)))
	}
	for who, a := range r.attendance() {
		if a.end >= applied {
			a.end = committed // The entries after the last command are Raft's own, and are not passed on.
		}
		if !voters.hasVoter(who) {
			status.Observers = append(status.Observers, describePeer(who, a.Address, a.progress))
		}
	}
	for _, peers := range [][]Peer{status.Voters, status.Observers} {
		slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Node, b.Node) })
	}
	return status
}

func describePeer(who identity, address string, p progress) Peer {
	return Peer{
		Node: who.Node, Directory: who.directoryID(), Address: address,
		End: int64(p.end), LastHeard: p.heard, LastCaughtUp: p.caughtUp,
	}
}
