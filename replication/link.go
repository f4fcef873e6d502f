package replication

import (
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// The pause before a dial doubles from the first of these to the second.
const firstRedial, longestRedial = time.Millisecond, 250 * time.Millisecond

var errUnused = errors.New("no replica follows over this stream")

// route names one of the streams from one start of a leader.
type route struct {
	leader int32
	epoch  int64
	lane   lane
	shard  int
}

// link is a follower's end of a stream. It lasts for one connection: when that ends, so do its subscriptions.
type link struct {
	stream
	manager *Manager
	route   route
	due     queue[*subscription]

	connected atomic.Bool
	unused    bool // It had no subscription at the last tick.

	mu            sync.Mutex
	subscriptions map[uint64]*subscription
}

// links is a node's streams from its leaders.
type links struct {
	subscriptions atomic.Uint64 // The last number given out.

	mu      sync.Mutex
	byRoute map[route]*link
}

func (s *links) add(m *Manager, r route, sub *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.byRoute[r]
	if l == nil {
		l = &link{manager: m, route: r, subscriptions: map[uint64]*subscription{}}
		l.due.init()
		l.init(m, l.due.wake)
		if s.byRoute == nil {
			s.byRoute = map[route]*link{}
		}
		s.byRoute[r] = l
		m.workers.Go(l.run)
	}
	l.mu.Lock()
	l.subscriptions[sub.request.Subscription] = sub
	l.mu.Unlock()
	sub.link, l.unused = l, false
	sub.enqueue()
}

func (s *links) tick(elapsed time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.byRoute {
		if l.connected.Load() {
			l.tick(elapsed, false)
		}
		l.mu.Lock()
		unused := len(l.subscriptions) == 0
		l.mu.Unlock()
		if unused && l.unused {
			l.end(errUnused)
		}
		l.unused = unused
	}
}

func (l *link) run() {
	m := l.manager
	if conn := l.dial(); conn != nil {
		l.in.source, l.in.maxPayload, l.out.conn = conn, math.MaxInt32-headerSize, conn
		context.AfterFunc(l.ctx, func() { _ = conn.Close() })
		l.connected.Store(true)
		var writing sync.WaitGroup
		writing.Go(func() { l.end(l.write()) })
		l.end(l.read())
		writing.Wait()
		m.options.Engine.Commit()
		m.logger.Debug("a leader's stream has ended", "leader", l.route.leader, "cause", context.Cause(l.ctx))
	}
	sleep(m.ctx, 10*firstRedial) // In case the leader takes connections only to drop them.

	m.links.mu.Lock()
	delete(m.links.byRoute, l.route)
	m.links.mu.Unlock()
	l.mu.Lock()
	orphans := l.subscriptions
	l.subscriptions = nil
	l.mu.Unlock()
	for _, s := range orphans {
		s.interrupt()
	}
}

// dial returns nil if the link ends first.
func (l *link) dial() net.Conn {
	m := l.manager
	complainAt := time.Now().Add(l.pingAfter)
	for pause := firstRedial; ; pause = min(2*pause, longestRedial) {
		if leader := m.Image().Node(l.route.leader); leader != nil {
			ctx, cancel := context.WithTimeout(l.ctx, l.pingAfter)
			conn, err := m.options.Dial(ctx, leader)
			if cancel(); err == nil {
				return conn
			}
			if l.ctx.Err() == nil && time.Now().After(complainAt) {
				complainAt = time.Now().Add(time.Minute)
				m.logger.Warn("cannot reach a leader", "leader", leader.ID, "cause", err)
			}
		}
		if !sleep(l.ctx, pause) {
			return nil
		}
	}
}

func (l *link) write() error {
	l.out.write(message{kind: kindOpen, x: int64(l.route.lane)})
	var due []*subscription
	for l.due.wait(l.ctx) {
		due = l.due.take(due)
		for _, s := range due {
			s.queued.Store(false)
			s.send(&l.out)
		}
		if err := l.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) read() error {
	m := l.manager
	eased := make(chan struct{}, 1)
	ease := func() {
		select {
		case eased <- struct{}{}:
		default:
		}
	}
	// All that one read brought goes into one round of the journal.
	var now int64
	idle := func() {
		for m.options.Engine.Commit(); m.options.Engine.CongestedForCopies(ease) && l.ctx.Err() == nil; {
			select {
			case <-eased:
			case <-l.ctx.Done():
			}
		}
		now = 0
	}
	for {
		msg, err := l.receive(idle)
		if err != nil {
			return err
		}
		if msg.kind < kindRecords || msg.kind > kindSwitch {
			return msg.unexpected()
		}
		l.mu.Lock()
		s := l.subscriptions[msg.subscription]
		l.mu.Unlock()
		if s == nil {
			continue
		}
		if p := s.partition; l.route.lane != inSync && throttled(p.topic.Settings().FollowerThrottled, p.index, m.self.Node) {
			if idle(); !m.incoming.await(l.ctx) {
				return nil
			}
			m.incoming.charge(len(msg.payload))
		}
		if now == 0 {
			now = time.Now().UnixMilli()
		}
		s.receive(msg, now)
	}
}

func (l *link) forget(s *subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.subscriptions, s.request.Subscription)
}
