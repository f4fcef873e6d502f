package engine

import (
	"slices"

	"penstock/engine/index"
)

// Found is a record that was looked up by time.
type Found struct {
	Offset      int64
	Timestamp   int64
	LeaderEpoch int32
}

// FindTime returns the first record below limit whose timestamp is at or after the given one. It may wait for the disk.
func (l *Log) FindTime(timestamp, limit int64) (Found, bool, error) {
	defer escalate()
	l.mu.Lock()
	i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.maxTimestamp >= timestamp })
	if err := l.Err(); err != nil || i < 0 {
		l.mu.Unlock()
		return Found{}, false, err
	}
	s := l.segments[i].retain()
	durable := s.durableMark()
	l.mu.Unlock()
	defer s.release()
	found, ok, err := s.findTime(timestamp, durable)
	return found, ok && found.Offset < limit, l.checked(err)
}

func (s *segment) findTime(timestamp int64, limit mark) (Found, bool, error) {
	entry, err := s.floor(func(e index.Entry) bool { return e.MaxTimestamp < timestamp && e.Position <= limit.position }, true)
	if err != nil {
		return Found{}, false, err
	}
	c := s.scan(entry, limit, true)
	defer c.close()
	var buf []byte
	for c.next() {
		if c.header.MaxTimestamp() < timestamp {
			continue
		}
		b, err := c.whole(&buf)
		if err != nil {
			return Found{}, false, err
		}
		offset, at, ok, err := b.FirstAtOrAfter(timestamp)
		if ok || err != nil {
			return Found{Offset: offset, Timestamp: at, LeaderEpoch: b.LeaderEpoch()}, ok, err
		}
	}
	return Found{}, false, c.err
}

// FindLatestTime returns the first of the records below limit that have the largest timestamp. It may wait for the disk.
func (l *Log) FindLatestTime(limit int64) (Found, bool, error) {
	latest, err := l.maxTimestamp(limit)
	if err != nil || latest < 0 {
		return Found{}, false, err
	}
	return l.FindTime(latest, limit)
}

func (l *Log) maxTimestamp(limit int64) (int64, error) {
	defer escalate()
	latest := int64(index.NoTimestamp)
	l.mu.Lock()
	for _, s := range l.segments {
		if s.end <= limit {
			latest = max(latest, s.maxTimestamp)
		}
	}
	s := l.segmentFor(limit)
	if err := l.Err(); err != nil || s == nil {
		l.mu.Unlock()
		return latest, err
	}
	durable := s.retain().durableMark()
	l.mu.Unlock()
	defer s.release()

	entry, err := s.floor(func(e index.Entry) bool { return e.Offset <= limit && e.Position <= durable.position }, true)
	if err != nil {
		return 0, l.checked(err)
	}
	c := s.scan(entry, durable, true)
	defer c.close()
	for latest = max(latest, entry.MaxTimestamp); c.next() && c.header.LastOffset() < limit; {
		latest = max(latest, c.header.MaxTimestamp())
	}
	return latest, l.checked(c.err)
}
