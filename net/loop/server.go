package loop

import (
	"errors"
	"fmt"
	"sync"
)

// A Server is a set of event loops and the listeners that feed them.
type Server struct {
	options Options
	loops   []*loop
	memory  budget
	census  census

	// Requests that are slow to handle cannot take the workers that read for replies, nor the other way round.
	frameWorkers, replyWorkers *workers

	panics, refusals, drops throttledLog

	accepting, looping sync.WaitGroup
	closing            chan struct{}
	closeOnce          sync.Once

	mu        sync.Mutex // Guards listeners, and orders Listen against Close.
	listeners []*listener
}

// Start runs the loops. They have nothing to do until Listen is called.
func Start(options Options) (*Server, error) {
	silenceGnet()
	options = options.withDefaults()
	s := &Server{
		options:      options,
		memory:       budget{limit: options.MemoryBytes},
		census:       census{limit: options.MaxConnections, limitPerAddress: options.MaxConnectionsPerAddress},
		frameWorkers: newWorkers(),
		replyWorkers: newWorkers(),
		panics:       throttledLog{logger: options.Logger},
		refusals:     throttledLog{logger: options.Logger},
		drops:        throttledLog{logger: options.Logger},
		closing:      make(chan struct{}),
	}
	for i := range options.Loops {
		l, err := startLoop(s, i)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start network loop %d: %w", i, err), s.Close())
		}
		s.loops = append(s.loops, l)
	}
	return s, nil
}

// Close stops accepting and reading, gives peers a moment to take the replies that are already finished, and closes
// every connection. It returns when every worker has ended and every handler has been told.
func (s *Server) Close() (err error) {
	s.closeOnce.Do(func() {
		err = s.closeListeners()
		s.accepting.Wait()
		for _, l := range s.loops {
			l.stop()
		}
		s.looping.Wait()
		s.frameWorkers.close()
		s.replyWorkers.close()
	})
	return err
}

func (s *Server) closeListeners() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.closing)
	for _, l := range s.listeners {
		err = errors.Join(err, l.file.Close())
	}
	return err
}

// quietestLoop returns the loop with the fewest connections.
func (s *Server) quietestLoop() *loop {
	quietest := s.loops[0]
	for _, l := range s.loops[1:] {
		if l.population.Load() < quietest.population.Load() {
			quietest = l
		}
	}
	return quietest
}
