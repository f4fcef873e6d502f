package engine

import "time"

// tickInterval is how often a busy store measures its volume and looks for work that is due.
const tickInterval = 100 * time.Millisecond

// tickLoop lets an idle store sleep until it is stirred: by a commit, or by the engine's housekeeping once a second.
func (s *store) tickLoop() {
	for e := s.engine; ; {
		if busy := s.tick(); busy && !e.sleep(tickInterval) || !busy && !s.stirred.wait(e.ctx) {
			return
		}
	}
}

// tick reports whether the store is busy.
func (s *store) tick() bool {
	memory := &s.engine.memory
	defer memory.ease()
	if s.err() != nil {
		return false
	}
	s.measureSpace()
	s.pacer.observe(s.space.reserved.Load())
	unconfirmed, due := s.confirmIfIdle(), s.considerCheckpoint()
	return unconfirmed || due || s.pacer.ingest.Load() != 0 || !s.space.hasRoom() || memory.hasWaiters.Load()
}
