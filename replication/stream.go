package replication

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Either end of a stream asks for a sign of life after a silence of MaxLag/pingsPerLag, and gives up after three.
const pingsPerLag = 6

var errSilent = errors.New("the peer has stopped answering")

// stream is what both ends of a connection between a leader and a follower keep: one goroutine reads, and one writes.
//
// TCP's window is the only flow control. Two nodes cannot block each other, since a follower waits for nothing but
// its own disk, and a leader always reads acknowledgements.
type stream struct {
	in  inbound
	out outbound

	ctx context.Context // Done, with the cause, once the stream has ended.
	end context.CancelCauseFunc

	pingAfter        time.Duration
	wakeWriter       func()
	heard            atomic.Bool // Since the last tick.
	pingDue, pongDue atomic.Bool
	silence          time.Duration // Owned by the tick.
}

func (s *stream) init(m *Manager, wakeWriter func()) {
	s.ctx, s.end = context.WithCancelCause(m.ctx)
	s.pingAfter, s.wakeWriter = m.options.MaxLag/pingsPerLag, wakeWriter
	s.in.heard, s.out.timeout = &s.heard, 3*s.pingAfter
}

// receive returns the next message that is not about the stream itself. Before it waits, it calls idle.
func (s *stream) receive(idle func()) (message, error) {
	for {
		m, err := s.in.next(idle)
		switch {
		case err != nil || m.kind > kindPong:
			return m, err
		case m.kind == kindPing:
			s.pongDue.Store(true)
			s.wakeWriter()
		}
		s.in.shrink()
	}
}

// flush sends what has been written, and the signs of life that are due.
func (s *stream) flush() error {
	if s.pingDue.Load() && s.pingDue.Swap(false) {
		s.out.write(message{kind: kindPing})
	}
	if s.pongDue.Load() && s.pongDue.Swap(false) {
		s.out.write(message{kind: kindPong})
	}
	return s.out.flush()
}

// tick returns how long the peer has been silent. If urgent, it does not wait for a long silence to ask.
func (s *stream) tick(elapsed time.Duration, urgent bool) time.Duration {
	before := s.silence
	if s.silence += elapsed; s.heard.Swap(false) {
		s.silence = 0
	}
	switch {
	case s.silence > 3*s.pingAfter:
		s.end(errSilent)
	case urgent || s.silence/s.pingAfter > before/s.pingAfter:
		s.pingDue.Store(true)
		s.wakeWriter()
	}
	return s.silence
}
