package engine

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/engine/index"
)

// readAt fills p from the tail and, for what is older, from the file. The caller has retained the segment.
func (s *segment) readAt(p []byte, at int64, mayBlock bool) error {
	s.log.mu.Lock()
	if at+int64(len(p)) > s.size() {
		s.log.mu.Unlock()
		return errCut
	}
	inFile := min(max(s.tail.Start()-at, 0), int64(len(p)))
	s.tail.Copy(p[inFile:], at+inFile)
	s.log.mu.Unlock()
	if inFile == 0 {
		return nil
	}
	r, err := s.pin(mayBlock)
	if err != nil {
		return s.unreadable(at, err)
	}
	defer r.unpin()
	// If a miss is really an error, the read that may block finds out.
	if cached, _ := r.file.ReadCached(p[:inFile], at); !cached {
		if !mayBlock {
			return ErrCold
		}
		if err = r.readIn(at, at+inFile); err == nil {
			_, err = r.file.ReadAt(p[:inFile], at)
		}
	}
	if s.outreaches(at + inFile) { // The file that was opened may be a later segment's.
		return errCut
	}
	return s.unreadable(at, err)
}

// unreadable turns a failed read into damage, unless it may succeed another time.
func (s *segment) unreadable(at int64, err error) error {
	if err == nil || errors.Is(err, ErrCold) || disk.IsTransient(err) {
		return err
	}
	return s.corrupt(at, err)
}

// outreaches reports whether a cut has ended the segment before a position.
func (s *segment) outreaches(position int64) bool {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.shortened && position > s.size()
}

// checked stops the log if err is damage.
func (l *Log) checked(err error) error {
	if err == nil || errors.Is(err, ErrCold) {
		return err
	}
	if damage, is := errors.AsType[*CorruptError](err); is {
		if damage.segment != nil && l.Err() == nil {
			damage.segment.remember()
		}
		return l.stop(err)
	}
	return fmt.Errorf("%w for the moment: %w", ErrOffline, err)
}

// windowSize holds every header between two entries of the index.
const windowSize = index.Interval + batch.HeaderSize

// scanner walks the batches of a segment, and checks what their CRCs leave out: bounds, and the order of offsets
// and epochs.
type scanner struct {
	segment  *segment
	mayBlock bool
	limit    mark // No batch goes beyond it.

	at     int64 // The position of header.
	header batch.Batch
	offset int64 // No later batch starts below it.
	epoch  int32
	err    error

	window   []byte
	windowAt int64
	buf      [windowSize]byte
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan returns a scanner that stands before the batch at from. The caller has retained the segment, and must close it.
func (s *segment) scan(from index.Entry, limit mark, mayBlock bool) *scanner {
	c := scanners.Get().(*scanner)
	c.segment, c.mayBlock, c.limit = s, mayBlock, limit
	c.at, c.header, c.offset, c.epoch, c.err, c.window = from.Position, nil, from.Offset, -1, nil, nil
	return c
}

// scanDurable returns a scanner of the durable batches, from the last entry that is before what is sought, and that
// entry. It may wait for the disk.
func (s *segment) scanDurable(before func(index.Entry) bool) (*scanner, index.Entry, error) {
	s.log.mu.Lock()
	end := s.durableMark()
	s.log.mu.Unlock()
	from, err := s.floor(func(e index.Entry) bool { return e.Position < end.position && before(e) }, true)
	if err != nil {
		return nil, from, err
	}
	return s.scan(from, end, true), from, nil
}

// each gives visit the headers for as long as it returns true, and closes the scanner.
func (c *scanner) each(visit func(batch.Batch) bool) error {
	defer c.close()
	for c.next() && visit(c.header) {
	}
	return c.err
}

func (c *scanner) close() {
	c.segment, c.limit = nil, mark{}
	scanners.Put(c)
}

// next moves to the next batch, and reports false at the limit or after an error.
func (c *scanner) next() bool {
	ahead := int64(batch.HeaderSize) // The first batch is often the one that is sought, and a large one has large peers.
	if c.header != nil {
		if c.at += int64(c.header.Size()); c.header.Size() < index.Interval {
			ahead = windowSize
		}
	}
	if c.header = nil; c.err != nil || c.at == c.limit.position {
		return false
	}
	header, err := c.read(ahead)
	if err == nil {
		err = c.check(header)
	}
	if c.err = err; err != nil {
		return false
	}
	c.header, c.offset, c.epoch = header, header.LastOffset()+1, header.LeaderEpoch()
	return true
}

func (c *scanner) read(ahead int64) (batch.Batch, error) {
	if c.at+batch.HeaderSize > c.limit.position {
		return nil, c.segment.corrupt(c.at, io.ErrUnexpectedEOF)
	}
	if c.window == nil || c.at+batch.HeaderSize > c.windowAt+int64(len(c.window)) {
		c.window, c.windowAt = c.buf[:min(ahead, c.limit.position-c.at)], c.at
		if err := c.segment.readAt(c.window, c.at, c.mayBlock); err != nil {
			return nil, err
		}
	}
	return c.window[c.at-c.windowAt:][:batch.HeaderSize], nil
}

func (c *scanner) check(header batch.Batch) error {
	err := header.CheckHeader()
	switch {
	case err != nil:
	case c.at+int64(header.Size()) > c.limit.position:
		err = fmt.Errorf("a batch of %d bytes runs past the end", header.Size())
	case header.BaseOffset() < c.offset || header.BaseOffset() >= c.limit.offset || header.LastOffset() >= c.limit.offset:
		err = fmt.Errorf("a batch at offset %d is out of order", header.BaseOffset())
	case header.LeaderEpoch() < c.epoch:
		err = fmt.Errorf("leader epoch %d follows %d", header.LeaderEpoch(), c.epoch)
	default:
		return nil
	}
	return c.segment.corrupt(c.at, err)
}

// whole reads the current batch into buf, which it grows if need be, and checks its CRC.
func (c *scanner) whole(buf *[]byte) (batch.Batch, error) {
	size := c.header.Size()
	b := batch.Batch(c.window[c.at-c.windowAt:])
	if len(b) < size {
		if cap(*buf) < size {
			*buf = make([]byte, size)
		}
		b = (*buf)[:size]
		if err := c.segment.readAt(b, c.at, c.mayBlock); err != nil {
			return nil, err
		}
	}
	if err := b[:size].CheckCRC(); err != nil {
		return nil, c.segment.corrupt(c.at, err)
	}
	return b[:size], nil
}
