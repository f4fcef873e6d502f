package quorum

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// channel is a leader's way to one member, and what it knows of it. Heartbeats have a connection to themselves.
type channel struct {
	who                 identity
	ctx                 context.Context
	cancel              context.CancelFunc
	heartbeats, entries lane
	unreachable         atomic.Bool

	mutex    sync.Mutex
	progress progress
}

// progress is how far another node is known to have come.
type progress struct {
	end             uint64
	heard, caughtUp time.Time
}

func (p progress) heardWithin(d time.Duration) bool { return time.Since(p.heard) < d }

// lane carries one call at a time.
type lane struct {
	busy sync.Mutex
	link atomic.Pointer[link]
}

func (l *lane) hangUp() {
	if old := l.link.Swap(nil); old != nil {
		old.close()
	}
}

func call[R any](t *transport, c *channel, heartbeat bool, request any) (answer *R, err error) {
	lane := &c.entries
	if heartbeat {
		lane = &c.heartbeats
	}
	lane.busy.Lock()
	defer lane.busy.Unlock()
	l := lane.link.Load()
	if l == nil {
		if l, err = t.dial(c.ctx, c.who); err != nil {
			return nil, err
		}
		if !heartbeat {
			l.patience = writeDeadline // These wait for the member's disk. The heartbeats find out a dead connection.
		}
		lane.link.Store(l)
	}
	if answer, err = exchange[R](l, request); err != nil {
		lane.hangUp()
		c.entries.hangUp()
	}
	return answer, err
}

// report logs a heartbeat's outcome if it differs from the last one's.
func (c *channel) report(n *node, err error) {
	switch {
	case c.ctx.Err() != nil || c.unreachable.Swap(err != nil) == (err != nil):
	case err != nil:
		n.logger.Warn("a controller does not answer", "node", c.who.Node, "error", err)
	default:
		n.logger.Info("a controller answers again", "node", c.who.Node)
	}
}

func (c *channel) note(matched, committed uint64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	p := &c.progress
	if p.end, p.heard = max(p.end, matched), time.Now(); p.end >= committed && p.end > 0 {
		p.caughtUp = p.heard
	}
}

// channels are those of the current term.
type channels struct {
	mutex sync.Mutex
	open  map[identity]*channel
}

func (cs *channels) to(ctx context.Context, who identity) *channel {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	if cs.open == nil {
		cs.open = map[identity]*channel{}
	}
	if cs.open[who] == nil {
		c := &channel{who: who}
		c.ctx, c.cancel = context.WithCancel(ctx)
		cs.open[who] = c
	}
	return cs.open[who]
}

func (cs *channels) progressOf(who identity) progress {
	cs.mutex.Lock()
	c := cs.open[who]
	cs.mutex.Unlock()
	if c == nil {
		return progress{}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.progress
}

// keepOnly closes the channels to all others.
func (cs *channels) keepOnly(seats roster) {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	for who, c := range cs.open {
		if _, seated := seats.find(who); !seated {
			c.cancel()
			delete(cs.open, who)
		}
	}
}
