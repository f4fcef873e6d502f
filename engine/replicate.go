package engine

import (
	"fmt"

	"penstock/engine/batch"
)

// Replicate appends whole batches from the log of a leader, with the offsets and epochs that they have. It checks
// them all before it takes any. If the disk fills, it may have taken some. No batch is too large: the leader has
// taken it. Calls must not overlap with each other, an Append or a cut.
func (l *Log) Replicate(batches []byte, leaderEpoch int32, now int64) error {
	defer escalate()
	end := l.End()
	if err := checkCopies(batches, end, l.LastEpoch(), leaderEpoch); err != nil {
		return fmt.Errorf("%w: %w", ErrBadCopy, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	if l.End() != end {
		panic("a log was changed while it was being replicated to")
	}
	for len(batches) > 0 {
		b := batch.Batch(batches)
		if err := l.add(b[:b.Size()], now); err != nil {
			return err
		}
		batches = batches[b.Size():]
	}
	return nil
}

// checkCopies also checks what a CRC leaves out.
func checkCopies(batches []byte, offset int64, epoch, leaderEpoch int32) error {
	for b := batch.Batch(batches); len(b) > 0; b = b[b.Size():] {
		if err := b.CheckHeader(); err != nil {
			return err
		}
		if err := b.CheckCRC(); err != nil {
			return err
		}
		if b.BaseOffset() < offset || b.LastOffset()+1 <= b.BaseOffset() {
			return fmt.Errorf("a batch at offset %d follows offset %d", b.BaseOffset(), offset-1)
		}
		if b.LeaderEpoch() < epoch || b.LeaderEpoch() > leaderEpoch {
			return fmt.Errorf("a batch of leader epoch %d follows %d, from the leader of %d", b.LeaderEpoch(), epoch, leaderEpoch)
		}
		offset, epoch = b.LastOffset()+1, b.LeaderEpoch()
	}
	return nil
}

// Committed returns the high watermark. A checkpoint records it, so after a restart it is the same or lower.
func (l *Log) Committed() int64 { return l.committed.Load() }

// SetCommitted raises the high watermark, to Durable at most. Retention deletes only below it. Calls must not overlap.
func (l *Log) SetCommitted(offset int64) {
	if offset = min(offset, l.Durable()); offset > l.Committed() {
		l.committed.Store(offset)
	}
}

// Origin returns the first offset that a Cursor can read. Records from there to Start are deleted, but not yet gone.
func (l *Log) Origin() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.origin()
}

func (l *Log) origin() int64 {
	if len(l.segments) == 0 {
		return l.Start()
	}
	return min(l.segments[0].base, l.Start())
}

// ProducersAtOrigin returns what [Log.Restart] needs to begin a copy of this log.
func (l *Log) ProducersAtOrigin() (origin int64, snapshot []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.origin(), l.producers.AppendBefore(nil, l.origin())
}

// CongestedForCopies is [Engine.Congested] for followers. They have a reserve, as other nodes' producers wait for them.
func (e *Engine) CongestedForCopies(wake func()) bool {
	return e.memory.congested(e.memory.copiesLimit(), wake)
}
