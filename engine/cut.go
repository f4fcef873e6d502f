package engine

import (
	"errors"
	"slices"
	"sync"

	"penstock/engine/batch"
	"penstock/engine/index"
	"penstock/engine/producer"
)

// A cut never changes a byte that may have been served: sockets can still hold a file's pages long after sendfile.
// It completes the files as they are, records a shorter log whose segments are all sealed, and unlinks the rest. The
// journal's entries for sealed segments are void. The next start trims the one file that is longer than its segment.

// cut is a request to shorten a log.
type cut struct {
	log       *Log
	offset    int64
	restart   bool
	producers []byte
	done      func()

	dropped []*segment
	aside   bool // Committed records go, so their files are kept.
}

// cuts waits for the checkpointer.
type cuts struct {
	mu      sync.Mutex
	waiting []*cut
}

// Truncate drops the records from an offset on, which is between two batches. It calls done, on another goroutine,
// once that is on disk or the log has failed. Until then nothing may be appended. Spans of dropped bytes fail.
func (l *Log) Truncate(offset int64, done func()) {
	l.store.request(&cut{log: l, offset: offset, done: done})
}

// Restart is like Truncate, but drops all, and begins again at an offset with a snapshot of the producers as of there.
func (l *Log) Restart(offset int64, producers []byte, done func()) {
	l.store.request(&cut{log: l, offset: offset, restart: true, producers: producers, done: done})
}

func (s *store) request(c *cut) {
	s.cuts.mu.Lock()
	s.cuts.waiting = append(s.cuts.waiting, c)
	s.cuts.mu.Unlock()
	s.commitWanted.raise()
	s.checkpointWanted.raise()
}

// takeCuts returns the cuts whose logs have nothing on its way to the journal, and whether others are left.
func (s *store) takeCuts() (ready []*cut, more bool) {
	s.cuts.mu.Lock()
	defer s.cuts.mu.Unlock()
	s.cuts.waiting = slices.DeleteFunc(s.cuts.waiting, func(c *cut) bool {
		settled := c.log.Durable() == c.log.End() || c.log.Err() != nil
		if settled {
			ready = append(ready, c)
		}
		return settled
	})
	return ready, len(s.cuts.waiting) > 0
}

// cutsWait reports whether a checkpoint is in the way of a failover. One that the journal waits for goes on.
func (s *store) cutsWait() bool {
	s.cuts.mu.Lock()
	defer s.cuts.mu.Unlock()
	return len(s.cuts.waiting) > 0 && !s.engine.closing() && s.journal.Backlog() < s.space.maxJournal/4*3
}

// makeCuts makes all that are ready with one commit of the manifest, and reports whether others are left.
func (s *store) makeCuts() (more bool) {
	ready, more := s.takeCuts()
	if len(ready) == 0 {
		return more
	}
	logs, byLog := make([]*Log, len(ready)), map[*Log]*cut{}
	for i, c := range ready {
		logs[i], byLog[c.log] = c.log, c
	}
	_ = eachLog(logs, func(l *Log) error {
		s.persist(byLog[l].shorten)
		return nil
	})
	if s.persist(func() error { return s.commitLogs(logs) }) {
		for _, c := range ready {
			s.persist(c.removeFiles)
		}
	}
	for _, c := range ready {
		s.reaper.add(c.dropped)
		if !s.engine.closing() {
			c.done()
		}
	}
	return more
}

// shorten changes the log in memory. It returns only the errors of the store, and stops a log that is damaged.
func (c *cut) shorten() error {
	l := c.log
	if l.Err() != nil || !c.restart && c.offset >= l.End() {
		return nil
	}
	l.mu.Lock()
	l.seal()
	l.mu.Unlock()
	if _, _, err := l.save(); err != nil {
		return err
	}
	c.aside = c.offset < l.Committed()
	err := c.apply()
	if _, damage := errors.AsType[*CorruptError](err); damage {
		_ = l.stop(err)
		return nil
	}
	return err
}

func (c *cut) apply() error {
	l, budget := c.log, c.log.store.engine.producers
	l.mu.Lock()
	segments, snapshot := slices.Clone(l.segments), c.producers
	if !c.restart {
		snapshot = l.producers.AppendTo(nil)
	}
	l.mu.Unlock()

	// A copy is worked on, so that an error leaves the log as it was.
	var producers producer.Table
	defer func() { producers.Clear(budget) }()
	if err := producers.Load(snapshot, budget); err != nil {
		return &CorruptError{Path: l.dir(), Err: err}
	}
	kept, end := 0, index.Entry{Offset: c.offset}
	if !c.restart {
		var err error
		if kept, end, err = c.locate(segments); err != nil {
			return err
		}
		if err = c.recallProducers(&producers, segments); err != nil {
			return err
		}
	}

	l.indexing.Lock()
	defer l.indexing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers, producers = producers, l.producers
	c.dropped, l.segments = segments[kept:], l.segments[:kept:kept]
	for _, s := range c.dropped {
		s.endAt(index.Entry{Offset: s.base})
	}
	if end.Position > 0 {
		segments[kept-1].endAt(end)
	}
	if l.epochs.cut(c.offset); c.restart {
		l.epochs = nil
		l.start.Store(c.offset)
		l.committed.Store(c.offset)
	}
	l.start.Store(min(l.Start(), c.offset))
	l.committed.Store(min(l.Committed(), c.offset))
	l.durable.Store(c.offset)
	l.end.Store(c.offset)
	l.wantedStart = l.Start()
	l.version++
	return nil
}

