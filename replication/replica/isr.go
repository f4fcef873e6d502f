package replica

import (
	"slices"
	"time"

	"penstock/replication/metadata"
)

// pace says when a copy last had all that the leader's log held a moment before. Under steady load it never has all.
type pace struct {
	target               int64
	targetAt, caughtUpAt time.Duration
}

func (r *Replica) newPace() pace {
	return pace{target: r.log.End(), targetAt: r.now, caughtUpAt: r.now}
}

func (p *pace) aim(end int64, now time.Duration) { p.target, p.targetAt = end, now }

func (p *pace) reach(offset, end int64, now time.Duration) {
	if offset >= end {
		p.aim(end, now)
	}
	if offset >= p.target {
		p.caughtUpAt = p.targetAt
		p.aim(end, now)
	}
}

// watchMembers notes at each tick who is keeping up, and whether this leader may have been replaced.
func (r *Replica) watchMembers() Effects {
	l, end := r.leader, r.log.End()
	l.disk.reach(r.log.Durable(), end, r.now)
	// Only a member of the ISR can be elected, and it would stop following first.
	leaseless, cutOff := r.node.Leaseless(), false
	for i := range l.members {
		m := &l.members[i]
		if m.subscribed {
			m.reachedAt = r.now
			m.pace.reach(m.Durable, end, r.now)
		}
		cutOff = cutOff || leaseless && m.counted && (!m.subscribed || r.node.Silent(m.Node))
	}
	if l.term.cutOff.Swap(cutOff) != cutOff {
		return Tell
	}
	return 0
}

// reviewISR proposes a change, unless one is outstanding. Those who would leave count until the controller agrees.
func (r *Replica) reviewISR() Effects {
	l := r.leader
	if l.proposal != nil {
		return 0
	}
	if r.shouldResign() {
		l.proposal = new(r.change(metadata.Resign))
		return Propose
	}
	change := r.change(metadata.ChangeISR)
	for i := range l.members {
		switch m := &l.members[i]; {
		case m.counted && r.lags(m):
			change.Leaving = append(change.Leaving, m.Node)
		case !m.counted && r.mayJoin(m):
			change.Joining = append(change.Joining, m.Member)
			m.counted, m.reachedAt = true, r.now
		}
	}
	if len(change.Leaving)+len(change.Joining) == 0 {
		return 0
	}
	l.proposal = new(change)
	return Propose
}

func (r *Replica) lags(m *member) bool { return r.now-m.pace.caughtUpAt > r.node.MaxLag() }

// mayJoin demands the term's start too, since a new leader's high watermark may be below what was committed before.
func (r *Replica) mayJoin(m *member) bool {
	l := r.leader
	if r.state.LossyEpoch > 0 && r.log.Durable() < l.term.Start {
		return false // The follower may know more to be committed than this leader, which was not complete, has on disk.
	}
	complete := m.Durable >= max(r.log.Committed(), l.term.Start) && m.Start >= max(l.deleteTo, l.term.deleted.Load())
	return m.subscribed && complete && !r.lags(m) && r.node.Admits(m.Member) && !slices.Contains(r.state.Offline, m.Node)
}

// shouldResign finds the faults that the controller cannot see, as the node's heartbeats go on: a disk that hangs,
// and a port that no follower reaches. It acts well before the followers would be blamed.
func (r *Replica) shouldResign() bool {
	l, patience := r.leader, r.node.MaxLag()/3
	reached := slices.ContainsFunc(l.members, func(m member) bool { return m.counted && r.now-m.reachedAt <= patience })
	return len(r.state.ISR) > 1 && (!reached || r.now-l.disk.caughtUpAt > patience)
}
