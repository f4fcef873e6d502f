package engine

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// enforceRetention drops the segments that are past their limits, and forgets producers that have gone quiet.
// What can be dropped at once goes first, since a checkpoint may need the space.
func (s *store) enforceRetention() {
	if waiting := s.dropExpired(); waiting && s.checkpoint() == nil {
		s.dropExpired()
	}
}

// dropExpired reports whether some expired segments must first be checkpointed. Until then recovery would need them,
// to rebuild the state of their producers.
func (s *store) dropExpired() (waiting bool) {
	now := s.engine.now()
	s.moveStarts(func(l *Log) int64 {
		start, more := l.expire(now)
		waiting = waiting || more
		return start
	})
	return waiting
}

// AdvanceStart deletes the records below an offset, up to Committed at most. It may be inside a batch.
// Start moves once that is on disk.
func (l *Log) AdvanceStart(offset int64) {
	l.mu.Lock()
	l.wantedStart = max(l.wantedStart, min(offset, l.Committed()))
	l.mu.Unlock()
	l.store.startsDue.Store(true)
	l.store.checkpointWanted.raise()
}

// advanceStarts first has a checkpoint record the batches that are to go, so that recovery needs none of them.
func (s *store) advanceStarts() {
	var logs []*Log
	starts := map[*Log]int64{}
	for _, l := range s.allLogs() {
		l.mu.Lock()
		if l.wantedStart > l.Start() && l.Err() == nil {
			if starts[l] = l.wantedStart; l.wantedStart == l.End() {
				l.seal()
			}
			if last := l.segmentFor(l.wantedStart - 1); last == nil || !last.saved {
				logs = append(logs, l)
			}
		}
		l.mu.Unlock()
	}
	if len(logs) > 0 && s.check(s.commitLogs(logs)) != nil {
		for _, l := range logs { // The others go ahead, and may make room for these.
			delete(starts, l)
		}
		s.startsDue.Store(true)
	}
	if !s.moveStarts(func(l *Log) int64 { return starts[l] }) {
		s.startsDue.Store(true)
	}
}

func (s *store) moveStarts(startOf func(*Log) int64) bool {
	starts := map[*Log]int64{}
	for _, l := range s.allLogs() {
		if start := max(startOf(l), l.Start()); start > l.Start() || l.hasDeadSegment() {
			starts[l] = start
		}
	}
	if len(starts) == 0 {
		return true
	}
	update := s.manifest.Begin(false)
	defer update.Close()
	for l, start := range starts {
		update.Put(startKey(l.serial), kbin.AppendInt64(nil, start))
	}
	// The new start is durable before anyone sees it or a file goes, so a missing file always means damage.
	if s.check(s.commitManifest(update, s.replayFrom)) != nil {
		return false
	}
	for l, start := range starts {
		s.reaper.add(l.trim(start))
		l.notify()
	}
	return true
}

// hasDeadSegment reports whether a segment is wholly below the start, as a cut can leave one.
func (l *Log) hasDeadSegment() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.segments) > 0 && l.segments[0].end <= l.Start() && l.segments[0].saved && l.Err() == nil
}

// expire returns the offset that the log can start at now, and whether a checkpoint would move that further.
func (l *Log) expire(now int64) (start int64, waiting bool) {
	e := l.store.engine
	l.mu.Lock()
	defer l.mu.Unlock()
	if start = l.Start(); l.Err() != nil {
		return start, false
	}
	if l.producers.Expire(now-e.opts.ProducerExpiry.Milliseconds(), e.producers) {
		l.version++
	}
	size := l.size()
	for _, s := range l.segments {
		size -= s.size()
		tooOld := l.config.RetentionMs >= 0 && now-s.newest() > l.config.RetentionMs
		tooBig := l.config.RetentionBytes >= 0 && size >= l.config.RetentionBytes
		if !tooOld && !tooBig && s.end > l.Start() || s.end > l.Committed() {
			break
		}
		if !s.sealed {
			l.seal()
		}
		if waiting = waiting || !s.saved || s.durable < s.size(); !waiting {
			start = max(start, s.end)
		}
	}
	return start, waiting
}

// newest is the time that retention goes by.
func (s *segment) newest() int64 {
	if s.maxTimestamp >= 0 {
		return s.maxTimestamp
	}
	return s.modifiedAt
}

// trim moves the log's start forward, and returns the segments that are no longer part of it.
func (l *Log) trim(start int64) []*segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for n < len(l.segments) && l.segments[n].end <= start && l.segments[n].saved {
		n++
	}
	dropped := slices.Clone(l.segments[:n])
	l.segments = slices.Delete(l.segments, 0, n)
	l.start.Store(max(start, l.Start()))
	if l.epochs.trim(l.origin()); l.Committed() < l.Start() {
		l.committed.Store(l.Start()) // Only in recovery.
	}
	return dropped
}
