package engine

import (
	"fmt"
	"path/filepath"
	"sync/atomic"

	"penstock/engine/disk"
	"penstock/engine/index"
	"penstock/engine/tail"
)

const (
	logSuffix   = ".log"
	indexSuffix = ".sparse" // Not Kafka's ".index": its tools would misread ours.
)

// segment is one file of a log. The log's mu guards it, except where a field says otherwise.
//
// Invariants, in positions: tail.Start() <= written <= size, and durable <= taken <= size. The file holds the
// bytes before written, which is a whole number of blocks until the segment is sealed and finished.
type segment struct {
	log       *Log
	id        uint64 // Never used again in the store.
	base      int64
	createdAt int64
	readers   atomic.Int32 // Reads and spans. It rises from zero only under mu, while the segment is in the log.

	end          int64 // The offset after the last record.
	maxTimestamp int64
	modifiedAt   int64
	sealed       bool
	tail         tail.Tail
	index        index.Index
	reader       *reader

	taken      int64 // By a round of the journal.
	durable    int64
	durableEnd int64 // The offset at durable.
	written    int64
	shedTo     int64 // The tail was told to let go of the bytes before this.
	finished   bool  // Sealed, and written to its exact size.
	saved      bool  // Finished, and recorded so by a checkpoint: nothing depends on the journal.
	damaged    bool  // Recovery could not account for all of its batches.
	rotten     bool  // A read found damage in it.
	short      bool  // Recovery found less in the file than had been synced. Putting the file back mends that.
	shortened  bool  // By a cut, in this run. If nothing is left, the names of its files may be another's.
	scrubbedAt int64

	writer writer // Guarded by the log's writing.
}

func newSegment(l *Log, id uint64, base, now int64) *segment {
	s := &segment{log: l, id: id, base: base, end: base, durableEnd: base, createdAt: now, modifiedAt: now, scrubbedAt: now,
		maxTimestamp: index.NoTimestamp}
	s.resetIndex()
	return s
}

// resetIndex starts the index at the segment's end, and leaves what is before to be loaded.
func (s *segment) resetIndex() {
	s.index = index.New(s.base, uint32(s.log.store.secret>>32)+uint32(s.id)<<12, s.boundary(s.end, s.size()))
}

func (s *segment) size() int64 { return s.tail.End() }

func (s *segment) boundary(offset, position int64) index.Entry {
	return index.Entry{Offset: offset, Position: position, MaxTimestamp: s.maxTimestamp}
}

// fileSize returns how much of the segment can go to its file for good.
func (s *segment) fileSize() int64 {
	if s.sealed {
		return s.size()
	}
	return wholeBlocks(s.size())
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.log.dir(), fmt.Sprintf("%020d%s", s.base, suffix))
}

// corrupt reports damage at a position, unless a cut has taken that away under the reader. It takes the log's mu.
func (s *segment) corrupt(at int64, cause error) error {
	if s.outreaches(at + 1) {
		return errCut
	}
	return &CorruptError{Path: s.path(logSuffix), At: at, Err: cause, segment: s}
}

// endsEarly reports a scan that got to its limit too soon. No cut explains that: one would have failed the scan.
func (s *segment) endsEarly(at int64) error {
	return &CorruptError{Path: s.path(logSuffix), At: at, Err: errMissingBatch}
}

func (s *segment) retain() *segment {
	s.readers.Add(1)
	return s
}

func (s *segment) release() {
	if s.readers.Add(-1) < 0 {
		panic("segment released more often than retained")
	}
}

func wholeBlocks(position int64) int64 { return position &^ (disk.BlockSize - 1) }
