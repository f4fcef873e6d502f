package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"penstock/engine/disk"
	"penstock/engine/journal"
)

// replay rebuilds a store's logs. The journal's bytes go back into the tails, to be written out as if they had just
// been appended, so the store serves at once. Whatever else a crash left in the files is overwritten or trimmed.
// Until a checkpoint frees the journal, another crash only means the same replay again.
type replay struct {
	store    *store
	now      int64
	logs     map[uint64]*Log
	segments map[uint64]*segment // Those that the journal may still add to.
	buf      []byte

	unsettled int64 // What makeRoom last had to leave unwritten.
	diskFull  bool
}

func (r *replay) restore(values map[uint64][]byte) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		serial := key >> 1
		if key != stateKey(serial) {
			continue
		}
		l, err := r.store.restoreLog(serial, values[key])
		if err != nil {
			return err
		}
		if start := (kbin.Reader{Src: values[startKey(serial)]}); len(start.Src) > 0 {
			l.trim(start.Int64())
		}
		if err := r.mend(l); err != nil {
			return err
		}
		if r.logs[serial] = l; l.active() != nil {
			r.segments[l.active().id] = l.active()
		}
	}
	// Before the replay, which could grow a short file and hide that.
	return eachLog(r.store.allLogs(), (*Log).checkFiles)
}

// ReplaySegment implements [journal.Replayer].
func (r *replay) ReplaySegment(e journal.Segment) error {
	r.store.useSerial(max(e.ID, e.Log))
	l := r.logs[e.Log]
	if l == nil {
		l = r.store.addLog(e.Log, e.Lineage, LogID{Topic: e.TopicID, Partition: e.Partition}, e.Topic)
		r.logs[e.Log] = l
	}
	if e.ID <= l.lastSegment || l.deleted() {
		return nil // The checkpoint has it.
	}
	if e.Base < l.End() {
		return fmt.Errorf("%w: a segment of %s starts at offset %d, before %d", journal.ErrDamaged, l.Name(), e.Base, l.End())
	}
	r.store.space.reserved.Add(segmentOverhead)
	r.segments[e.ID] = l.roll(e.ID, e.Base, e.CreatedAt)
	return nil
}

// ReplayBytes implements [journal.Replayer].
func (r *replay) ReplayBytes(e journal.Bytes) error {
	s := r.segments[e.Segment]
	end := mark{segment: s, position: e.Position + int64(len(e.Data)), offset: e.EndOffset}
	if s == nil || end.position <= s.size() {
		return nil // The checkpoint has these bytes, or their segment is gone.
	}
	l, from := s.log, s.boundary(s.end, s.size())
	if s.sealed || end.position > maxSegmentBytes || end.offset <= s.end || e.Position > from.Position && e.Position%disk.BlockSize != 0 {
		return fmt.Errorf("%w: an entry does not fit segment %s", journal.ErrDamaged, s.path(logSuffix))
	}
	r.store.space.reserved.Add(end.position - from.Position)
	if e.Position > from.Position {
		s.adoptLongRun(e.Position)
	}
	l.extend(s, e.Data[s.size()-e.Position:], end.offset, r.now)
	s.taken, s.durable, s.durableEnd = end.position, end.position, end.offset
	l.durable.Store(end.offset)

	// The bytes are kept even where they cannot be understood, since the journal will not be.
	if s.short && !s.damaged {
		s.writer.linked = false // They go to a file of their own.
	}
	if s.damaged = s.damaged || s.short; !s.damaged {
		if err := r.account(s.scan(from, end, true)); err != nil {
			if _, s.damaged = errors.AsType[*CorruptError](err); !s.damaged {
				return err
			}
			l.damage = err
		}
	}
	return r.makeRoom()
}

// adoptLongRun takes it that the file holds everything before a position, synced.
func (s *segment) adoptLongRun(position int64) {
	st := s.log.store
	s.tail.Reset(&st.engine.memory.pool, position, nil)
	st.space.settle(position - s.written)
	s.written, s.shedTo, s.writer.linked = position, position, !s.short
}

// account checks each new batch in full, and derives from it what an append would have.
func (r *replay) account(c *scanner) error {
	defer c.close()
	s := c.segment
	for c.epoch = s.log.epochs.latest(); c.next(); {
		if _, err := c.whole(&r.buf); err != nil {
			return err
		}
		s.log.account(s, c.header, c.at, r.now)
	}
	if c.err == nil && c.offset != c.limit.offset {
		return s.endsEarly(c.at)
	}
	return c.err
}

// makeRoom writes the tails out if the journal holds more than memory does. On a full disk they have to stay.
func (r *replay) makeRoom() error {
	if r.diskFull || !r.store.engine.memory.isShort() || r.store.space.unsettled() < r.unsettled+r.store.engine.memory.budget/16 {
		return nil
	}
	err := eachLog(r.store.allLogs(), func(l *Log) error { return l.writeDurable(true) })
	if r.unsettled, r.diskFull = r.store.space.unsettled(), disk.IsTransient(err); r.diskFull {
		return nil
	}
	return err
}

func (r *replay) finish() error {
	s := r.store
	err := eachLog(s.allLogs(), func(l *Log) error {
		if l.deleted() {
			return nil
		}
		l.judgeDamage()
		return l.clearStrays()
	})
	s.deletionsDue.Store(true)
	s.checkpointDue.Store(slices.ContainsFunc(s.allLogs(), func(l *Log) bool { return l.version > 0 }))
	s.checkpointWanted.raise()
	return err
}
