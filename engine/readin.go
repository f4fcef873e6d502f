package engine

import (
	"sync"
	"time"
)

// This file brings segments into the page cache. It stays ahead of the kernel's readahead, which for a consumer of many
// partitions would give the device megabytes at once. Every sync of the journal would queue behind them.

const (
	// A file is read in by aligned windows.
	readWindow = 256 << 10
	// maxReadBytes bounds what a directory's device is asked to read at once.
	maxReadBytes = 1 << 20
	// maxRest bounds the pause that one slow read can earn.
	maxRest = 30 * time.Millisecond
	// maxAhead is how far beyond its need a reader that keeps coming back is served.
	maxAhead = 2 << 20
	// dropStep is how much is dropped from the cache at a time.
	dropStep = 1 << 20
)

// prefetch brings into the page cache what the file has of a range, and the tail does not.
func (s *segment) prefetch(from, to int64) error {
	s.log.mu.Lock()
	inTail := from >= s.tail.Start()
	to = min(to, s.written, from+maxLentBytes)
	s.log.mu.Unlock()
	if inTail {
		return nil
	}
	r, err := s.pin(true)
	if err != nil {
		return s.unreadable(from, err)
	}
	defer r.unpin()
	if from += r.file.Resident(from, to-from); from == to {
		return nil
	}
	if err = r.readIn(from, to); err == nil {
		_, err = r.file.ReadAt(make([]byte, 1), to-1) // A file that was cut short would never seem cached.
	}
	return s.unreadable(from, err)
}

// readIn reads the windows that a range touches, for someone who waits for them.
func (r *reader) readIn(from, to int64) error {
	s := r.segment
	s.log.mu.Lock()
	wanted, stale := r.pass.miss(extent{from, to}, s.written)
	s.log.mu.Unlock()
	return r.exchange(stale, wanted)
}

// readAhead keeps the device busy while a backlog, sent up to a position, is on its way to the consumer.
func (r *reader) readAhead(sent int64) {
	s := r.segment
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	wanted, stale, due := r.pass.lead(sent, s.written)
	if !due {
		return
	}
	s.retain()
	r.pin()
	s.log.store.engine.workers.Go(func() {
		defer s.release()
		defer r.unpin()
		_ = r.exchange(stale, wanted) // Whoever needs these bytes meets the error again.
		s.log.mu.Lock()
		defer s.log.mu.Unlock()
		r.pass.leading = false
	})
}

func (r *reader) exchange(stale, wanted extent) error {
	_ = r.file.Uncache(stale.from, stale.to-stale.from) // Only a hint.
	for at := wanted.from; at < wanted.to; at += maxReadBytes {
		err := r.segment.log.store.readInTurn(func() error { return r.file.Prefetch(at, min(wanted.to-at, maxReadBytes)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// readTurns gives a store's device one read at a time, and while there are appends leaves it to them half the time.
type readTurns struct {
	mu   sync.Mutex
	owed time.Duration // Rest that is too short to sleep for yet.
}

func (s *store) readInTurn(read func() error) error {
	t := &s.readTurns
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.owed >= time.Millisecond {
		began := time.Now()
		s.engine.sleep(t.owed)
		t.owed -= time.Since(began)
	}
	began := time.Now()
	err := read()
	if s.pacer.ingest.Load() > 0 {
		t.owed += min(time.Since(began), maxRest)
	}
	return err
}

// extent is a range of positions.
type extent struct{ from, to int64 }

// pass follows the reads that a segment's file has had from the disk. Most backlogs are read once. Left in the page
// cache, one would push out what others need, and take new memory for every read, which can be many times slower than
// the device. So the pages behind such a reader are dropped, until someone asks for them again.
type pass struct {
	shared            bool
	leading           bool // A read ahead is in flight.
	droppedTo, readTo int64
	ahead             int64 // The least to read next time. It grows with each read, and is zero before the first.
}

// miss notes that a range of a file of some size is not cached, and returns what to read and what to drop.
func (p *pass) miss(needed extent, size int64) (wanted, stale extent) {
	from := needed.from &^ (readWindow - 1)
	if p.ahead == 0 {
		p.droppedTo = from &^ (dropStep - 1)
	}
	p.shared = p.shared || from < p.droppedTo
	if p.leading && needed.to <= p.readTo {
		return needed, extent{} // It only has to wait.
	}
	return p.extend(from, needed.to, size), p.leave(from)
}

// lead is like miss, for a reader at a position who has not missed yet, but soon would.
func (p *pass) lead(position, size int64) (wanted, stale extent, due bool) {
	if left := p.readTo - position; p.shared || p.leading || p.readTo >= size || left < 0 || left >= p.ahead {
		return extent{}, extent{}, false
	}
	p.leading = true
	return p.extend(p.readTo, p.readTo, size), p.leave(position), true
}

func (p *pass) extend(from, atLeastTo, size int64) extent {
	p.ahead = min(max(2*p.ahead, readWindow), maxAhead)
	p.readTo = min((max(atLeastTo, from+p.ahead)+readWindow-1)&^(readWindow-1), size)
	return extent{from, p.readTo}
}

func (p *pass) leave(position int64) extent {
	if p.shared {
		return extent{}
	}
	from := p.droppedTo
	p.droppedTo = max(from, position&^(dropStep-1)-dropStep) // The last step may still be in a socket.
	return extent{from, p.droppedTo}
}
