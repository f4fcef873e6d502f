package engine

import (
	"errors"

	"penstock/engine/index"
)

// Read asks for the batches from an offset on.
type Read struct {
	Offset     int64
	Limit      int64 // No batch at or after this offset is read. It is between two batches, and not above Durable.
	MaxBytes   int
	AtLeastOne bool // The first batch is read even if it is above MaxBytes.
	MayBlock   bool // The read may wait for the disk. Otherwise it gives ErrCold.
}

var errMissingBatch = errors.New("the batches end before the segment's last offset")

// Read points span, which must be empty, at the batches that r asks for, as far as one segment has them.
// The first may begin before the offset and the last may be cut short, as Kafka's clients expect.
func (l *Log) Read(span *Span, r Read) error {
	defer escalate()
	span.more = false
	for {
		s, limit, err := l.beginRead(r)
		if s == nil {
			return err
		}
		if err = s.read(span, r, limit); span.segment == nil {
			s.release()
		}
		if !errors.Is(err, errCut) { // After a cut, what was asked for may still be there.
			return l.checked(err)
		}
	}
}

// beginRead returns the segment to read, retained, and the nearest known mark at or after the limit.
func (l *Log) beginRead(r Read) (*segment, mark, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return nil, mark{}, err
	}
	if r.Offset < l.Start() || r.Offset > l.End() {
		return nil, mark{}, ErrOutOfRange
	}
	l.cacheUntil = l.store.engine.seconds.Load() + idleSeconds
	s := l.segmentFor(r.Offset)
	if s == nil || max(r.Offset, s.base) >= min(r.Limit, s.durableEnd) {
		return nil, mark{}, nil
	}
	return s.retain(), s.durableMark(), nil
}

func (s *segment) durableMark() mark {
	return mark{segment: s, position: s.durable, offset: s.durableEnd}
}

func (s *segment) read(span *Span, r Read, limit mark) error {
	first, err := s.seek(r.Offset, limit, r.MayBlock)
	if err != nil {
		return err
	}
	end := limit.position
	if r.Limit < limit.offset {
		beyond, err := s.seek(r.Limit, limit, r.MayBlock)
		if err != nil || beyond.at == first.at {
			return err
		}
		end = beyond.at
	}
	if first.size > int64(r.MaxBytes) && !r.AtLeastOne {
		span.more = true
		return nil
	}
	to := min(end, first.at+max(int64(r.MaxBytes), first.size))
	if span.more = to < end || limit.offset < r.Limit; to < end {
		to = max(s.spareCutBatch(to), first.at+first.size)
	}
	span.segment, span.at, span.end = s, first.at, to
	if r.MayBlock {
		_ = s.prefetch(first.at, to) // Only a head start. Sending finds any error again.
	}
	return nil
}

// spareCutBatch moves a cut back to the start of the large batch that it falls in, which the client would only
// throw away. Small batches have an entry every interval, so an entry that is far behind starts a large one.
func (s *segment) spareCutBatch(cut int64) int64 {
	entry, err := s.floor(func(e index.Entry) bool { return e.Position <= cut }, false)
	if err == nil && cut-entry.Position >= 2*index.Interval {
		return entry.Position
	}
	return cut
}

// place is where a batch is in its segment.
type place struct{ at, size int64 }

// seek finds the first batch that has offset or a later one, which must be below limit.
func (s *segment) seek(offset int64, limit mark, mayBlock bool) (place, error) {
	entry, err := s.floor(func(e index.Entry) bool { return e.Offset <= offset }, mayBlock)
	if err != nil {
		return place{}, err
	}
	c := s.scan(entry, limit, mayBlock)
	defer c.close()
	for c.next() {
		if c.header.LastOffset() >= offset {
			return place{at: c.at, size: int64(c.header.Size())}, nil
		}
	}
	if c.err != nil {
		return place{}, c.err
	}
	return place{}, s.endsEarly(c.at)
}
