package loop

import (
	"errors"
	"fmt"
	"time"
)

const (
	// While memory is short, a peer that holds much of it has this fraction of the usual time.
	pressureDivisor = 16

	maxSweepInterval = time.Second
	minSweepInterval = 5 * time.Millisecond
)

// awaited is what a connection needs from its peer.
type awaited uint8

const (
	awaitsNothing awaited = iota // The delay is ours: a parked request, a worker, a disk, the budget.
	awaitsRequest
	awaitsRestOfFrame
	awaitsReader
	awaitsHandler // The peer has gone and left a frame that the handler will not take yet.
)

func (c *Conn) awaited() awaited {
	switch {
	case !c.out.empty() && !c.writable:
		return awaitsReader
	case c.hungUp && c.pause == Later && c.frameJob.state == jobIdle:
		return awaitsHandler
	case c.postponed, !c.out.empty(), !c.takesFrames(), c.turn.starved:
		return awaitsNothing
	case len(c.in.pending) > 0:
		return awaitsRestOfFrame
	case c.queue.len > 0:
		return awaitsNothing
	}
	return awaitsRequest
}

// patience measures how long a peer has kept its connection waiting.
type patience struct {
	awaited awaited
	since   instant
	inFrame time.Duration // Spent awaiting the rest of the first frame, before since.
}

// suspend is called as a turn begins.
func (p *patience) suspend(now instant) {
	if p.awaited == awaitsRestOfFrame {
		p.inFrame += now.since(p.since)
		p.since = now
	}
}

// await is called as a turn ends.
func (p *patience) await(what awaited, now instant, progressed bool) {
	if progressed || what != p.awaited {
		p.awaited, p.since = what, now
	}
}

// overdue says why the connection should be closed, if it should.
func (c *Conn) overdue(now instant, pressed bool) error {
	options, waited := &c.loop.server.options, now.since(c.patience.since)
	newcomer := c.in.lastBytes == 0
	hoarding := pressed && (c.in.claim.inLine || max(len(c.in.own), len(c.out.own)) > smallBytes)
	if c.surplus {
		return exceeded(now.since(c.arrivedAt), surplusTimeout, "there are too many connections, and it did not greet as a node")
	}
	switch c.patience.awaited {
	case awaitsRequest:
		if newcomer {
			return exceeded(waited, options.HandshakeTimeout, "it sent no request")
		}
		return exceeded(waited, options.IdleTimeout, "it was idle")
	case awaitsRestOfFrame:
		limit := options.FrameTimeout
		if newcomer {
			limit = min(limit, options.HandshakeTimeout)
		}
		if hoarding {
			limit = min(limit, options.FrameTimeout/pressureDivisor)
		}
		return exceeded(waited+c.patience.inFrame, limit, "it left a request unfinished")
	case awaitsReader:
		if hoarding {
			return exceeded(now.since(c.out.keptSince), options.WriteTimeout/pressureDivisor,
				"memory is short and it left a reply unread")
		}
		return exceeded(waited, options.WriteTimeout, "it read nothing")
	case awaitsHandler:
		return exceeded(waited, options.FrameTimeout, "it has gone, and its last requests could not be served")
	default:
		return nil
	}
}

func exceeded(waited, limit time.Duration, what string) error {
	if waited < limit {
		return nil
	}
	return fmt.Errorf("%s for %v", what, limit)
}

// sweep closes overdue connections and gives idle memory back. One coarse pass is cheaper than timers to keep current.
func (l *loop) sweep() {
	now, pressed := l.clock.now, l.server.memory.exhausted()
	for _, c := range l.conns {
		if l.stopping {
			c.drop(errStopping)
		} else if err := c.overdue(now, pressed); err != nil {
			c.drop(err)
		} else if c.patience.awaited == awaitsRequest && now.since(c.patience.since) > maxSweepInterval {
			c.shrink()
		}
	}
	l.pool.trim()
	if cap(l.replyBuffer) > keptReplyBytes {
		releasePages(l.replyBuffer[:cap(l.replyBuffer)])
		l.replyBuffer = nil
	}
	l.sweepAt = never
	if len(l.conns) > 0 || l.pool.bytes > 0 {
		l.keepSweeping()
	}
}

const (
	keptReplyBytes = 1 << 20 // A loop's reply buffer that has grown past this is not kept.
	keptSlots      = 16      // Nor are an idle connection's lists.
)

func (c *Conn) shrink() {
	if len(c.queue.ring) > keptSlots {
		c.queue = replyQueue{}
	}
	if cap(c.out.splices) > keptSlots {
		c.out.splices = nil
	}
}

func (l *loop) keepSweeping() {
	if l.sweepAt == never {
		o := &l.server.options
		shortest := min(o.IdleTimeout, o.HandshakeTimeout, o.FrameTimeout, o.WriteTimeout)
		l.sweepAt = l.clock.now.add(min(max(shortest/pressureDivisor, minSweepInterval), maxSweepInterval))
	}
}

var (
	errStopping = errors.New("the server is stopping and it has not read its replies")
	errHoarding = errors.New("memory is short and it has left a reply unread for longest")
)

// shedUnsent bounds the memory in unsent replies. Small requests are always served and a reply's size is known only
// once it is made, so pausing cannot. It closes the slowest readers while this loop has more than its share.
func (l *loop) shedUnsent() {
	memory := &l.server.memory
	for memory.used.Load() > memory.limit && l.unsentBytes > memory.limit/int64(l.server.options.Loops) {
		var slowest *Conn
		for _, c := range l.conns {
			if len(c.out.own) > smallBytes && (slowest == nil || c.out.keptSince < slowest.out.keptSince) {
				slowest = c
			}
		}
		if slowest == nil {
			return
		}
		slowest.drop(errHoarding)
	}
}
