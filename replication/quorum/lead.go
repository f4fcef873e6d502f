package quorum

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

const maxSigns = 4096

// Term is what the controller is told when this node begins to lead.
type Term struct {
	Signs           <-chan Sign // Dropped when it is full.
	Previous        int32       // The last leader known, or -1.
	PreviousSilence time.Duration
}

// Sign is a heartbeat from a node, or the end of its control connection.
type Sign struct {
	Who    metadata.Member
	Closed bool
}

// reign is a term that this node leads, from the moment that it has applied all that earlier leaders committed.
type reign struct {
	*node
	ctx      context.Context
	term     uint64
	began    time.Time
	previous Term
	signs    chan Sign

	reseating chan struct{} // Held to change the roster.
	arrival   chan struct{} // Signalled when a controller connects.

	mutex     sync.Mutex
	followers map[*follower]struct{}

	checkpointing sync.Mutex
	checkpoint    *checkpoint // The last one sent: nodes tend to arrive together.
}

// lead returns when ctx ends, with the term.
func (n *node) lead(ctx context.Context, term uint64) {
	r := &reign{
		node: n, ctx: ctx, term: term, signs: make(chan Sign, maxSigns),
		reseating: make(chan struct{}, 1), arrival: make(chan struct{}, 1), followers: map[*follower]struct{}{},
	}
	defer n.transport.channels.keepOnly(nil) // Which tells the followers at once.
	previous, silence := n.election.succeed(n.self.Node, term)
	elected := time.Now()
	if _, err := n.submit(ctx, func() raft.Future { return n.raft.Barrier(0) }); err != nil {
		<-ctx.Done()
		return
	}
	r.began, r.previous = time.Now(), Term{Signs: r.signs, Previous: previous, PreviousSilence: silence + time.Since(elected)}
	if !n.isOnlyVoter() {
		n.logger.Info("this node is the controller", "term", term)
	}
	n.group.set(n.knownGroup())
	n.lease.held.Store(true)
	n.route.set(r)

	r.tend()

	n.route.set(nil)
	n.lease.renew(r.lastMajority().Sub(n.lease.began))
	n.lease.held.Store(n.isOnlyVoter())
}

// lastMajority returns when a majority of the voters had last answered.
func (r *reign) lastMajority() time.Time {
	var times []time.Time
	for _, s := range r.roster().voters() {
		times = append(times, slices.MaxFunc([]time.Time{r.began, r.progressOf(s.identity).heard}, time.Time.Compare))
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[(len(times)-1)/2]
}

// progressOf is about a member's log.
func (r *reign) progressOf(who identity) progress {
	if who == r.self {
		return progress{end: r.raft.LastIndex(), heard: time.Now(), caughtUp: time.Now()}
	}
	return r.transport.channels.progressOf(who)
}

func (r *reign) scope() context.Context { return r.ctx }

func (r *reign) handle(ctx context.Context, m request) (*reply, error) {
	switch m.Operation {
	case opPropose:
		return r.propose(ctx, m.Command)
	case opDescribe:
		return &reply{Status: r.describe()}, nil
	case opAddVoter:
		return &reply{}, r.addVoter(ctx, m.Voter, m.Address)
	case opRemoveVoter:
		return &reply{}, r.removeVoter(ctx, m.Voter)
	default:
		return &reply{Index: r.machine.applied.get()}, context.Cause(ctx)
	}
}

func (r *reign) propose(ctx context.Context, command []byte) (*reply, error) {
	// Once in the log, a command that cannot be read would stop every node at every start.
	if _, err := metadata.DecodeCommand(command); err != nil {
		return nil, fmt.Errorf("%w: it is %w", errBadCommand, err)
	}
	future, err := r.submit(ctx, func() raft.Future { return r.raft.Apply(command, 0) })
	if err != nil {
		return nil, err
	}
	return &reply{Index: future.(raft.ApplyFuture).Index()}, nil
}

func (r *reign) sign(s Sign) {
	select {
	case r.signs <- s:
	default:
	}
}

// awaitReign waits until this node leads.
func (q *Quorum) awaitReign(ctx context.Context, after *reign) *reign {
	via, _ := q.route.until(ctx, func(via route) bool {
		r, leads := via.(*reign)
		return leads && r != after
	})
	r, _ := via.(*reign)
	return r
}

// Lead has run called in each term that this node leads, once it has applied all that earlier leaders committed.
// Its context ends with the term. No call is in progress once Close has returned. Call Lead at most once.
//
// On the only voter the call waits until another node has registered, so that a lone node keeps no timers running.
func (q *Quorum) Lead(run func(ctx context.Context, t Term)) {
	q.workers.Go(func() {
		for r := q.awaitReign(q.running, nil); r != nil; r = q.awaitReign(q.running, r) {
			if _, err := q.machine.applied.until(r.ctx, func(uint64) bool { return r.hasCompany() }); err == nil {
				q.workers.Go(r.signForSelf)
				run(r.ctx, r.previous)
			}
		}
	})
}

func (r *reign) hasCompany() bool {
	return !r.isOnlyVoter() || slices.ContainsFunc(r.Image().Nodes(), func(n *metadata.Node) bool { return n.ID != r.self.Node })
}

func (r *reign) signForSelf() {
	ticker := time.NewTicker(r.options.Heartbeat)
	defer ticker.Stop()
	for await(r.ctx, ticker.C) {
		if who := r.announced.Load(); who != nil {
			r.sign(Sign{Who: *who})
		}
	}
}

// StepDown hands Raft's leadership to the voter that is furthest on, if this node has it, and keeps the node from
// standing again. Only Close may follow: a transfer that is interrupted can leave Raft refusing writes in later terms.
func (q *Quorum) StepDown(ctx context.Context) {
	if q.consensus == nil {
		return
	}
	q.consensus.election.update(func() { q.consensus.election.retired = true })
	r, leads := q.route.get().(*reign)
	if !leads {
		return
	}
	var best seat
	var furthest progress
	for _, s := range r.roster().voters().without(q.self) {
		p := r.progressOf(s.identity)
		if p.heardWithin(raftTimeout) && (p.end > furthest.end || p.end == furthest.end && p.heard.After(furthest.heard)) {
			best, furthest = s, p
		}
	}
	if best.votes {
		server := best.server()
		ctx, cancel := within(ctx, r.ctx)
		defer cancel()
		_, _ = r.submit(ctx, func() raft.Future { return r.raft.LeadershipTransferToServer(server.ID, server.Address) })
	}
}
