package replication

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"penstock/engine"
	"penstock/replication/replica"
)

// The pause before a refused follower asks again doubles from the first of these to the second.
const firstRetry, longestRetry = 2 * time.Millisecond, time.Second

// following is a partition's state as a follower, beyond the rules. The partition's mu guards it.
type following struct {
	subscription *subscription
	caughtUp     bool // The leader has said so. It holds for the next subscription.
	pause        time.Duration
	complaint    string // The last that was logged.
}

// subscription is a follower's end of one subscription.
type subscription struct {
	partition *Partition
	link      *link
	request   replica.Request

	start, durable atomic.Int64
	damaged, ended atomic.Bool
	queued         atomic.Bool

	// Owned by the link's writer.
	opened, closed bool
	sent           replica.Progress
}

// resubscribe runs under mu.
func (p *Partition) resubscribe(later bool) {
	f, m := &p.following, p.topic.manager
	if s := f.subscription; s != nil && s.request.Subscription != p.replica.Subscription() {
		f.subscription = nil
		s.ended.Store(true)
		s.link.forget(s)
		s.enqueue()
	}
	if later {
		f.pause = min(max(2*f.pause, firstRetry), longestRetry)
		time.AfterFunc(f.pause, func() { p.report(func(*replica.Replica) replica.Effects { return replica.Subscribe }) })
		return
	}
	req, leader, wanted := p.replica.Subscribe(m.links.subscriptions.Add(1))
	if !wanted {
		return
	}
	f.subscription = &subscription{partition: p, request: req, sent: req.Progress}
	f.subscription.start.Store(req.Start)
	f.subscription.durable.Store(req.Durable)
	m.links.add(m, p.route(leader), f.subscription)
	f.caughtUp = false
}

// route chooses the stream for a new subscription.
func (p *Partition) route(leader int32) route {
	m, settings := p.topic.manager, p.topic.Settings()
	r := route{leader: leader, lane: catchingUp}
	if node := m.Image().Node(leader); node != nil {
		r.epoch = node.Epoch
	}
	switch {
	case p.following.caughtUp || slices.Contains(p.State().ISR, m.self.Node):
		r.lane, r.shard = inSync, (int(p.topic.ID[0])+int(p.index))%m.options.Streams
	case throttled(settings.LeaderThrottled, p.index, leader) || throttled(settings.FollowerThrottled, p.index, m.self.Node):
		r.lane = throttledLane
	}
	return r
}

func (s *subscription) acknowledge(p replica.Progress) {
	s.start.Store(p.Start)
	s.durable.Store(p.Durable)
	s.enqueue()
}

func (s *subscription) enqueue() {
	if !s.queued.Load() && !s.queued.Swap(true) {
		s.link.due.push(s)
	}
}

// send writes what the leader has not yet been told.
func (s *subscription) send(out *outbound) {
	id := s.request.Subscription
	if s.ended.Load() {
		if s.opened && !s.closed {
			m := message{kind: kindUnsubscribe, subscription: id}
			if s.damaged.Load() {
				m.x, m.y = 1, s.partition.log.End()
			}
			out.write(m)
		}
		s.closed = true
		return
	}
	if !s.opened {
		s.opened = true
		out.write(subscribeMessage(s.request))
	}
	if progress := (replica.Progress{Start: s.start.Load(), Durable: s.durable.Load()}); progress != s.sent {
		s.sent = progress
		out.write(progressMessage(id, progress))
	}
}

// receive acts on a message from the leader.
func (s *subscription) receive(m message, now int64) {
	p := s.partition
	p.report(func(r *replica.Replica) (effects replica.Effects) {
		var err error
		switch f := &p.following; {
		case f.subscription != s:
		case m.kind == kindRecords:
			if effects, err = r.Received(m.subscription, replica.Marks{Start: m.x, High: m.y}, m.payload, now); err == nil {
				f.pause, f.complaint = 0, ""
			} else if errors.Is(err, engine.ErrBadCopy) {
				s.damaged.Store(true)
			}
		case m.kind == kindVerdict:
			effects, err = r.Answered(m.subscription, m.verdict())
		default:
			f.caughtUp, effects = s.link.route.lane != inSync, r.Interrupted(m.subscription)
		}
		if err != nil && err.Error() != p.following.complaint {
			p.following.complaint = err.Error()
			p.topic.manager.logger.Error("a replica cannot follow its leader", "partition", p.log.Name(), "cause", err)
		}
		return effects
	})
}

func (s *subscription) interrupt() {
	s.partition.report(func(r *replica.Replica) replica.Effects { return r.Interrupted(s.request.Subscription) })
}
