package sim

import (
	"errors"
	"slices"

	"penstock/replication/replica"
)

// subscription is a follower's end of one subscription.
type subscription struct {
	host   *host
	stream *stream
	id     uint64
}

func (s *subscription) send(m message) {
	if m.subscription = s.id; !s.stream.atFollower.closed {
		s.stream.atLeader.send(m)
	}
}

func (h *host) resubscribe(later bool) {
	if s := h.following; s != nil && s.id != h.replica.Subscription() {
		h.following, s.stream.subscriptions = nil, remove(s.stream.subscriptions, s)
		s.send(message{kind: kindUnsubscribe})
	}
	if later {
		h.pause = min(max(2*h.pause, 2*ms), maxLag/4)
		h.world.after(h.pause, h.process, func() { h.report(func(*replica.Replica) replica.Effects { return replica.Subscribe }) })
		return
	}
	h.lastAsked++
	req, leader, wanted := h.replica.Subscribe(h.lastAsked)
	if !wanted {
		return
	}
	r := route{leader: leader, inSync: h.caughtUp || slices.Contains(h.state.ISR, h.ID())}
	if n := h.image.Node(leader); n != nil {
		r.epoch = n.Epoch
	}
	s := &subscription{host: h, stream: h.link(r), id: req.Subscription}
	h.following, h.caughtUp, s.stream.subscriptions = s, false, append(s.stream.subscriptions, s)
	s.send(message{kind: kindSubscribe, request: &req})
}

func (s *stream) followerReceives(m message) {
	if m.kind == kindClose {
		s.closeAtFollower()
		return
	}
	i := slices.IndexFunc(s.subscriptions, func(sub *subscription) bool { return sub.id == m.subscription })
	if i < 0 {
		return
	}
	h := s.subscriptions[i].host
	h.report(func(r *replica.Replica) (effects replica.Effects) {
		var err error
		switch m.kind {
		case kindRecords:
			if effects, err = r.Received(m.subscription, m.marks, m.batches, 0); err == nil {
				h.pause = 0
			}
		case kindVerdict:
			h.beforeCut = m.before
			effects, err = r.Answered(m.subscription, *m.verdict)
		default:
			h.caughtUp, effects = !s.inSync, r.Interrupted(m.subscription)
			h.world.saw(laneSwitched)
		}
		h.world.sawIf(copyRefused, errors.Is(err, errBadCopy))
		if errors.Is(err, replica.ErrLeaderShort) { // Every loss here is one that a node can detect.
			h.world.failf("%v needed its last defence: %v", h, err)
		}
		return effects
	})
}
