package engine

import (
	"slices"
	"sync"
	"time"
)

// A cut never changes a byte that may have been served: sockets can still hold a file's pages long after sendfile.
// It completes the files as they are, records a shorter log whose segments are all sealed, and unlinks the rest. The
// journal's entries for sealed segments are void. The next start trims the one file that is longer than its segment.
//
// This file takes cuts through those steps. shorten.go changes the log, and cutfiles.go its folder.

// cut is a request to shorten a log. Once it is queued, the checkpointer owns it.
type cut struct {
	log       *Log
	offset    int64
	restart   bool
	producers []byte
	done      func()

	shortened bool // In memory.
	lossy     bool // Committed records go, so their bytes are kept aside.
	dropped   []*segment
	stalled   bool // It has met a full disk, and must not keep the checkpointer from making room. Guarded by cuts.mu.
}

// cuts are those that are not yet done, oldest first. A replica asks for one at a time, which bounds them.
type cuts struct {
	mu      sync.Mutex
	waiting []*cut
}

// Truncate drops the batch that holds an offset, and all after it. It calls done, on another goroutine, once that is
// on disk or the log has failed, unless the engine is closing. Until then nothing may be appended or committed.
// Spans of dropped bytes fail. An offset below Start leaves an empty log that starts there.
func (l *Log) Truncate(offset int64, done func()) {
	l.store.request(&cut{log: l, offset: offset, done: done})
}

// Restart is like Truncate, but drops all, and begins again at an offset with a snapshot of the producers as of there.
// It borrows the snapshot until done.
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

// makeCuts makes all that are ready, with one commit of the manifest.
func (s *store) makeCuts() {
	logs, ready := s.cuts.ready()
	if len(logs) == 0 {
		return
	}
	_ = eachLog(logs, func(l *Log) error {
		if c := ready[l]; !c.shortened && l.Err() == nil {
			c.shortened = s.check(c.shorten()) == nil
		}
		return nil
	})
	logs = slices.DeleteFunc(logs, func(l *Log) bool { return !ready[l].shortened || l.Err() != nil })
	made := map[*Log]bool{}
	if len(logs) > 0 && s.check(s.commitLogs(logs)) == nil {
		var mu sync.Mutex
		_ = eachLog(logs, func(l *Log) error {
			removed := s.check(ready[l].removeFiles()) == nil
			mu.Lock()
			defer mu.Unlock()
			made[l] = removed
			return nil
		})
	}
	for _, c := range s.cuts.settle(ready, made) {
		if !s.engine.closing() {
			c.log.notify()
			c.done()
		}
	}
}

// ready returns the first cut of each log that has nothing on its way to the journal.
func (q *cuts) ready() (logs []*Log, byLog map[*Log]*cut) {
	q.mu.Lock()
	defer q.mu.Unlock()
	byLog = map[*Log]*cut{}
	seen := map[*Log]bool{}
	for _, c := range q.waiting {
		l := c.log
		if !seen[l] && (l.Durable() == l.End() || l.Err() != nil) {
			logs, byLog[l] = append(logs, l), c
		}
		seen[l] = true
	}
	return logs, byLog
}

// settle takes out the cuts that were tried and are over, and returns them.
func (q *cuts) settle(tried map[*Log]*cut, made map[*Log]bool) (over []*cut) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(c *cut) bool {
		if tried[c.log] != c {
			return false
		}
		if c.stalled = !made[c.log] && c.log.Err() == nil; !c.stalled {
			over = append(over, c)
		}
		return !c.stalled
	})
	return over
}

// urgent reports whether a failover may be waiting for the checkpointer.
func (q *cuts) urgent() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.waiting, func(c *cut) bool { return !c.stalled })
}

// retry fires when the cuts that are left should be tried again. With none left it never does.
func (q *cuts) retry() <-chan time.Time {
	if q.urgent() {
		return time.After(time.Millisecond)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	return time.After(retryInterval)
}
