package engine

import (
	"math/rand/v2"
	"slices"

	"penstock/engine/disk"
	"penstock/engine/tail"
)

const (
	// flushWriters is how many tails a directory writes out at once.
	flushWriters = 2
	// idleSeconds is how long a log, a file or a slab of memory goes unused before it is given back.
	idleSeconds = 5
)

// flushState is how a log's tail gets to its segments, once the journal has made it durable.
type flushState struct {
	fill   int64 // How many 256ths of its share of memory the log fills before a write. Zero while it rests and holds no chunks.
	queued bool
	rest   bool // The queued flush should also give back all chunks.
}

// wake is called before the tail grows.
func (l *Log) wake() {
	if l.flush.fill == 0 {
		l.store.engine.memory.awake.Add(1)
		l.drawFill()
	}
}

// drawFill keeps logs that fill evenly from all flushing at once.
func (l *Log) drawFill() { l.flush.fill = 128 + rand.Int64N(128) }

// flushThreshold is how many unwritten bytes are worth a write. It falls as more logs wake.
func (l *Log) flushThreshold() int64 {
	return min(max(l.store.engine.memory.share(), 2*disk.BlockSize), 2*tail.MaxChunk) * l.flush.fill / 256
}

func (l *Log) considerFlush(s *segment) {
	n := len(l.segments)
	if rolled := n > 1 && !l.segments[n-2].finished; rolled || s.durable-s.written >= l.flushThreshold() {
		l.queueFlush(false)
	}
}

func (l *Log) queueFlush(rest bool) {
	l.flush.rest = l.flush.rest || rest
	if !l.flush.queued {
		l.flush.queued = true
		l.store.flushes.push(l)
	}
}

// restIfIdleSince has the log give back its memory, if it has had no append after a time in Engine.seconds.
func (l *Log) restIfIdleSince(seconds int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flush.fill > 0 && l.appendedAt <= seconds && l.Err() == nil {
		l.queueFlush(true)
	}
}

func (l *Log) flushTail() {
	l.mu.Lock()
	rest := l.flush.rest
	l.flush.queued, l.flush.rest = false, false
	l.mu.Unlock()
	l.store.paced(func() { l.store.persist(func() error { return l.writeDurable(rest) }) })
	l.store.engine.memory.relieve()
}

// writeDurable writes out what is durable already. It needs no sync, as the journal has it until a checkpoint.
func (l *Log) writeDurable(rest bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	unfinished := slices.Clone(l.suffix(func(s *segment) bool { return s.finished }))
	l.mu.Unlock()
	for _, s := range unfinished {
		l.mu.Lock()
		upTo := s.durable
		l.mu.Unlock()
		if l.deleted() {
			return nil
		}
		if err := s.write(upTo); err != nil {
			return err
		}
		if err := s.linger(); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if rest {
		l.rest()
	} else if l.flush.fill > 0 {
		l.drawFill()
	}
	return nil
}

// rest gives back every chunk, if all that the files can take is in them. The last partial block moves to the heap.
func (l *Log) rest() {
	if l.flush.fill == 0 {
		return
	}
	m := &l.store.engine.memory
	if n := len(l.segments); n > 0 {
		s := l.segments[n-1]
		if s.durable < s.size() || s.written < s.fileSize() {
			return
		}
		if s.sealed {
			s.tail.Reset(&m.pool, s.size(), nil)
		} else {
			s.tail.Reset(&m.pool, s.size(), s.tail.Remainder())
		}
	}
	l.flush.fill = 0
	m.awake.Add(-1)
}

// shed lets go of the bytes that neither the journal nor the file still needs. If the log has readers, they stay
// for a while in the cache.
func (s *segment) shed() {
	upTo := min(s.written, s.durable)
	if upTo == s.shedTo && !s.finished {
		return
	}
	if e := s.log.store.engine; s.log.cacheUntil > e.seconds.Load() {
		e.memory.cache(s, s.shedTo, upTo)
	} else {
		s.evict(upTo)
	}
	s.shedTo = upTo
}

func (s *segment) evict(upTo int64) {
	pool := &s.log.store.engine.memory.pool
	if s.finished && upTo == s.size() {
		s.tail.Reset(pool, upTo, nil)
	} else {
		s.tail.Drop(pool, upTo)
	}
}
