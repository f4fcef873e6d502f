package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine/journal"
)

// maxRoundBytes ends a round, so that the logs in it do not wait for all the others. The rest go first in the next.
const maxRoundBytes = 2 << 20

// committer is group commit: whatever is appended during one round goes into the next. There is no timer.
type committer struct {
	commitWanted   signal
	hasUncommitted atomic.Bool
	confirmWanted  atomic.Bool
	unconfirmed    atomic.Uint64 // Rounds since the last empty one.
	seenByTick     uint64

	uncommittedMu sync.Mutex
	uncommitted   []*Log

	// Owned by commitLoop.
	round journal.Round
	taken []*Log
	marks []mark
}

// mark is a boundary between batches, noted before a sync begins. Only that is published when the sync ends.
type mark struct {
	segment  *segment
	position int64
	offset   int64
}

func (c *committer) addUncommitted(l *Log) {
	c.uncommittedMu.Lock()
	c.uncommitted = append(c.uncommitted, l)
	c.hasUncommitted.Store(true)
	c.uncommittedMu.Unlock()
}

func (s *store) commitLoop() {
	for s.commitWanted.wait(s.engine.ctx) {
		for s.hasUncommitted.Load() || len(s.taken) > 0 || s.confirmWanted.Load() {
			s.stirred.raise() // The free space was last measured up to a second ago.
			if !s.awaitJournalRoom() || !s.commitRound() {
				return
			}
		}
		s.stirred.raise() // The last round is to be confirmed.
	}
}

// awaitJournalRoom holds commits back while the journal is as long as a recovery can afford.
func (s *store) awaitJournalRoom() bool {
	for s.journal.Backlog() > s.space.maxJournal {
		s.checkpointWanted.raise()
		if s.err() != nil || !s.engine.sleep(time.Millisecond) {
			return false
		}
	}
	return !s.engine.closing()
}

// commitRound reports false if the store has failed or is closing.
func (s *store) commitRound() bool {
	s.gather()
	if confirm := s.confirmWanted.Swap(false); len(s.marks) == 0 && !confirm {
		return true
	}
	if !s.persist(func() error { return s.journal.Write(&s.round) }) {
		return false
	}
	if len(s.marks) == 0 {
		s.unconfirmed.Store(0)
	} else {
		s.unconfirmed.Add(1)
	}
	// All are published before anyone is told, so that a request for many logs is woken once.
	for _, m := range s.marks {
		m.publish()
	}
	for _, m := range s.marks {
		m.segment.log.notify()
	}
	clear(s.marks)
	s.marks = s.marks[:0]
	s.round.Reset()
	s.engine.memory.relieve()
	return true
}

func (s *store) gather() {
	s.uncommittedMu.Lock()
	s.taken = append(s.taken, s.uncommitted...)
	clear(s.uncommitted)
	s.uncommitted = s.uncommitted[:0]
	s.hasUncommitted.Store(false)
	s.uncommittedMu.Unlock()

	n := 0
	for ; n < len(s.taken) && s.round.Len() < maxRoundBytes; n++ {
		s.gatherLog(s.taken[n])
	}
	rest := copy(s.taken, s.taken[n:])
	clear(s.taken[rest:])
	s.taken = s.taken[:rest]
}

// gatherLog takes a log's bytes strictly in order, and none beyond a long run that is still being synced.
// So the durable offset is always the end of an unbroken prefix.
func (s *store) gatherLog(l *Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncommitted = false
	if l.Err() != nil || l.run.state == runSyncing {
		return
	}
	if l.run.state == runSynced {
		s.take(l.run.end, wholeBlocks(l.run.end.position))
		l.run = longRun{}
	}
	for _, seg := range l.suffix(func(seg *segment) bool { return seg.taken == seg.size() }) {
		end := mark{segment: seg, position: seg.size(), offset: seg.end}
		if o := &s.engine.opts; end.position-seg.taken >= int64(o.LongRunBytes) && !o.NoSync {
			l.run = longRun{state: runSyncing, end: end}
			s.longRuns.push(l)
			return
		}
		s.take(end, seg.taken)
	}
}

// take copies a segment's bytes, from a position up to end, into the round.
func (s *store) take(end mark, from int64) {
	seg := end.segment
	if l := seg.log; seg.taken == 0 {
		s.round.AddSegment(journal.Segment{ID: seg.id, Base: seg.base, CreatedAt: seg.createdAt,
			Log: l.serial, Lineage: l.lineage, TopicID: l.id.Topic, Partition: l.id.Partition, Topic: l.topic})
	}
	seg.tail.Copy(s.round.AddBytes(seg.id, from, end.offset, int(end.position-from)), from)
	seg.taken = end.position
	s.marks = append(s.marks, end)
}

func (m mark) publish() {
	s, l := m.segment, m.segment.log
	l.mu.Lock()
	defer l.mu.Unlock()
	s.durable, s.durableEnd = m.position, m.offset
	l.durable.Store(m.offset)
	if l.Err() == nil {
		s.shed()
		l.considerFlush(s)
	}
}

// confirmIfIdle has an empty round follow the last one. Without a successor, damage to it would pass for a tear.
// It reports whether a round is still without one.
func (s *store) confirmIfIdle() bool {
	rounds := s.unconfirmed.Load()
	unconfirmed := rounds > 0 && !s.engine.opts.NoSync
	if unconfirmed && rounds == s.seenByTick {
		s.confirmWanted.Store(true)
		s.commitWanted.raise()
	}
	s.seenByTick = rounds
	return unconfirmed
}
