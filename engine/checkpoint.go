package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine/journal"
	"penstock/engine/manifest"
)

const (
	// checkpointSeconds is the longest that an append waits for a checkpoint.
	checkpointSeconds = 60
	// maxGiveWaySeconds is the longest that cuts can put one off.
	maxGiveWaySeconds = 10
)

// checkpointer's goroutine is the only one that writes the manifest or takes segments out of a log.
type checkpointer struct {
	checkpointWanted signal
	checkpointDue    atomic.Bool
	startsDue        atomic.Bool
	deletionsDue     atomic.Bool
	appendedAtCut    atomic.Int64 // The store's reserved bytes when the last checkpoint began.
	secondsAtCut     atomic.Int64
	givesWayUntil    atomic.Int64 // In Engine.seconds. Zero until a checkpoint is put off.

	replayFrom journal.Position
}

// checkpointLoop outlives a failure of the store, as cuts must still be answered.
func (s *store) checkpointLoop() {
	e := s.engine
	retention := time.NewTicker(e.opts.RetentionInterval)
	defer retention.Stop()
	for {
		retentionDue := false
		select {
		case <-e.ctx.Done():
			return
		case <-retention.C:
			retentionDue = true
		case <-s.checkpointWanted:
		case <-s.cuts.retry():
		}
		if s.makeCuts(); s.err() != nil {
			continue
		}
		if retentionDue {
			s.enforceRetention()
		}
		if s.deletionsDue.Swap(false) {
			s.buryDeleted()
		}
		if s.startsDue.Swap(false) {
			s.advanceStarts()
		}
		if s.needsCheckpoint() && !s.mustGiveWay() && s.checkpoint() != nil {
			e.sleep(retryInterval)
		}
	}
}

// considerCheckpoint reports whether the checkpointer has work.
func (s *store) considerCheckpoint() bool {
	due := s.needsCheckpoint() || s.startsDue.Load()
	if due {
		s.checkpointWanted.raise()
	}
	return due
}

// mustGiveWay reports whether a checkpoint is in the way of a failover. One that the journal waits for goes on, and
// so does one that has been put off for long.
func (s *store) mustGiveWay() bool {
	if s.engine.closing() || s.journal.Backlog() >= s.space.maxJournal/4*3 || !s.cuts.urgent() {
		return false
	}
	now := s.engine.seconds.Load()
	s.givesWayUntil.CompareAndSwap(0, now+maxGiveWaySeconds)
	return now < s.givesWayUntil.Load()
}

// needsCheckpoint bounds what a recovery reads: the journal, and the long runs that bypassed it.
func (s *store) needsCheckpoint() bool {
	appended, backlog := s.space.reserved.Load()-s.appendedAtCut.Load(), s.journal.Backlog()
	return s.checkpointDue.Load() || max(appended, backlog) > s.space.maxJournal/5*2 ||
		appended > 0 && s.engine.seconds.Load()-s.secondsAtCut.Load() >= checkpointSeconds
}

// savedLog is what a checkpoint has recorded of a log, to be noted once it has committed.
type savedLog struct {
	log       *Log
	version   uint64
	committed int64
	ends      []savedEnd
}

type savedEnd struct {
	segment *segment
	size    int64
	sealed  bool
}

// checkpoint records every changed log, and then frees the journal up to where it stood beforehand. It records each
// log as of its end and syncs that much itself, so it never waits for the journal, which may be waiting for it.
func (s *store) checkpoint() error {
	s.checkpointDue.Store(false)
	appended, gone := s.space.reserved.Load(), s.reaper.goneLogs()
	cut := s.journal.End()

	afresh := s.manifest.Bloated()
	update := s.manifest.Begin(afresh)
	defer update.Close()
	saved, whole, err := s.saveLogs(update, afresh)
	if !whole { // What it has done is kept. The journal is too, and would bring back a log that the manifest forgot.
		cut, gone = s.replayFrom, nil
		s.checkpointDue.Store(true)
	}
	for _, l := range gone {
		l.putState(update, nil)
	}
	if err == nil {
		err = s.syncDir()
	}
	if err == nil {
		err = s.commitManifest(update, cut)
	}
	if s.check(err) != nil {
		s.checkpointDue.Store(true)
		return err
	}
	if whole {
		s.reaper.forgetGone(len(gone))
		s.engine.forget(gone)
		s.appendedAtCut.Store(appended)
		s.secondsAtCut.Store(s.engine.seconds.Load())
		s.givesWayUntil.Store(0)
		err = s.check(s.journal.Release(cut))
	}
	for _, l := range saved {
		l.note()
	}
	return err
}

