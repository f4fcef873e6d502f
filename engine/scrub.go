package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"penstock/engine/index"
)

const (
	// scrubAge is how often each sealed segment is read back and checked.
	scrubAge = 7 * 24 * time.Hour
	// A pause after each step holds the scrub to 8 MiB a second.
	scrubStepBytes = 256 << 10
	scrubPause     = time.Second / 32
)

// scrubLoop finds rot before it is needed. Reads by sendfile check nothing, so a consumer may find it first.
func (s *store) scrubLoop() {
	for s.engine.sleep(s.engine.opts.RetentionInterval) {
		logs := s.allLogs()
		// Nothing records how far a scrub got, so after a restart it should not always begin in the same place.
		for _, i := range rand.Perm(len(logs)) {
			for logs[i].scrubOne() && s.engine.sleep(scrubPause) {
			}
		}
	}
}

// scrubOne checks a segment that is due, and reports whether there was one and all went well.
func (l *Log) scrubOne() bool {
	now := l.store.engine.now()
	l.mu.Lock()
	i := slices.IndexFunc(l.segments, func(s *segment) bool {
		return s.saved && s.durable == s.size() && now-s.scrubbedAt > scrubAge.Milliseconds()
	})
	if i < 0 || l.Err() != nil || l.store.engine.closing() {
		l.mu.Unlock()
		return false
	}
	s := l.segments[i].retain()
	s.scrubbedAt = now
	end := s.durableMark()
	l.mu.Unlock()
	defer s.release()
	return l.checked(s.scrub(end)) == nil
}

func (s *segment) scrub(end mark) error {
	l := s.log
	c := s.scan(index.Entry{Offset: s.base}, end, true)
	defer c.close()
	var buf []byte
	for next := int64(scrubStepBytes); c.next(); {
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
		return s.corrupt(c.at, errMissingBatch)
	}
	return c.err
}
