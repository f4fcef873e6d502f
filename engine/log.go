package engine

import (
	"fmt"
	"math"
	"path/filepath"
	"sort"
	"sync"
	"sync/atomic"

	"penstock/engine/batch"
	"penstock/engine/producer"
)

// LogID names a log for good: a topic that is made again has a new id.
type LogID struct {
	Topic     [16]byte
	Partition int32
}

// LogConfig is a topic's settings, as Kafka defines them. A negative retention keeps everything.
type LogConfig struct {
	SegmentBytes   int64
	SegmentMs      int64
	RetentionBytes int64
	RetentionMs    int64
}

// maxSegmentBytes keeps positions within 32 bits.
const maxSegmentBytes = math.MaxInt32

var keepEverything = LogConfig{SegmentBytes: maxSegmentBytes, SegmentMs: math.MaxInt64, RetentionBytes: -1, RetentionMs: -1}

// Log is one partition's batches. It is safe for concurrent use.
type Log struct {
	store   *store
	serial  uint64 // Unique in the store. Names the directory, and the log in the journal and the manifest.
	lineage uint64 // Shared with the deleted logs of the same id that it must prevail over.
	id      LogID
	topic   string

	// Changed under mu, and read without. Invariant: start <= committed <= durable <= end.
	start, durable, end atomic.Int64
	committed           atomic.Int64 // Raised without mu.
	failure             atomic.Pointer[error]
	observer            atomic.Pointer[func()]

	indexing sync.Mutex  // Held to load or spill an index.
	writing  sync.Mutex  // Held to change the log's files, so that each has one writer.
	hasDir   bool        // Guarded by writing.
	setAside atomic.Bool // It is deleted, but its folder is to be kept.
	buried   bool        // Handed to the reaper. Owned by the checkpointer.
	damage   error       // Found by recovery.

	mu             sync.Mutex
	config         LogConfig
	segments       []*segment // Oldest first. None is empty, and all but the last are sealed.
	lastSegment    uint64     // The highest id used, which outlives the segment.
	epochs         epochs
	producers      producer.Table
	version        uint64 // Counts the changes that a checkpoint must record...
	savedVersion   uint64 // ...and those that one has.
	savedCommitted int64
	inManifest     bool
	wantedStart    int64       // Start is to move here.
	suspected      atomic.Bool // A check that a follower asked for is running.
	uncommitted    bool        // It is in the store's list for the next round.
	run            longRun
	flush          flushState
	appendedAt     int64 // In Engine.seconds.
	cacheUntil     int64 // Likewise: until then, someone is likely to read what is written.
}

// ID returns the log's id.
func (l *Log) ID() LogID { return l.id }

// Name returns the topic's name and the partition's number.
func (l *Log) Name() string { return fmt.Sprintf("%s-%d", l.topic, l.id.Partition) }

// Start returns the first offset that is kept.
func (l *Log) Start() int64 { return l.start.Load() }

// Durable returns the offset below which everything is on disk.
func (l *Log) Durable() int64 { return l.durable.Load() }

// End returns the offset that the next record will get.
func (l *Log) End() int64 { return l.end.Load() }

// Err returns nil, ErrDeleted, or an error that wraps ErrOffline. It never goes back to nil.
func (l *Log) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return l.store.err()
}

// Repairable reports whether the log is damaged in a directory that works, so that an empty one could take its place.
func (l *Log) Repairable() bool {
	return l.failure.Load() != nil && !l.deleted() && l.store.err() == nil
}

// Dir returns the one of Options.Dirs that holds the log.
func (l *Log) Dir() string { return l.store.dir }

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size()
}

func (l *Log) size() (bytes int64) {
	for _, s := range l.segments {
		bytes += s.size()
	}
	return bytes
}

// Observe sets the function that is called, with no lock held, after Durable, Start or Err has changed.
// It must not block.
func (l *Log) Observe(changed func()) { l.observer.Store(&changed) }

func (l *Log) notify() {
	if changed := l.observer.Load(); changed != nil && *changed != nil {
		(*changed)()
	}
}

