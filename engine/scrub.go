package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"penstock/engine/index"
)

const (
	// A pause after each step holds the scrub to 8 MiB a second.
	scrubStepBytes = 256 << 10
	scrubPause     = time.Second / 32
	// suspectBytes is more than a follower is sent at once.
	suspectBytes = 4 << 20
)

// scrubLoop finds rot before it is needed. Reads by sendfile check nothing, so a consumer may find it first.
func (s *store) scrubLoop() {
	for s.engine.sleep(s.engine.opts.RetentionInterval) {
		logs, dueBefore := s.allLogs(), s.engine.now()-s.engine.opts.ScrubInterval.Milliseconds()
		// Nothing records how far a scrub got, so after a restart it should not always begin in the same place.
		for _, i := range rand.Perm(len(logs)) {
			for logs[i].scrubOne(dueBefore) && s.engine.sleep(scrubPause) {
			}
		}
	}
}

// Suspect has the batches from an offset on checked at once, since a follower found them damaged.
func (l *Log) Suspect(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.segmentFor(offset)
	if s == nil || l.Err() != nil || l.suspected.Swap(true) {
		return
	}
	end := s.retain().durableMark()
	l.store.engine.workers.Go(func() {
		defer l.suspected.Store(false)
		defer s.release()
		from, err := s.floor(func(e index.Entry) bool { return e.Offset <= offset && e.Position < end.position }, true)
		if err == nil {
			err = s.scrub(from, end, from.Position+suspectBytes)
		}
		_ = l.checked(err)
	})
}

// scrubOne checks a segment that was last checked before a time, and reports whether there was one and all went well.
func (l *Log) scrubOne(dueBefore int64) bool {
	l.mu.Lock()
	i := slices.IndexFunc(l.segments, func(s *segment) bool {
		return s.written > 0 && s.scrubbedAt < dueBefore
	})
	if i < 0 || l.Err() != nil || l.store.engine.closing() {
		l.mu.Unlock()
		return false
	}
	s := l.segments[i].retain()
	s.scrubbedAt = l.store.engine.now()
	end := s.durableMark()
	l.mu.Unlock()
	defer s.release()
	return l.checked(s.scrub(index.Entry{Offset: s.base}, end, end.position)) == nil
}

// scrub checks the batches that begin between an entry and a position.
func (s *segment) scrub(from index.Entry, end mark, until int64) error {
	l := s.log
	c := s.scan(from, end, true)
	defer c.close()
	var buf []byte
	for next := from.Position + scrubStepBytes; c.next(); {
		if c.at > until {
			return nil
		}
		if _, err := c.whole(&buf); err != nil {
			return err
		}
		if epoch, kept := l.EpochAt(c.header.BaseOffset()); kept && epoch != c.header.LeaderEpoch() {
			return s.corrupt(c.at, fmt.Errorf("a batch of leader epoch %d claims %d", epoch, c.header.LeaderEpoch()))
		}
		for ; next <= c.at; next += scrubStepBytes {
			if l.Err() != nil || l.Start() >= end.offset || !l.store.engine.sleep(scrubPause) {
				return nil
			}
		}
	}
	if c.err == nil && c.offset != end.offset {
		return s.endsEarly(c.at)
	}
	return c.err
}
