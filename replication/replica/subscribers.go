package replica

import (
	"slices"

	"penstock/replication/metadata"
)

// This file is a leader's side of subscriptions.

// Subscribed judges a follower's request. If it is accepted, the owner streams the log from the request's End.
func (r *Replica) Subscribed(from metadata.Member, req Request) (Verdict, Effects) {
	if r.leader == nil || req.LeaderEpoch != r.leader.term.Epoch {
		return Verdict{Kind: Refused}, 0
	}
	m := r.leader.member(from.Node)
	if m == nil || from.Epoch < m.Epoch || from.Epoch == m.Epoch && req.Subscription <= m.subscription {
		return Verdict{Kind: Refused}, 0 // It was overtaken on another connection.
	}
	m.Member, m.subscription, m.subscribed = from, req.Subscription, false
	if verdict := r.compare(m, req); verdict.Kind != Accepted {
		return verdict, 0 // Its offsets are of another history, and must not count.
	}
	m.subscribed = true
	if !m.counted {
		m.pace.aim(r.log.End(), r.now)
	}
	return Verdict{}, r.progressed(m, req.Progress)
}

// compare finds whether a follower's log is a prefix of ours. An epoch has one leader, who writes each offset once,
// so two logs that have the same epoch at one offset are the same up to there.
func (r *Replica) compare(m *member, req Request) Verdict {
	epoch, end, known := r.log.EpochEnd(req.LastEpoch)
	if req.LastEpoch == NoEpoch {
		// An empty log has no epoch to compare. After a loss, its offset may be of another history: within one of our
		// batches, or past records that it never had. One that may be elected has been through this since the loss.
		suspect := r.state.LossyEpoch > 0 && req.End > r.log.Origin() && !m.counted && !slices.Contains(r.state.ELR, m.Node)
		epoch, end, known = NoEpoch, r.log.End(), req.End <= r.log.End() && !suspect
	}
	switch {
	case !known || req.End < r.log.Origin():
		origin, producers := r.log.ProducersAtOrigin()
		return Verdict{Kind: Restart, Offset: origin, Producers: producers}
	case epoch != req.LastEpoch || end < req.End:
		return Verdict{Kind: Diverged, Epoch: epoch, Offset: end}
	}
	return Verdict{}
}

// Acknowledged reports a subscriber's progress.
func (r *Replica) Acknowledged(from metadata.Member, subscription uint64, p Progress) Effects {
	if m := r.subscriber(from, subscription); m != nil {
		return r.progressed(m, p)
	}
	return 0
}

func (r *Replica) progressed(m *member, p Progress) Effects {
	if m.Progress = p; m.counted {
		return r.advance()
	}
	m.pace.reach(p.Durable, r.log.End(), r.now)
	return r.reviewISR()
}

// Unsubscribed reports that a follower has ended a subscription, or that its connection has closed.
func (r *Replica) Unsubscribed(from metadata.Member, subscription uint64) {
	if m := r.subscriber(from, subscription); m != nil {
		m.subscribed = false
	}
}

// Marks returns what to tell a subscriber, and whether the ISR waits for it. If the subscription is no longer live,
// records that were read for it must not be sent: the log may have been cut since.
func (r *Replica) Marks(to metadata.Member, subscription uint64) (marks Marks, counted, live bool) {
	m := r.subscriber(to, subscription)
	if m == nil {
		return Marks{}, false, false
	}
	return Marks{Start: r.log.Start(), High: r.log.Committed()}, m.counted, true
}

func (r *Replica) subscriber(who metadata.Member, subscription uint64) *member {
	if r.leader == nil {
		return nil
	}
	if m := r.leader.member(who.Node); m != nil && m.subscribed && m.Epoch == who.Epoch && m.subscription == subscription {
		return m
	}
	return nil
}
