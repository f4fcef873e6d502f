package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// host drives one replica, as a Partition of package replication does.
type host struct {
	*process
	index   int
	log     *modelLog
	replica *replica.Replica // Nil once it is retired.
	state   *metadata.Partition
	term    *replica.Term // As last told.

	feeds     []*feed
	waiters   []waiter
	proposing bool

	following  *subscription
	caughtUp   bool
	pause      time.Duration
	beforeCut  *stored // What the latest verdict's origin follows.
	cutInEpoch int32
}

// waiter is a request that waits on a term. It is looked at only when the replica says to.
type waiter struct {
	reached func() (bool, error)
	answer  func(error)
}

func (h *host) String() string { return fmt.Sprintf("partition %d on node %d", h.index, h.ID()) }

func (h *host) update(state *metadata.Partition) {
	h.world.sawIf(electedWhileCut, h.log.cutting && state.Leader == h.ID())
	h.state = state
	h.report(func(r *replica.Replica) replica.Effects { return r.Update(state) })
}

func (h *host) retire() {
	h.report((*replica.Replica).Retire)
	h.replica, h.feeds, h.log.host = nil, nil, nil
}

func (h *host) report(event func(*replica.Replica) replica.Effects) {
	if h.replica == nil {
		return
	}
	effects := event(h.replica)
	h.log.ledger.observe(h)
	if effects&replica.Tell != 0 {
		h.tell()
	}
	if effects&replica.Acknowledge != 0 {
		h.following.send(message{kind: kindProgress, progress: h.replica.Progress()})
	}
	if effects&(replica.Subscribe|replica.Retry) != 0 {
		h.resubscribe(effects&replica.Retry != 0)
	}
	if effects&replica.CutLog != 0 {
		h.cut(h.replica.Cut())
	}
	if effects&replica.Propose != 0 && !h.proposing {
		h.proposing = true
		h.world.after(h.world.delay(), h.process, h.propose)
	}
	if effects&replica.Discard != 0 {
		h.world.after(h.world.delay(), h.process, h.refill)
	}
}

func (h *host) tell() {
	h.term = h.replica.Term()
	h.world.sawIf(cutOff, h.term != nil && !h.term.Serving())
	for _, f := range h.feeds {
		f.sendAfter(5 * ms)
	}
	h.waiters = slices.DeleteFunc(h.waiters, h.settles)
}

func (h *host) wait(wt waiter) {
	if !h.settles(wt) {
		h.waiters = append(h.waiters, wt)
	}
}

func (h *host) settles(wt waiter) bool {
	done, err := wt.reached()
	if !done && err == nil {
		return false
	}
	h.world.sawIf(waiterDeposed, errors.Is(err, replica.ErrDeposed))
	h.world.sawIf(waiterStalled, errors.Is(err, replica.ErrStalled))
	wt.answer(err)
	return true
}

func (h *host) cut(c replica.Cut) {
	w := h.world
	w.logf("%v cuts from %d to %d, restart %t, committed %d", h, h.log.end, c.Offset, c.Restart, h.log.committed)
	w.sawIf(logRestarted, c.Restart)
	w.sawIf(logCut, !c.Restart)
	w.sawIf(logCutTwice, h.cutInEpoch == h.state.LeaderEpoch)
	h.cutInEpoch = h.state.LeaderEpoch
	h.log.cut(c, h.beforeCut, func() { h.report((*replica.Replica).CutDone) })
}

func (h *host) propose() {
	if h.proposing = false; h.replica == nil {
		return
	}
	if change, stands := h.replica.Proposal(); stands {
		c := metadata.ChangePartitions{From: h.self, Changes: []metadata.PartitionChange{change}}
		if !h.world.ambush(c) {
			h.world.submit(h.ID(), c, nil)
		}
	}
}

func (h *host) refill() {
	if h.replica != nil {
		h.world.logf("%v is discarded", h)
		h.world.saw(replicaRefilled)
		h.drop(h.index)
		h.open(h.index, h.state)
	}
}

func (h *host) leads() bool { return h.term != nil && h.term.Serving() && h.log.err == nil }

func (h *host) readable() bool {
	return h.leads() || h.state.Leader != h.ID() && slices.Contains(h.state.ISR, h.ID()) && h.log.err == nil
}
