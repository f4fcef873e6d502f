package loop

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
)

// stopGrace is how long a closing server waits for peers to take their finished replies.
const stopGrace = time.Second

// A loop serves its connections from one goroutine, which owns every field that is not atomic.
type loop struct {
	server *Server
	poller *netpoll.Poller
	inbox  inbox

	population atomic.Int64 // Connections handed to this loop and not yet finished.
	stopAsked  atomic.Bool
	stopping   bool

	conns            map[int]*Conn // By descriptor, while it is open.
	postponed, spare []*Conn       // Connections with work left over, served when the bell next rings.

	clock   clock
	alarms  alarms
	sweepAt instant

	// Memory that the connection whose turn it is may use. It takes a copy of whatever must outlast the turn.
	readBuffer, replyBuffer []byte
	vector                  vector

	pool        pool
	unsentBytes int64 // The part of the server's budget that this loop's unsent replies hold.
}

func startLoop(s *Server, index int) (*loop, error) {
	l := &loop{
		server:     s,
		conns:      map[int]*Conn{},
		sweepAt:    never,
		readBuffer: make([]byte, sharedReadBytes),
		pool:       pool{limit: s.options.MemoryBytes / int64(s.options.Loops)},
	}
	var err error
	if l.poller, err = netpoll.OpenPoller(); err != nil {
		return nil, err
	}
	if err := l.inbox.open(); err != nil {
		return nil, errors.Join(err, l.poller.Close())
	}
	l.clock.start(l.inbox.ring)

	started := make(chan error)
	s.looping.Go(func() {
		defer l.close()
		err := l.prepare(index)
		if started <- err; err == nil {
			l.run()
		}
	})
	return l, <-started
}

func (l *loop) prepare(index int) error {
	if cpus := l.server.options.CPUs; len(cpus) > 0 {
		if err := pinThread(cpus[index%len(cpus)]); err != nil {
			return err
		}
	}
	return l.poller.AddRead(&netpoll.PollAttachment{FD: l.inbox.bell.fd}, true)
}

func (l *loop) run() {
	if err := l.poller.Polling(l.onEvent); !errors.Is(err, gneterrors.ErrEngineShutdown) {
		panic(fmt.Sprintf("the network poller failed: %v", err)) // Only if its descriptor was closed behind our back.
	}
}

func (l *loop) close() {
	l.clock.timer.Stop()
	l.inbox.close()
	_ = l.poller.Close()
}

// stop makes the loop close its connections and end. No connection may be handed to it afterwards.
func (l *loop) stop() {
	l.stopAsked.Store(true)
	l.inbox.ring()
}

func (l *loop) onEvent(fd int, event netpoll.IOEvent, flags netpoll.IOFlags) error {
	l.inbox.attend()
	rung := fd == l.inbox.bell.fd
	if rung {
		l.inbox.answer() // Before the clock is read, or a ring from the timer in between would be lost.
	}
	l.clock.read()
	if rung {
		l.onBell()
	} else if c := l.conns[fd]; c != nil {
		c.notice(event, flags)
		c.serve()
	}
	l.runTimers()
	for c := range l.inbox.drain {
		c.resume()
	}
	if l.stopping && l.population.Load() == 0 {
		return gneterrors.ErrEngineShutdown
	}
	l.clock.wakeBy(min(l.alarms.next(), l.sweepAt))
	l.inbox.leave()
	if len(l.postponed) > 0 {
		l.inbox.ring() // The bell's event queues behind those of the sockets that are ready.
	}
	return nil
}

func (l *loop) onBell() {
	if !l.stopping && l.stopAsked.Load() {
		l.stopping = true
		l.sweepAt = l.clock.now.add(stopGrace)
		for _, c := range l.conns {
			l.postpone(c)
		}
	}
	due := l.postponed
	l.postponed = l.spare[:0]
	for _, c := range due {
		c.postponed = false
		l.clock.read()
		c.serve()
	}
	clear(due)
	l.spare = due
}

// postpone gives c another turn after the poller has been consulted, and none before.
func (l *loop) postpone(c *Conn) {
	if !c.postponed {
		c.postponed = true
		l.postponed = append(l.postponed, c)
	}
}

func (l *loop) runTimers() {
	for l.alarms.next() <= l.clock.now {
		if c := l.alarms.pop(l.clock.now); c != nil {
			c.Wake()
		}
	}
	if l.sweepAt <= l.clock.now {
		l.sweep()
	}
}
