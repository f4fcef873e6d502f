package api

import (
	"slices"
	"sync"
	"time"

	"penstock/net/wire"
	"penstock/replication"
)

// fetchSession is the set of partitions that a consumer reads. A fetch reads only the pending ones, so its cost follows
// the partitions that are active and not those that are assigned.
//
// Invariant: an entry that is not pending is watched, and was settled when last read.
//
// A session has no lock. The cache lends it to one fetch at a time, and that fetch may pass it to a worker.
type fetchSession struct {
	id       int32 // 0 for a private session, which serves one request that has no session.
	byID     bool  // Topics are named by id.
	watching bool  // Each entry watches its partition.

	entries map[fetchKey]*fetchEntry
	bound   int           // How many entries have a partition.
	pending []*fetchEntry // In the order in which they share a response's bytes.
	changes changeList

	// Kept for reuse, so that a steady consumer allocates nothing, even one that keeps forgetting and adding.
	spare    []*fetchEntry
	answer   []*fetchEntry
	lastName string
	pool     *sync.Pool // Where a private session came from.

	charged int // How many entries it counts for in one of the cache's budgets.

	// Guarded by the cache's lock.
	epoch   int32 // Expected of the next request.
	lent    bool
	expires time.Time
}

func newFetchSession(size int) *fetchSession {
	return &fetchSession{entries: make(map[fetchKey]*fetchEntry, size)}
}

// update applies a request. A partition that is listed twice keeps its first place and its last offset, as in Kafka.
func (s *fetchSession) update(req *wire.FetchRequest, replicas *replication.Manager, incremental bool) {
	s.collectChanges()
	req.Partitions(func(t wire.FetchTopic, want wire.FetchPartition) {
		e := s.entry(s.key(t, want.Index, replicas))
		e.want = want
		s.markPending(e)
	})
	if incremental {
		s.forget(req, replicas)
	}
	// An entry whose topic is missing, or whose partition is retired, has an error or a change. So it is pending, and is
	// looked up here.
	for _, e := range s.pending {
		if e.partition == nil || e.partition.Retired() {
			s.bind(e, replicas)
		}
	}
}

// key makes a key that does not point into the frame. Only the name of an unknown topic has to be copied.
func (s *fetchSession) key(t wire.FetchTopic, index int32, replicas *replication.Manager) fetchKey {
	if string(t.Name) != s.lastName {
		if topic := replicas.Topic(t.Name); topic != nil {
			s.lastName = topic.Name
		} else {
			s.lastName = string(t.Name)
		}
	}
	return fetchKey{topic: fetchTopic{id: t.ID, name: s.lastName}, index: index}
}

// entry finds or adds the entry for key.
func (s *fetchSession) entry(key fetchKey) *fetchEntry {
	e := s.entries[key]
	if e != nil {
		return e
	}
	if n := len(s.spare); n > 0 {
		e, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		e = new(fetchEntry)
	}
	*e = fetchEntry{key: key, toldHigh: -1, toldStart: -1, changes: &s.changes}
	e.watch.Watcher = e
	s.entries[key] = e
	return e
}

func (s *fetchSession) forget(req *wire.FetchRequest, replicas *replication.Manager) {
	before := len(s.entries)
	req.Forgotten(func(t wire.FetchTopic, index int32) {
		if e := s.entries[s.key(t, index, replicas)]; e != nil {
			s.unbind(e)
			e.forgotten = true
			delete(s.entries, e.key)
			s.spare = append(s.spare, e)
		}
	})
	if len(s.entries) < before {
		s.collectChanges() // No list may hold an entry when it is reused.
		s.pending = slices.DeleteFunc(s.pending, func(e *fetchEntry) bool { return e.forgotten })
	}
}

// bind points e at the partition that its key now stands for, if any.
func (s *fetchSession) bind(e *fetchEntry, replicas *replication.Manager) {
	s.unbind(e)
	var topic *replication.Topic
	if s.byID {
		topic = replicas.TopicByID(e.key.topic.id)
	} else {
		topic = replicas.Topic([]byte(e.key.topic.name))
	}
	if e.topicMissing = topic == nil; e.topicMissing {
		return
	}
	if e.partition = topic.Partition(e.key.index); e.partition == nil {
		return
	}
	s.bound++
	if s.watching {
		e.partition.Watch(&e.watch)
	}
}

func (s *fetchSession) unbind(e *fetchEntry) {
	if e.partition != nil {
		e.partition.Unwatch(&e.watch)
		e.partition = nil
		s.bound--
	}
}

func (s *fetchSession) collectChanges() { s.changes.drain(s.markPending) }

func (s *fetchSession) markPending(e *fetchEntry) {
	if !e.pending {
		e.pending = true
		s.pending = append(s.pending, e)
	}
}

func (s *fetchSession) dropSettled() {
	s.pending = slices.DeleteFunc(s.pending, func(e *fetchEntry) bool {
		e.pending = !e.settled()
		return !e.pending
	})
}

// chooseAnswer returns the entries that the response lists, which stay good until answered.
func (s *fetchSession) chooseAnswer(incremental bool) []*fetchEntry {
	s.answer = s.answer[:0]
	for _, e := range s.pending {
		if !incremental || e.hasNews() {
			s.answer = append(s.answer, e)
		}
	}
	return s.answer
}

// answered notes what the client now knows. Partitions that returned records go to the back, so that none can starve
// the others when the response is too small for all. They stay pending until the client has moved past those records.
func (s *fetchSession) answered() {
	s.pending = slices.DeleteFunc(s.pending, func(e *fetchEntry) bool { return e.result.RecordsLen > 0 })
	for _, e := range s.answer {
		e.toldHigh, e.toldStart = e.result.HighWatermark, e.result.LogStart
		if e.result.RecordsLen > 0 {
			s.pending = append(s.pending, e)
		}
	}
	s.dropSettled()
}
