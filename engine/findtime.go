package engine

import (
	"slices"

	"penstock/engine/batch"
	"penstock/engine/index"
)

// Found is a record that was looked up by time.
type Found struct {
	Offset      int64
	Timestamp   int64
	LeaderEpoch int32
}

// FindTime returns the first record from Start to limit whose timestamp is at or after the given one.
// It may wait for the disk.
func (l *Log) FindTime(timestamp, limit int64) (Found, bool, error) {
	defer escalate()
	// Only the segment that holds the start can disappoint: its late records may all be deleted ones.
	for from := l.Start(); from < limit; {
		l.mu.Lock()
		i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.end > from && s.maxTimestamp >= timestamp })
		if err := l.Err(); err != nil || i < 0 {
			l.mu.Unlock()
			return Found{}, false, err
		}
		s := l.segments[i].retain()
		end := s.end
		l.mu.Unlock()
		found, ok, err := s.findTime(timestamp, from)
		if s.release(); ok || err != nil {
			return found, ok && found.Offset < limit, l.checked(err)
		}
		from = end
	}
	return Found{}, false, l.Err()
}

func (s *segment) findTime(timestamp, from int64) (found Found, ok bool, err error) {
	c, _, err := s.scanDurable(func(e index.Entry) bool { return e.MaxTimestamp < timestamp || e.Offset <= from })
	if err != nil {
		return Found{}, false, err
	}
	defer c.close()
	var buf []byte
	for !ok && err == nil && c.next() {
		if c.header.MaxTimestamp() < timestamp || c.header.LastOffset() < from {
			continue
		}
		err = c.eachTime(&buf, func(offset, at int64) bool {
			if ok = offset >= from && at >= timestamp; ok {
				found = Found{Offset: offset, Timestamp: at, LeaderEpoch: c.header.LeaderEpoch()}
			}
			return !ok
		})
	}
	if err != nil {
		return Found{}, false, err
	}
	return found, ok, c.err
}

// eachTime reads the current batch, and visits its records as [batch.Batch.EachTime] does.
func (c *scanner) eachTime(buf *[]byte, visit func(offset, timestamp int64) bool) error {
	b, err := c.whole(buf)
	if err != nil {
		return err
	}
	return b.EachTime(visit)
}

// FindLatestTime returns the first of the records from Start to limit that have the largest timestamp.
// It may wait for the disk.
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
	var partial []*segment // Those that hold the start or the limit.
	l.mu.Lock()
	start, err := l.Start(), l.Err()
	for _, s := range l.segments {
		if s.base >= start && s.end <= limit {
			latest = max(latest, s.maxTimestamp)
		} else if s.end > start && s.base < limit && err == nil {
			partial = append(partial, s.retain())
			defer s.release()
		}
	}
	l.mu.Unlock()
	for _, s := range partial {
		between, err := s.maxTimestampBetween(start, limit)
		if err != nil {
			return 0, l.checked(err)
		}
		latest = max(latest, between)
	}
	return latest, err
}

func (s *segment) maxTimestampBetween(start, limit int64) (int64, error) {
	latest, err := s.maxTimestampBefore(limit)
	if err != nil || start <= s.base {
		return latest, err
	}
	// The index answers, unless a deleted record may be the latest.
	if deleted, err := s.maxTimestampBefore(start); err != nil || deleted < latest {
		return latest, err
	}
	c, _, err := s.scanDurable(func(e index.Entry) bool { return e.Offset <= start })
	if err != nil {
		return 0, err
	}
	defer c.close()
	for latest = index.NoTimestamp; c.next() && c.header.BaseOffset() < limit; {
		if c.header.BaseOffset() >= start {
			latest = max(latest, c.header.MaxTimestamp())
		} else if c.header.LastOffset() >= start {
			err = c.eachTime(new([]byte), func(offset, at int64) bool {
				if offset >= start {
					latest = max(latest, at)
				}
				return true
			})
		}
	}
	if err != nil {
		return 0, err
	}
	return latest, c.err
}

// maxTimestampBefore returns the largest timestamp of the batches that begin below an offset.
func (s *segment) maxTimestampBefore(offset int64) (int64, error) {
	c, from, err := s.scanDurable(func(e index.Entry) bool { return e.Offset <= offset })
	if err != nil {
		return 0, err
	}
	latest := from.MaxTimestamp
	err = c.each(func(b batch.Batch) bool {
		if b.BaseOffset() < offset {
			latest = max(latest, b.MaxTimestamp())
		}
		return b.LastOffset()+1 < offset
	})
	return latest, err
}
