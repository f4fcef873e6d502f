package sim

import (
	"slices"
	"time"

	"penstock/replication/replica"
)

type messageKind int

const (
	kindSubscribe messageKind = iota
	kindProgress
	kindUnsubscribe
	kindRecords
	kindVerdict
	kindSwitch
	kindClose
)

type message struct {
	kind         messageKind
	subscription uint64

	request  *replica.Request
	progress replica.Progress
	marks    replica.Marks
	batches  []byte
	verdict  *replica.Verdict
	before   *stored // With a verdict: what the leader's origin follows, which only the model needs.
}

// route names one of a follower's streams.
type route struct {
	leader int32
	epoch  int64
	inSync bool
}

// stream is a connection. Each way it delivers in order, or not at all, and each end learns of a break by itself.
type stream struct {
	route
	follower, leader     *process // The leader is nil if nothing listened.
	atFollower, atLeader end
	broken               bool

	subscriptions []*subscription
	feeds         []*feed
}

// end is one side of a stream, with the messages on their way to it.
type end struct {
	stream  *stream
	owner   *process
	from    int32
	receive func(message)
	arrive  func()

	queue   []message
	closed  bool
	silence time.Duration
}

func (w *world) reaches(from, to int32) bool { return w.cutUntil[from][to] <= w.now }

// link returns the stream for a route, and dials if there is none.
func (p *process) link(r route) *stream {
	if i := slices.IndexFunc(p.links, func(s *stream) bool { return s.route == r }); i >= 0 {
		return p.links[i]
	}
	w := p.world
	s := &stream{route: r, follower: p, leader: w.node(r.leader).process}
	s.atFollower = end{stream: s, owner: p, from: r.leader, receive: s.followerReceives}
	s.atLeader = end{stream: s, owner: s.leader, from: p.ID(), receive: s.leaderReceives}
	s.atFollower.arrive, s.atLeader.arrive = s.atFollower.deliver, s.atLeader.deliver
	p.links = append(p.links, s)
	if s.leader == nil || s.leader.phase < serving {
		s.leader, s.broken = nil, true
		w.after(tick+w.upTo(tick), p, s.closeAtFollower)
	} else {
		s.leader.feeders = append(s.leader.feeders, s)
	}
	return s
}

func (e *end) send(m message) {
	if !e.stream.broken && !e.closed {
		e.queue = append(e.queue, m)
		e.owner.world.after(e.owner.world.delay(), e.owner, e.arrive)
	}
}

// deliver takes the oldest message, whichever one's delay has just ended.
func (e *end) deliver() {
	w := e.owner.world
	switch wait := w.cutUntil[e.from][e.owner.ID()] - w.now; {
	case e.closed || len(e.queue) == 0:
	case wait > 0:
		w.after(wait, e.owner, e.arrive)
	default:
		m := e.queue[0]
		e.queue, e.silence = slices.Delete(e.queue, 0, 1), 0
		e.receive(m)
	}
}

// reset breaks a stream. Some of what was on its way still arrives.
func (s *stream) reset() {
	w := s.follower.world
	if s.broken {
		return
	}
	for _, e := range []*end{&s.atFollower, &s.atLeader} {
		if e.queue = e.queue[:w.random.IntN(len(e.queue)+1)]; w.oneIn(2) {
			e.send(message{kind: kindClose})
		}
	}
	s.broken = true
}

// answers stands in for a ping to the other end, and its pong.
func (s *stream) answers(other *end) bool {
	w, a, b := s.follower.world, s.follower.ID(), s.route.leader
	return !s.broken && !other.closed && !other.owner.dead && other.owner.pausedUntil <= w.now && w.reaches(a, b) && w.reaches(b, a)
}

func (p *process) watchStreams() {
	for i := len(p.links) - 1; i >= 0; i-- {
		if s := p.links[i]; s.atFollower.givesUp(s.answers(&s.atLeader)) || len(s.subscriptions) == 0 {
			s.closeAtFollower()
		}
	}
	for i := len(p.feeders) - 1; i >= 0; i-- {
		if s := p.feeders[i]; s.atLeader.givesUp(s.answers(&s.atFollower)) {
			p.world.saw(streamSilent)
			s.closeAtLeader()
		}
	}
}

func (e *end) givesUp(answered bool) bool {
	if e.silence += tick; answered {
		e.silence = 0
	}
	return e.silence > maxLag/2
}

func (s *stream) closeAtFollower() {
	if s.atFollower.closed {
		return
	}
	s.atFollower.closed = true
	s.atLeader.send(message{kind: kindClose})
	s.follower.links = remove(s.follower.links, s)
	for _, sub := range slices.Clone(s.subscriptions) {
		sub.host.report(func(r *replica.Replica) replica.Effects { return r.Interrupted(sub.id) })
	}
}

func (s *stream) closeAtLeader() {
	s.atLeader.closed = true
	s.atFollower.send(message{kind: kindClose})
	s.leader.feeders = remove(s.leader.feeders, s)
	for _, f := range s.feeds {
		f.close()
	}
}

func remove[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