// locate returns how many segments keep any bytes and, if the last of them loses some, where it now ends.
func (c *cut) locate(segments []*segment) (kept int, end index.Entry, err error) {
	for kept < len(segments) && segments[kept].base < c.offset {
		kept++
	}
	if kept == 0 || segments[kept-1].end <= c.offset {
		return kept, end, nil
	}
	s := segments[kept-1]
	scan, maxTimestamp, err := s.scanFrom(c.offset)
	if err != nil {
		return 0, end, err
	}
	defer scan.close()
	for scan.next() && scan.header.LastOffset() < c.offset {
		maxTimestamp = max(maxTimestamp, scan.header.MaxTimestamp())
	}
	if scan.header != nil {
		c.offset = min(c.offset, scan.header.BaseOffset()) // A batch goes whole, or not at all.
	}
	if scan.at == 0 {
		kept--
	}
	return kept, index.Entry{Offset: c.offset, Position: scan.at, MaxTimestamp: maxTimestamp}, scan.err
}

// scanFrom returns a scanner of a finished segment that stands at or before an offset, and the largest timestamp before it.
func (s *segment) scanFrom(offset int64) (*scanner, int64, error) {
	entry, err := s.floor(func(e index.Entry) bool { return e.Offset <= offset }, true)
	if err != nil {
		return nil, 0, err
	}
	s.log.mu.Lock()
	end := s.durableMark()
	s.log.mu.Unlock()
	return s.scan(entry, end, true), entry.MaxTimestamp, nil
}

// recallProducers cuts a table. A producer that loses every batch that was remembered of it has most often just begun,
// which its first dropped batch shows. Only for the others is the log searched, from its newest segment back.
func (c *cut) recallProducers(table *producer.Table, segments []*segment) error {
	e := c.log.store.engine
	wanted, seen := map[int64]bool{}, map[int64]bool{}
	for _, id := range table.Cut(c.offset, e.producers) {
		wanted[id] = true
	}
	for _, s := range segments {
		if len(wanted) == 0 || s.end <= c.offset {
			continue
		}
		err := s.eachHeader(c.offset, s.end, func(b batch.Batch) {
			if id := b.ProducerID(); wanted[id] && !seen[id] {
				if seen[id] = true; b.BaseSequence() == 0 && b.ProducerEpoch() == 0 {
					delete(wanted, id)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(segments) {
		if len(wanted) == 0 || s.base >= c.offset {
			continue
		}
		clear(seen)
		err := s.eachHeader(s.base, c.offset, func(b batch.Batch) {
			if wanted[b.ProducerID()] {
				seen[b.ProducerID()] = true
				table.Record(b, e.producers, e.now())
			}
		})
		if err != nil {
			return err
		}
		for id := range seen {
			delete(wanted, id)
		}
	}
	for id := range wanted {
		table.Forgive(id)
	}
	return nil
}

func (s *segment) eachHeader(from, to int64, visit func(batch.Batch)) error {
	scan, _, err := s.scanFrom(from)
	if err != nil {
		return err
	}
	defer scan.close()
	for scan.next() && scan.header.BaseOffset() < to {
		if scan.header.BaseOffset() >= from {
			visit(scan.header)
		}
	}
	return scan.err
}

// endAt shortens a finished segment. Those who were reading beyond its new end get errCut.
func (s *segment) endAt(end index.Entry) {
	s.tail.Reset(&s.log.store.engine.memory.pool, end.Position, nil)
	s.end, s.durableEnd, s.maxTimestamp = end.Offset, end.Offset, end.MaxTimestamp
	s.taken, s.durable, s.written, s.shedTo = end.Position, end.Position, end.Position, end.Position
	s.resetIndex()
}

// removeFiles must be done before an append can make a segment of the same name.
func (c *cut) removeFiles() error {
	st := c.log.store
	if len(c.dropped) == 0 || c.log.deleted() {
		return nil
	}
	var err error
	for _, s := range c.dropped {
		if c.aside {
			err = errors.Join(err, ignoreMissing(st.fs.Rename(s.path(logSuffix), s.path(logSuffix)+asideSuffix)))
		}
		err = errors.Join(err, st.removeIfThere(s.path(indexSuffix)), st.removeIfThere(s.path(logSuffix)))
	}
	return errors.Join(err, ignoreMissing(st.fs.SyncDir(c.log.dir())))
}