// Append gives b its offsets and epoch, and copies it to the log. It is on disk once Durable has passed its last
// offset; call [Engine.Commit] to get there. A batch that the log holds already gets the first one's figures.
func (l *Log) Append(b batch.Batch, leaderEpoch int32, now int64) (producer.Stored, error) {
	defer escalate()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return producer.Stored{}, err
	}
	if int64(len(b)) > min(l.config.SegmentBytes, maxSegmentBytes) {
		return producer.Stored{}, ErrTooLarge
	}
	e := l.store.engine
	if original, duplicate, err := l.producers.Admit(b, e.producers, now); duplicate || err != nil {
		return original, err
	}
	b.SetBaseOffset(l.End())
	b.SetLeaderEpoch(leaderEpoch)
	if err := l.add(b, now); err != nil {
		return producer.Stored{}, err
	}
	return producer.Stored{BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Timestamp: b.MaxTimestamp()}, nil
}

// add stores a batch that has its offsets.
func (l *Log) add(b batch.Batch, now int64) error {
	s, cost := l.active(), int64(len(b))
	roll := s == nil || l.mustRoll(s, b, now)
	if roll {
		cost += segmentOverhead
	}
	if !l.store.space.reserve(cost) {
		return ErrFull
	}
	if roll {
		s = l.roll(l.store.serials.Add(1), b.BaseOffset(), now)
	}
	l.account(s, b, s.size(), now)
	l.extend(s, b, b.LastOffset()+1, now)
	if !l.uncommitted {
		l.uncommitted = true
		l.store.addUncommitted(l)
	}
	return nil
}

// account derives all that the log knows of a batch from its header. Appends and recovery share it.
func (l *Log) account(s *segment, header batch.Batch, position, now int64) {
	s.index.Note(s.boundary(header.BaseOffset(), position))
	s.maxTimestamp = max(s.maxTimestamp, header.MaxTimestamp())
	l.epochs.note(header.LeaderEpoch(), header.BaseOffset())
	l.producers.Record(header, l.store.engine.producers, now)
}

// extend adds whole batches, which end before offset end, to the active segment.
func (l *Log) extend(s *segment, batches []byte, end, now int64) {
	e := l.store.engine
	l.wake()
	s.tail.Append(&e.memory.pool, batches, int(l.flushThreshold()/4))
	s.end, s.modifiedAt = end, now
	l.end.Store(end)
	l.appendedAt = e.seconds.Load()
	l.version++
	e.memory.check()
}

func (l *Log) active() *segment {
	if n := len(l.segments); n > 0 && !l.segments[n-1].sealed {
		return l.segments[n-1]
	}
	return nil
}

// mustRoll also keeps segments small beside the retention limits, since only whole ones are deleted.
func (l *Log) mustRoll(s *segment, b batch.Batch, now int64) bool {
	maxBytes, maxAge := min(l.config.SegmentBytes, maxSegmentBytes), l.config.SegmentMs
	if l.config.RetentionBytes >= 0 {
		maxBytes = min(maxBytes, max(l.config.RetentionBytes, 1<<20))
	}
	if l.config.RetentionMs >= 0 {
		maxAge = min(maxAge, max(l.config.RetentionMs/4, 1000))
	}
	return s.size()+int64(len(b)) > maxBytes || now-s.createdAt >= maxAge || b.LastOffset()-s.base >= math.MaxInt32
}

func (l *Log) roll(id uint64, base, now int64) *segment {
	l.seal()
	s := newSegment(l, id, base, now)
	l.segments, l.lastSegment = append(l.segments, s), id
	return s
}

func (l *Log) seal() {
	if s := l.active(); s != nil {
		s.sealed = true
		l.version++
	}
}

// segmentFor returns the segment with the first record at or after offset, if there is one.
func (l *Log) segmentFor(offset int64) *segment {
	if i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > offset }); i < len(l.segments) {
		return l.segments[i]
	}
	return nil
}

// suffix returns the newest segments, back to the first one that is done. Segments get done in order.
func (l *Log) suffix(done func(*segment) bool) []*segment {
	i := len(l.segments)
	for i > 0 && !done(l.segments[i-1]) {
		i--
	}
	return l.segments[i:]
}

// stop takes a damaged log out of service until the next start.
func (l *Log) stop(cause error) error {
	err := fmt.Errorf("%w: %w", ErrOffline, cause)
	if l.failure.CompareAndSwap(nil, &err) {
		l.store.logger.Error("partition is offline", "partition", l.Name(), "cause", cause)
		l.notify()
	}
	return err
}

// dir cuts a long topic name short, to stay within a file name's 255 bytes. The serial keeps it unique.
func (l *Log) dir() string {
	return filepath.Join(l.store.dir, fmt.Sprintf("%.200s-%d.%d", l.topic, l.id.Partition, l.serial))
}
