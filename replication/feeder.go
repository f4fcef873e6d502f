package replication

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// marksDelay is how long a new high watermark waits for records to travel with.
const marksDelay = 5 * time.Millisecond

// feeder is a leader's end of a stream.
type feeder struct {
	stream
	manager  *Manager
	follower metadata.Member
	lane     lane

	feeds map[uint64]*feed // Owned by the reader.
	due   queue[*feed]
	span  engine.Span // Owned by the writer.

	marksTimer *time.Timer
	marksArmed atomic.Bool
	unanswered int // Ticks of silence, although the follower was asked at each. Guarded by feeders.mu.
}

// ServeFollower feeds a follower over a connection that it has opened, and closes that in the end. It does not block.
func (m *Manager) ServeFollower(conn net.Conn, follower metadata.Member) {
	f := &feeder{manager: m, follower: follower, feeds: map[uint64]*feed{}}
	f.due.init()
	f.init(m, f.due.wake)
	f.in.source, f.in.maxPayload, f.out.conn = conn, subscribeSize, conn
	f.marksTimer = time.AfterFunc(time.Hour, func() {
		f.marksArmed.Store(false)
		f.due.wake()
	})
	context.AfterFunc(f.ctx, func() { _ = conn.Close() })
	if !m.feeders.start(f) {
		f.marksTimer.Stop()
		f.end(net.ErrClosed)
	}
}

func (f *feeder) run() {
	var writing sync.WaitGroup
	opening, err := f.receive(func() {})
	if err == nil && opening.kind != kindOpen {
		err = opening.unexpected()
	}
	if err == nil {
		f.lane = lane(opening.x)
		writing.Go(func() { f.end(f.write()) })
		err = f.read()
	}
	f.end(err)
	writing.Wait()
	for _, fd := range f.feeds {
		fd.close()
	}
	f.marksTimer.Stop()
	f.manager.logger.Debug("a follower's stream has ended", "follower", f.follower.Node, "cause", context.Cause(f.ctx))
}

func (f *feeder) read() error {
	for {
		m, err := f.receive(func() {})
		if err != nil {
			return err
		}
		switch fd := f.feeds[m.subscription]; {
		case m.kind == kindSubscribe && fd == nil:
			req, err := m.request()
			if err != nil {
				return err
			}
			f.feeds[m.subscription] = f.subscribe(req)
		case m.kind == kindProgress && fd != nil:
			fd.acknowledged(m.progress())
		case m.kind == kindUnsubscribe && fd != nil:
			delete(f.feeds, m.subscription)
			if fd.close(); m.x != 0 && fd.partition != nil {
				fd.partition.log.Suspect(m.y)
			}
		default:
			return m.unexpected()
		}
	}
}

func (f *feeder) subscribe(req replica.Request) *feed {
	fd := &feed{feeder: f, id: req.Subscription, verdict: replica.Verdict{Kind: replica.Refused}}
	if p := f.manager.partition(req.Partition); p != nil {
		p.report(func(r *replica.Replica) (effects replica.Effects) {
			if fd.verdict, effects = r.Subscribed(f.follower, req); fd.verdict.Kind == replica.Accepted {
				fd.partition, fd.cursor = p, p.log.Cursor(req.End)
				p.feeds = append(p.feeds, fd)
			}
			return effects
		})
	}
	fd.sendNow()
	return fd
}

func (f *feeder) write() error {
	var due []*feed
	for f.due.wait(f.ctx) {
		due = f.due.take(due)
		for _, fd := range due {
			fd.queued.Store(false)
			fd.send()
		}
		if err := f.flush(); err != nil {
			return err
		}
	}
	return nil
}

// feeders is a node's streams to its followers.
type feeders struct {
	mu     sync.Mutex
	all    []*feeder
	closed bool
}

func (s *feeders) start(f *feeder) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.all = append(s.all, f)
	f.manager.workers.Go(func() {
		f.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.all = slices.DeleteFunc(s.all, func(other *feeder) bool { return other == f })
	})
	return true
}

func (s *feeders) shut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// tick asks after the followers all the time while the node has no lease, as they are then its only proof of office.
func (s *feeders) tick(elapsed time.Duration, leaseless bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.all {
		if silence := f.tick(elapsed, leaseless); leaseless && silence > 0 {
			f.unanswered++
		} else {
			f.unanswered = 0
		}
	}
}

// silent reports whether no stream of a follower answers. The first tick only asks, and the second may be too soon.
func (s *feeders) silent(node int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(s.all, func(f *feeder) bool { return f.follower.Node == node && f.unanswered <= 2 })
}
