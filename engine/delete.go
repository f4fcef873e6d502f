package engine

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"penstock/engine/index"
)

// Delete ends the log at once, and removes its files in the background. Spans that were read before stay readable.
// After a crash soon afterwards the log may be back, perhaps damaged: the caller then deletes it again.
func (l *Log) Delete() {
	l.mu.Lock()
	l.failure.Store(&ErrDeleted)
	l.version++
	l.mu.Unlock()
	l.store.engine.depart(l)
	l.notify()
	l.store.deletionsDue.Store(true)
	l.store.checkpointWanted.raise()
}

// SetAside is Delete, except that the log's folder is renamed and left for an operator. It lacks the newest
// records, if those had only reached the journal.
func (l *Log) SetAside() {
	l.setAside.Store(true)
	l.Delete()
}

func (l *Log) deleted() bool { return l.failure.Load() == &ErrDeleted }

// buryDeleted hands the deleted logs to the reaper.
func (s *store) buryDeleted() {
	var logs []*Log
	for _, l := range s.allLogs() {
		if l.deleted() && !l.buried {
			l.buried, logs = true, append(logs, l)
		}
	}
	if len(logs) == 0 {
		return
	}
	update := s.manifest.Begin(false)
	defer update.Close()
	for _, l := range logs {
		update.Put(stateKey(l.serial), l.appendIdentity(nil, true))
	}
	// The files go even if this finds the disk full, since that is how it gets space.
	if _ = s.check(s.commitManifest(update, s.replayFrom)); s.err() != nil {
		return
	}
	for _, l := range logs {
		s.reaper.addLog(l)
	}
}

// maxGoneLogs is how many removed logs may wait for a checkpoint to take them out of the manifest.
const maxGoneLogs = 1024

// reaper removes the files of segments that have left their log, each once its last reader is done.
type reaper struct {
	wanted  signal
	working sync.Mutex // Held while files are removed.

	mu       sync.Mutex
	segments []*segment
	logs     []*Log // Deleted, and waiting for their segments to go.
	gone     []*Log // Without files, but still in the manifest.
}

func (r *reaper) add(segments []*segment) {
	r.mu.Lock()
	r.segments = append(r.segments, segments...)
	r.mu.Unlock()
	r.wanted.raise()
}

func (r *reaper) addLog(l *Log) {
	l.mu.Lock()
	segments := l.segments
	l.segments = nil
	l.rest()
	l.producers.Clear(l.store.engine.producers)
	l.mu.Unlock()

	r.mu.Lock()
	r.segments, r.logs = append(r.segments, segments...), append(r.logs, l)
	r.mu.Unlock()
	r.wanted.raise()
}

// disown empties and returns a log's segments that end beyond an offset, and whose files still wait for readers.
// The log is going back to that offset, and may use their names again. The caller must remove the files.
func (r *reaper) disown(l *Log, offset int64) (segments []*segment) {
	r.working.Lock()
	defer r.working.Unlock()
	l.indexing.Lock()
	defer l.indexing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.segments {
		if s.log == l && s.size() > 0 && s.end > offset {
			s.endAt(index.Entry{Offset: s.base})
			segments = append(segments, s)
		}
	}
	return segments
}

func (r *reaper) goneLogs() []*Log {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.gone)
}

func (r *reaper) forgetGone(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gone = slices.Delete(r.gone, 0, n)
}

func (s *store) reapLoop() {
	for s.reaper.wanted.wait(s.engine.ctx) {
		for !s.reap() && s.err() == nil && s.engine.sleep(retryInterval) {
		}
	}
}

// reap reports whether nothing is left waiting.
func (s *store) reap() bool {
	r := &s.reaper
	r.working.Lock()
	defer r.working.Unlock()
	r.mu.Lock()
	segments, logs := r.segments, r.logs
	r.segments, r.logs = nil, nil
	r.mu.Unlock()

	busy, gone := map[*Log]bool{}, map[*Log]bool{}
	segments = slices.DeleteFunc(segments, func(seg *segment) bool {
		removed := seg.readers.Load() == 0 && s.check(seg.remove()) == nil
		busy[seg.log] = busy[seg.log] || !removed
		return removed
	})
	logs = slices.DeleteFunc(logs, func(l *Log) bool {
		if !busy[l] && s.check(l.removeDir()) == nil {
			gone[l] = true
		}
		return gone[l]
	})
	if len(gone) > 0 {
		s.removeLogs(gone)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.segments, r.logs = append(r.segments, segments...), append(r.logs, logs...)
	for l := range gone {
		r.gone = append(r.gone, l)
	}
	if len(r.gone) > maxGoneLogs {
		s.checkpointDue.Store(true)
	}
	return len(r.segments)+len(r.logs) == 0
}

func (s *segment) remove() (err error) {
	s.discard()
	st := s.log.store
	if s.outreaches(1) || s.log.setAside.Load() { // A cut removes the files of the segments that it empties.
		return nil
	}
	st.paced(func() {
		err = errors.Join(st.removeIfThere(s.path(indexSuffix)), st.removeIfThere(s.path(logSuffix)))
	})
	return err
}

// discard closes the segment's files and frees its memory. Nobody may be reading it.
func (s *segment) discard() {
	l := s.log
	l.writing.Lock()
	defer l.writing.Unlock()
	s.closeWriter()
	s.settleOverhead()
	l.store.engine.files.closeReader(s)
	l.mu.Lock()
	defer l.mu.Unlock()
	s.tail.Reset(&l.store.engine.memory.pool, s.size(), nil)
	l.store.space.settle(s.size() - s.written)
	s.written = s.size()
}

func (l *Log) removeDir() error {
	st := l.store
	if l.setAside.Load() {
		defer st.dirChanged.Store(true)
		return ignoreMissing(st.fs.Rename(l.dir(), l.dir()+asideSuffix))
	}
	entries, err := st.fs.List(l.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		err = errors.Join(err, st.removeIfThere(filepath.Join(l.dir(), e.Name)))
	}
	if err == nil {
		err = st.removeIfThere(l.dir())
	}
	st.dirChanged.Store(true)
	return err
}

func (s *store) removeIfThere(path string) error { return ignoreMissing(s.fs.Remove(path)) }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
