package engine

import (
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine/disk"
	"penstock/engine/journal"
	"penstock/engine/manifest"
)

// retryInterval is the pause after a write has failed for want of space or descriptors.
const retryInterval = 50 * time.Millisecond

// store is one directory: its logs, and the journal and manifest that they share. It fails as a whole.
type store struct {
	engine     *Engine
	fs         disk.FS
	logger     *slog.Logger
	dir        string
	journalDir string
	secret     uint64
	serials    atomic.Uint64 // The last one given to a log or a segment.
	failure    atomic.Pointer[error]
	recovering bool // True until the goroutines start.

	journal   *journal.Journal
	manifest  *manifest.Manifest
	space     space
	pacer     pacer
	readTurns readTurns
	stirred   signal

	committer
	checkpointer
	longRuns queue
	flushes  queue
	reaper   reaper
	cuts     cuts

	dirMu      sync.Mutex
	dirChanged atomic.Bool // A log's directory was made or removed since dir was last synced.

	mu   sync.Mutex
	logs []*Log // Deleted ones too, until their files are gone. Elements are never overwritten.
}

func newStore(e *Engine, i int) *store {
	o := e.opts
	s := &store{engine: e, fs: o.FS, dir: o.Dirs[i], journalDir: filepath.Join(o.Dirs[i], "journal"), recovering: true}
	if len(o.JournalDirs) > 0 {
		s.journalDir = o.JournalDirs[i]
	}
	s.logger = o.Logger.With("dir", s.dir)
	s.manifest = manifest.New(s.fs, s.manifestDir(), FormatVersion)
	s.commitWanted, s.checkpointWanted, s.reaper.wanted = newSignal(), newSignal(), newSignal()
	s.longRuns.ready, s.flushes.ready, s.stirred = newSignal(), newSignal(), newSignal()
	return s
}

func (s *store) manifestDir() string { return filepath.Join(s.dir, "manifest") }

func (s *store) start() {
	s.recovering = false
	e := s.engine
	e.workers.Go(s.commitLoop)
	e.workers.Go(s.checkpointLoop)
	e.workers.Go(s.reapLoop)
	e.workers.Go(s.scrubLoop)
	for range longRunWriters {
		e.workers.Go(func() { s.longRuns.serve(e.ctx, (*Log).syncLongRun) })
	}
	for range flushWriters {
		e.workers.Go(func() { s.flushes.serve(e.ctx, (*Log).flushTail) })
	}
	e.workers.Go(s.tickLoop)
}

// close runs once the goroutines have ended.
func (s *store) close() error {
	if s.err() != nil {
		return s.err()
	}
	s.buryDeleted()
	s.reap()
	if err := s.checkpoint(); err != nil {
		return fmt.Errorf("last checkpoint of %s: %w; the next start recovers from the journal", s.dir, err)
	}
	return eachLog(s.allLogs(), (*Log).writeRemainder)
}

// release closes all files and frees all memory.
func (s *store) release() {
	for _, seg := range s.reaper.segments {
		seg.discard()
	}
	for _, l := range s.allLogs() {
		for _, seg := range l.segments {
			seg.discard()
		}
	}
	if s.journal != nil {
		_ = s.journal.Close() // Its rounds are synced already.
	}
}

func (s *store) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// check fails the store, unless err is one that passes. It returns err.
func (s *store) check(err error) error {
	if err == nil || disk.IsTransient(err) {
		if disk.IsFull(err) {
			s.dropBallast()
		}
		return err
	}
	failure := fmt.Errorf("%w: directory %s has failed: %w; check the device, then restart", ErrOffline, s.dir, err)
	if s.failure.CompareAndSwap(nil, &failure) {
		s.logger.Error("directory has failed, and its partitions are offline until a restart", "cause", err)
		for _, l := range s.allLogs() {
			l.notify()
		}
		s.engine.storeFailed(failure)
		s.checkpointWanted.raise() // For the cuts that wait.
	}
	return err
}

// persist repeats a write while it lacks space or descriptors, and reports whether it succeeded.
func (s *store) persist(write func() error) bool {
	for s.err() == nil {
		if s.check(write()) == nil {
			return true
		}
		if !s.engine.sleep(retryInterval) {
			break
		}
	}
	return false
}

func (s *store) addLog(serial, lineage uint64, id LogID, topic string) *Log {
	l := &Log{store: s, serial: serial, lineage: lineage, id: id, topic: topic, config: keepEverything}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs = append(s.logs, l)
	return l
}

func (s *store) removeLogs(gone map[*Log]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs = slices.DeleteFunc(slices.Clone(s.logs), func(l *Log) bool { return gone[l] })
}

// allLogs returns a view that the caller must not change.
func (s *store) allLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs
}

// load ranks stores for a new log: lower is better.
func (s *store) load() int {
	if s.err() != nil {
		return math.MaxInt
	}
	if !s.space.hasRoom() {
		return math.MaxInt32 + len(s.allLogs())
	}
	return len(s.allLogs())
}

// syncDir makes durable the names of the log directories that were made or removed before the call.
func (s *store) syncDir() error {
	s.dirMu.Lock()
	defer s.dirMu.Unlock()
	if !s.dirChanged.Swap(false) {
		return s.err()
	}
	err := s.check(s.fs.SyncDir(s.dir))
	if err != nil {
		s.dirChanged.Store(true)
	}
	return err
}