func (s *store) commitManifest(update *manifest.Update, replayFrom journal.Position) error {
	if err := s.err(); err != nil {
		return err
	}
	err := update.Commit(head{secret: s.secret, serials: s.serials.Load(), replay: replayFrom}.encode())
	if err == nil {
		s.replayFrom = replayFrom
	}
	if s.manifest.Bloated() { // Cuts and starts add to it even while nothing is appended.
		s.checkpointDue.Store(true)
	}
	return err
}

// commitLogs records some logs, and leaves the journal as it is.
func (s *store) commitLogs(logs []*Log) error {
	update := s.manifest.Begin(false)
	defer update.Close()
	var saved []savedLog
	for _, l := range logs {
		state, done, err := l.save()
		if err != nil {
			return err
		}
		l.putState(update, state)
		saved = append(saved, done)
	}
	if err := s.syncDir(); err != nil {
		return err
	}
	if err := s.commitManifest(update, s.replayFrom); err != nil {
		return err
	}
	for _, l := range saved {
		l.note()
	}
	return nil
}

// saveLogs gives way to cuts, unless it must save all, and reports whether it got to the end.
func (s *store) saveLogs(update *manifest.Update, all bool) (saved []savedLog, whole bool, err error) {
	var mu sync.Mutex
	var gaveWay atomic.Bool
	err = eachLog(s.allLogs(), func(l *Log) (err error) {
		if !l.needsSaving(all) {
			return nil
		}
		if !all && (gaveWay.Load() || s.mustGiveWay()) {
			gaveWay.Store(true)
			return nil
		}
		var state []byte
		var done savedLog
		if s.paced(func() { state, done, err = l.save() }); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		l.putState(update, state)
		saved = append(saved, done)
		return nil
	})
	return saved, !gaveWay.Load(), err
}

// needsSaving leaves out a log that has never changed: it has no trace on disk.
func (l *Log) needsSaving(evenUnchanged bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version != l.savedVersion || l.Committed() != l.savedCommitted || evenUnchanged && l.inManifest
}

// save encodes the log's state, and syncs the files that it describes.
func (l *Log) save() (state []byte, saved savedLog, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	saved = savedLog{log: l, version: l.version, committed: l.Committed()}
	if l.deleted() {
		l.mu.Unlock()
		return l.appendIdentity(nil, true), saved, nil
	}
	state = l.appendState(make([]byte, 0, 8<<10))
	for _, s := range l.suffix(func(s *segment) bool { return s.saved }) {
		saved.ends = append(saved.ends, savedEnd{segment: s, size: s.size(), sealed: s.sealed})
	}
	l.mu.Unlock()
	for _, end := range saved.ends {
		if err := end.segment.write(end.size); err != nil {
			return nil, saved, err
		}
		if err := end.segment.sync(); err != nil {
			return nil, saved, err
		}
	}
	return state, saved, nil
}

func (s savedLog) note() {
	l := s.log
	l.mu.Lock()
	l.savedVersion, l.savedCommitted, l.inManifest = s.version, s.committed, true
	for _, end := range s.ends {
		end.segment.saved = end.sealed
	}
	l.mu.Unlock()
	// Only entries below a checkpoint go to the index's file, as no crash can take those batches back.
	for _, end := range s.ends {
		end.segment.spillIndex(end.size)
	}
	l.store.engine.memory.relieve()
}
