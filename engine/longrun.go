package engine

// longRunWriters is how many long runs a directory syncs at once.
const longRunWriters = 8

// longRun is a stretch of a segment that is too long to be worth writing twice. Its whole blocks are synced in the
// segment's own file. The next round then carries its last partial block, which tells recovery that the rest is there.
type longRun struct {
	state runState
	end   mark
}

type runState uint8

const (
	runNone runState = iota
	runSyncing
	runSynced
)

func (l *Log) syncLongRun() {
	if !l.store.persist(l.writeLongRun) {
		return
	}
	l.mu.Lock()
	l.run.state = runSynced
	if !l.uncommitted {
		l.uncommitted = true
		l.store.addUncommitted(l)
	}
	l.mu.Unlock()
	l.store.commitWanted.raise()
}

func (l *Log) writeLongRun() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.deleted() {
		return nil
	}
	l.mu.Lock()
	s := l.run.end.segment
	l.run.end = mark{segment: s, position: s.size(), offset: s.end} // It may have grown while it waited.
	upTo := l.run.end.position
	l.mu.Unlock()
	if err := s.write(upTo); err != nil {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	return l.store.syncDir()
}
