package engine

import "penstock/engine/index"

// Cursor reads a log in order, in whole batches, up to its end: before they are durable. One goroutine may use it.
// It holds nothing, and needs no closing. What it gives after the log has been cut is not to be used.
type Cursor struct {
	log      *Log
	offset   int64
	segment  *segment // Where position is, if it is known.
	position int64
	behind   int64 // Where the log ended at the last read.
}

// Cursor returns a cursor at an offset, which is between two batches.
func (l *Log) Cursor(offset int64) Cursor { return Cursor{log: l, offset: offset} }

// Next points span, which must be empty, at about maxBytes of what follows, if anything does. It may wait for the disk.
func (c *Cursor) Next(span *Span, maxBytes int) error {
	defer escalate()
	l := c.log
	if span.more = false; c.offset == l.End() {
		return nil
	}
	s, end, err := c.begin()
	if s == nil {
		return err
	}
	if end, err = c.findRun(s, end, int64(maxBytes)); err != nil {
		s.release()
		return l.checked(err)
	}
	span.segment, span.at, span.end, span.more = s, c.position, end.position, end.offset < c.behind
	c.offset, c.position = end.offset, end.position
	return nil
}

// begin returns the segment to read, retained, and its end.
func (c *Cursor) begin() (*segment, mark, error) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return nil, mark{}, err
	}
	if c.offset < l.origin() || c.offset > l.End() {
		return nil, mark{}, ErrOutOfRange
	}
	l.cacheUntil, c.behind = l.store.engine.seconds.Load()+idleSeconds, l.End()
	s := l.segmentFor(c.offset)
	if s == nil {
		return nil, mark{}, nil
	}
	return s.retain(), mark{segment: s, position: s.size(), offset: s.end}, nil
}

// findRun finds the cursor's position, and where a run from there should end. Near the end of the log, neither takes
// a lookup.
func (c *Cursor) findRun(s *segment, end mark, maxBytes int64) (mark, error) {
	if c.segment != s {
		first, err := s.seek(c.offset, end, true)
		if err != nil {
			return end, err
		}
		c.segment, c.position = s, first.at
	}
	if end.position-c.position <= maxBytes {
		return end, nil
	}
	entry, err := s.floor(func(e index.Entry) bool { return e.Position <= c.position+maxBytes }, true)
	if err != nil || entry.Position > c.position {
		return mark{position: entry.Position, offset: entry.Offset}, err
	}
	scan := s.scan(index.Entry{Offset: s.base, Position: c.position}, end, true)
	defer scan.close()
	if !scan.next() {
		return end, scan.err
	}
	return mark{position: c.position + int64(scan.header.Size()), offset: scan.offset}, nil
}
