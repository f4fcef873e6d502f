package sim

import (
	"slices"
	"time"

	"penstock/replication/replica"
)

// feed is a leader's end of a subscription that it has accepted.
type feed struct {
	host   *host
	stream *stream
	id     uint64

	next         int64
	told         replica.Marks
	queued, done bool
}

var refusal = &replica.Verdict{Kind: replica.Refused}

func (s *stream) leaderReceives(m message) {
	switch i := slices.IndexFunc(s.feeds, func(f *feed) bool { return f.id == m.subscription }); {
	case m.kind == kindClose:
		s.closeAtLeader()
	case m.kind == kindSubscribe:
		s.subscribe(*m.request)
	case i < 0:
	case m.kind == kindProgress:
		s.feeds[i].host.report(func(r *replica.Replica) replica.Effects {
			return r.Acknowledged(s.follower.self, m.subscription, m.progress)
		})
	default:
		s.feeds[i].close()
		s.feeds = slices.Delete(s.feeds, i, i+1)
	}
}

func (s *stream) subscribe(req replica.Request) {
	reply := message{kind: kindVerdict, subscription: req.Subscription, verdict: refusal}
	if h := s.leader.hosts[req.Partition.Index]; h != nil {
		h.report(func(r *replica.Replica) replica.Effects {
			verdict, effects := r.Subscribed(s.follower.self, req)
			reply.verdict, reply.before = &verdict, h.log.chain[:h.log.first].last()
			if verdict.Kind == replica.Accepted {
				f := &feed{host: h, stream: s, id: req.Subscription, next: req.End}
				h.feeds, s.feeds = append(h.feeds, f), append(s.feeds, f)
				f.sendAfter(ms)
			}
			return effects
		})
	}
	if reply.verdict.Kind != replica.Accepted {
		s.atFollower.send(reply)
	}
}

func (f *feed) sendAfter(longest time.Duration) {
	if w := f.host.world; !f.queued && !f.done {
		f.queued = true
		w.after(w.upTo(longest), f.host.process, f.send)
	}
}

func (f *feed) send() {
	h, w, l := f.host, f.host.world, f.host.log
	if f.queued = false; f.done {
		return
	}
	var marks replica.Marks
	var counted, live bool
	if h.replica != nil {
		marks, counted, live = h.replica.Marks(f.stream.follower.self, f.id)
	}
	if !live || l.err != nil || f.next < l.origin {
		w.sawIf(fellOffOrigin, live && l.err == nil)
		f.finish(message{kind: kindVerdict, verdict: refusal})
		return
	}
	m := message{kind: kindRecords, subscription: f.id, marks: marks}
	due := l.chain[max(len(l.chain.below(f.next)), l.first):]
	for _, s := range due[:min(len(due), 1+w.random.IntN(8))] {
		m.batches, f.next = append(m.batches, s.Batch...), s.end
	}
	if !w.calm && len(m.batches) > 0 && w.oneIn(500) {
		m.batches = m.batches[1:]
	}
	if len(m.batches) > 0 || marks != f.told {
		f.told = marks
		f.stream.atFollower.send(m)
	}
	switch more := f.next < l.end; {
	case !f.stream.inSync && (!more || counted):
		f.finish(message{kind: kindSwitch})
	case more:
		f.sendAfter(w.delay() + 1)
	}
}

func (f *feed) finish(last message) {
	f.done, last.subscription = true, f.id
	f.stream.atFollower.send(last)
}

func (f *feed) close() {
	f.done, f.host.feeds = true, remove(f.host.feeds, f)
	f.host.report(func(r *replica.Replica) replica.Effects {
		r.Unsubscribed(f.stream.follower.self, f.id)
		return 0
	})
}
