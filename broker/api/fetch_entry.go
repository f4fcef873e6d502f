package api

import (
	"sync"
	"sync/atomic"

	"penstock/net/wire"
	"penstock/replication"
)

// fetchTopic is a topic as the client names it: one of the two fields is set.
type fetchTopic struct {
	id   [16]byte
	name string
}

type fetchKey struct {
	topic fetchTopic
	index int32
}

// fetchEntry is one partition of a session. All but Changed belongs to whoever holds the session.
type fetchEntry struct {
	key  fetchKey
	want wire.FetchPartition

	partition    *replication.Partition // Nil if it did not exist when the current request came.
	topicMissing bool                   // Nor did its topic.

	result              wire.FetchResult // Of the latest read.
	toldHigh, toldStart int64            // What the client was last sent.
	pending             bool             // It is in the session's pending list.
	forgotten           bool

	watch   replication.Watch
	changes *changeList
	changed atomic.Bool // It is in changes, or on its way there.
}

// Changed puts e in its session's list of changes. Until the session collects them, further calls cost the partition's
// writer a single load.
func (e *fetchEntry) Changed() {
	if !e.changed.Load() && !e.changed.Swap(true) {
		e.changes.add(e)
	}
}

// refusal says why e's partition, which exists, will not serve the client. It is nil if it will.
func (e *fetchEntry) refusal(anyReplica bool) error {
	p := e.partition
	if p.Log() == nil || p.Retired() {
		return p.Err()
	}
	if err := p.CheckEpoch(max(e.want.CurrentLeaderEpoch, replication.NoEpoch)); err != nil {
		return err
	}
	if anyReplica {
		return p.ReadErr()
	}
	return p.Err()
}

// hasNews reports whether an incremental answer must include the latest result.
func (e *fetchEntry) hasNews() bool {
	r := &e.result
	return r.RecordsLen > 0 || r.ErrorCode != 0 || r.Diverged || r.Redirected ||
		r.HighWatermark != e.toldHigh || r.LogStart != e.toldStart
}

// settled reports whether reading e again is useless until the partition changes or the client names it.
func (e *fetchEntry) settled() bool { return !e.hasNews() && e.want.Offset >= e.result.HighWatermark }

// changeList is the one part of a session that other goroutines touch. An entry is in it at most once.
type changeList struct {
	mu      sync.Mutex
	entries []*fetchEntry
	wake    func() // Set while a fetch is parked.
}

func (l *changeList) add(e *fetchEntry) {
	l.mu.Lock()
	l.entries = append(l.entries, e)
	wake := l.wake
	l.wake = nil
	l.mu.Unlock()
	if wake != nil {
		wake()
	}
}

// await has wake called once there is a change: at once, if one has come since the last drain.
func (l *changeList) await(wake func()) {
	l.mu.Lock()
	changed := len(l.entries) > 0
	if !changed {
		l.wake = wake
	}
	l.mu.Unlock()
	if changed {
		wake()
	}
}

// drain ends any await and hands over the changes. The caller must read each partition after this call, never before:
// a change is then either seen by that read or listed anew.
func (l *changeList) drain(visit func(*fetchEntry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		e.changed.Store(false)
		visit(e)
	}
	l.entries, l.wake = l.entries[:0], nil
}
