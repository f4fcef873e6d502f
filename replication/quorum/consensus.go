package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"
)

const (
	// raftTimeout is Raft's heartbeat timeout, election timeout and leader's lease. It sends a heartbeat every tenth
	// to fifth of that. Elections are called sooner, by [node.watchLeader].
	raftTimeout = time.Second
	// maxInFlight bounds the entries that wait for Raft, and each node's forwarded requests. Further callers wait.
	maxInFlight = 256
	// drainTimeout is how long Close lets entries in flight finish.
	drainTimeout = 2 * time.Second
)

// consensus is what a controller has and an observer lacks.
type consensus struct {
	*Quorum
	*directory
	inFlight *semaphore.Weighted
	founder  atomic.Int32
	election election

	node atomic.Pointer[node]
	// replacing is held to stop the node, and to read while it is given a peer's request.
	replacing sync.RWMutex
}

// node is one run of hashicorp/raft. A controller has another only after it has been sent a snapshot.
type node struct {
	*consensus
	raft      *raft.Raft
	transport *transport
	moved     chan struct{} // Signalled when Raft's state changes.

	ctx    context.Context
	cancel context.CancelFunc
	duties sync.WaitGroup
}

func (q *Quorum) openConsensus() error {
	dir, err := openDirectory(q.options, q.failInDirectory)
	if err != nil {
		return err
	}
	c := &consensus{Quorum: q, directory: dir, inFlight: semaphore.NewWeighted(maxInFlight)}
	c.founder.Store(-1)
	c.election.alarm = make(chan struct{}, 1)
	q.self, q.consensus = dir.store.member.Identity, c
	if err := c.startNode(); err != nil {
		return errors.Join(err, dir.store.Close())
	}
	q.workers.Go(c.found)
	return nil
}

func (c *consensus) startNode() (err error) {
	n := &node{consensus: c, moved: make(chan struct{}, 1)}
	n.ctx, n.cancel = context.WithCancel(c.running)
	n.transport = newTransport(n)
	n.raft, err = raft.NewRaft(c.raftConfig(), c.machine, trimmedLog{c.store, c.snapshots}, c.store, c.snapshots, n.transport)
	if err != nil {
		n.cancel()
		return err
	}
	close(n.transport.ready)
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.RaftState); ok {
			signal(n.moved)
		}
		return false
	}))
	c.lease.held.Store(n.isOnlyVoter())
	c.node.Store(n)
	n.duties.Go(n.conduct)
	n.duties.Go(n.takeSnapshots)
	return nil
}

func (c *consensus) raftConfig() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = c.self.serverID()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout = raftTimeout / 2 // Followers learn of commits from their control connections.
	config.MaxAppendEntries = maxMessage / maxCommand / 2
	config.ShutdownOnRemove = false
	config.TrailingLogs = 0 // trimmedLog decides what is kept.
	config.NoLegacyTelemetry = true
	config.Logger = raftLogger(c.logger)
	return config
}

// conduct does a leader's duties or a follower's, as Raft has it. It asks Raft for the term each time, where a channel
// of leadership changes could drop one.
func (n *node) conduct() {
	for n.ctx.Err() == nil {
		if term := n.raft.CurrentTerm(); n.leadsIn(term) {
			n.while(func() bool { return n.leadsIn(term) }, func(ctx context.Context) { n.lead(ctx, term) })
		} else {
			n.while(func() bool { return n.raft.State() != raft.Leader }, n.stayConnected, n.watchLeader)
		}
	}
}

// while runs duties for as long as a condition on Raft's state holds.
func (n *node) while(holds func() bool, duties ...func(context.Context)) {
	ctx, cancel := context.WithCancelCause(n.ctx)
	var running sync.WaitGroup
	for _, duty := range duties {
		running.Go(func() { duty(ctx) })
	}
	for holds() && await(ctx, n.moved) {
	}
	cancel(ErrNotLeader)
	running.Wait()
}

func (n *node) leadsIn(term uint64) bool {
	return n.raft.State() == raft.Leader && n.raft.CurrentTerm() == term
}

// roster returns the latest configuration, which may not be committed yet.
func (n *node) roster() roster {
	var seats roster
	for _, server := range n.raft.GetConfiguration().Configuration().Servers {
		seats = append(seats, parseSeat(server))
	}
	return seats
}

func (n *node) isOnlyVoter() bool {
	voters := n.roster().voters()
	return len(voters) == 1 && voters.hasVoter(n.self)
}

func (n *node) takeSnapshots() {
	for await(n.ctx, n.machine.snapshotDue) {
		// Raft logs a failure. It does no harm: the log is trimmed only after a success, and the next try will come.
		_ = n.raft.Snapshot().Error()
	}
}

// submit starts an entry and waits for its future. Raft's own timeout ends only the wait to be queued, so the future
// is left to a goroutine that the caller can abandon.
func (c *consensus) submit(ctx context.Context, start func() raft.Future) (raft.Future, error) {
	if c.inFlight.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	resolved := make(chan raft.Future, 1)
	go func() {
		defer c.inFlight.Release(1)
		future := start()
		_ = future.Error() // Waits; the future keeps the result.
		resolved <- future
	}()
	select {
	case future := <-resolved:
		if err := future.Error(); err != nil { // While the store works, Raft fails an entry only over leadership.
			return nil, fmt.Errorf("%w: %w", ErrNotLeader, err)
		}
		return future, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (n *node) halt() error {
	n.cancel()
	defer n.duties.Wait()
	return n.raft.Shutdown().Error()
}

func (c *consensus) shutDown() error {
	c.store.stopRetrying()

	// Raft never answers an entry that is committed but not yet applied when it stops, so let those finish first.
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	_ = c.inFlight.Acquire(ctx, maxInFlight)

	c.replacing.Lock()
	defer c.replacing.Unlock()
	return errors.Join(c.node.Load().halt(), c.store.Close())
}
