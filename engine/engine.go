// Package engine keeps logs of record batches on disk, and says when they are durable.
//
// An append copies a batch to its log's tail, in memory. From there it becomes durable by one of two ways: a round
// of the directory's journal (commit.go), or, as part of a long run, a sync of its own segment (longrun.go).
// Segments are written later, in whole blocks, each block once (writer.go). A checkpoint syncs them and records
// every changed log in the manifest, last partial block included, which frees the journal (checkpoint.go).
//
// A replica also copies batches (replicate.go), feeds them to others (cursor.go) and cuts its log (cut.go).
//
// Locks, outermost first: reaper.working, Log.indexing, Log.writing, files.mu, Log.mu, and then any one of the others.
// No I/O happens under Log.mu.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"penstock/engine/disk"
	"penstock/engine/producer"
)

// FormatVersion is the version of the manifest, the journal and the indexes.
const FormatVersion = 1

// Options configure an Engine. Zero values get defaults.
type Options struct {
	FS          disk.FS
	Dirs        []string
	JournalDirs []string // None, or one for each of Dirs.

	NoSync     bool // Durable then means written: it survives the process, but not a power cut.
	Buffered   bool // Write segments through the page cache.
	AcceptLoss bool // Give up damaged data at start, instead of stopping.

	TailBytes    int64 // Memory for the tails of all logs.
	LongRunBytes int   // An unsynced run of this size skips the journal.
	OpenFiles    int   // Descriptors, for all purposes.
	MaxProducers int   // Producer states, over all logs.
	MinFreeBytes int64 // Appends are refused before they would leave less. Zero goes by the volume's size.

	RetentionInterval time.Duration
	ProducerExpiry    time.Duration
	ScrubInterval     time.Duration // How often each segment is read back. Zero is 2,016 RetentionIntervals, or a week at most.

	Logger *slog.Logger
	Now    func() time.Time
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, disk.OS)
	o.TailBytes = cmp.Or(o.TailBytes, 256<<20)
	o.LongRunBytes = max(cmp.Or(o.LongRunBytes, 256<<10), 2*disk.BlockSize)
	o.OpenFiles = cmp.Or(o.OpenFiles, 512)
	o.MaxProducers = cmp.Or(o.MaxProducers, 1<<20)
	o.RetentionInterval = cmp.Or(o.RetentionInterval, 5*time.Minute)
	o.ScrubInterval = cmp.Or(o.ScrubInterval, 2016*min(o.RetentionInterval, 5*time.Minute))
	o.ProducerExpiry = cmp.Or(o.ProducerExpiry, 24*time.Hour)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

// Engine is the logs of one node, over one or more directories. It is safe for concurrent use.
type Engine struct {
	opts      Options
	stores    []*store
	memory    memory
	files     files
	producers *producer.Budget
	seconds   atomic.Int64 // Since Open: a clock that costs nothing to read.
	failed    chan error

	ctx     context.Context // Done once Close is called.
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	logs     map[LogID]*Log
	departed map[LogID][]*Log // Deleted, but not yet without a trace on disk.
}

// Open recovers the logs in the directories, and formats those that are empty. If one cannot be opened, the error is a [DirError].
func Open(o Options) (*Engine, error) {
	o = o.withDefaults()
	e := &Engine{opts: o, producers: producer.NewBudget(o.MaxProducers), failed: make(chan error, 1)}
	e.logs, e.departed = map[LogID]*Log{}, map[LogID][]*Log{}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.memory.init(e)
	e.files.init(o.OpenFiles, len(o.Dirs))
	var opening errgroup.Group
	for i := range o.Dirs {
		e.stores = append(e.stores, newStore(e, i))
	}
	for _, s := range e.stores {
		opening.Go(s.open)
	}
	err := opening.Wait()
	if err == nil {
		err = e.adoptRecovered()
	}
	if err != nil {
		e.cancel()
		e.release()
		return nil, err
	}
	for _, s := range e.stores {
		s.start()
	}
	e.workers.Go(e.memory.reclaimLoop)
	e.every(time.Second, e.housekeep)
	return e, nil
}

// Close makes all that was appended durable, and leaves nothing for the next start to replay.
// Nothing else may be running, and every Span must have been released.
func (e *Engine) Close() error {
	e.cancel()
	e.workers.Wait()
	var closing errgroup.Group
	for _, s := range e.stores {
		closing.Go(s.close)
	}
	err := closing.Wait()
	e.release()
	return err
}

func (e *Engine) release() {
	for _, s := range e.stores {
		s.release()
	}
	e.memory.pool.Close()
}

// DirStatus describes one of Options.Dirs.
type DirStatus struct {
	Path                    string
	Err                     error // Wraps ErrOffline once the directory has failed.
	TotalBytes, UsableBytes int64 // Of its volume, as measured in the last few seconds or before it failed.
}

// Dirs describes the directories, in the order of Options.Dirs. It does no I/O.
func (e *Engine) Dirs() []DirStatus {
	dirs := make([]DirStatus, len(e.stores))
	for i, s := range e.stores {
		volume := s.space.volume.Load()
		dirs[i] = DirStatus{Path: s.dir, Err: s.err(), TotalBytes: volume.Total, UsableBytes: volume.Free}
	}
	return dirs
}

// Failed delivers an error once every directory has failed.
func (e *Engine) Failed() <-chan error { return e.failed }

func (e *Engine) storeFailed(err error) {
	if !slices.ContainsFunc(e.stores, func(s *store) bool { return s.err() == nil }) {
		select {
		case e.failed <- err:
		default:
		}
	}
}

// Log returns a log, made in the directory with the fewest if it is new, and sets its config. It does no I/O:
// an empty log has no files. A recovered log that is never asked for is kept as it is.
func (e *Engine) Log(id LogID, topic string, c LogConfig) *Log {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.logs[id]
	if l == nil {
		s := slices.MinFunc(e.stores, func(a, b *store) int { return cmp.Compare(a.load(), b.load()) })
		l = e.makeLog(s, id, topic)
		e.logs[id] = l
	}
	l.mu.Lock()
	l.config = c
	l.mu.Unlock()
	return l
}

// Logs returns every log that is not deleted, in no order.
func (e *Engine) Logs() []*Log {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.logs))
}

// Commit starts making what has been appended durable. It does not wait: see [Log.Observe].
func (e *Engine) Commit() {
	for _, s := range e.stores {
		if s.hasUncommitted.Load() {
			s.commitWanted.raise()
		}
	}
}

// Congested reports whether appends should wait for the disks to catch up. If so, wake is called when to ask again.
func (e *Engine) Congested(wake func()) bool { return e.memory.congested(e.memory.budget, wake) }

// housekeep gives back what idle logs hold. It is all that wakes an idle engine between checks of retention.
func (e *Engine) housekeep() {
	now := e.seconds.Add(1)
	e.memory.expire(now)
	for _, s := range e.stores {
		s.stirred.raise()
	}
	if now%idleSeconds == 0 {
		e.files.closeUnused()
		e.memory.pool.Trim()
	}
}

func (e *Engine) now() int64 { return e.opts.Now().UnixMilli() }

func (e *Engine) closing() bool { return e.ctx.Err() != nil }

// every runs a job at intervals, until Close.
func (e *Engine) every(interval time.Duration, job func()) {
	e.workers.Go(func() {
		for e.sleep(interval) {
			job()
		}
	})
}

// sleep reports false if Close cut it short.
func (e *Engine) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-e.ctx.Done():
		return false
	}
}

// signal tells one goroutine that it has work. Signals that it has not yet seen are merged.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false once ctx is done.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
