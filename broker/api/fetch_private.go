package api

import (
	"math/bits"
	"sync"

	"penstock/net/wire"
)

// privateSessions are pooled by the bit length of their request's partition count. A small fetch thus never holds, or
// pays to clear, the arrays of a large one, and the collector takes the sizes that nobody asks for any more.
var privateSessions = make([]sync.Pool, bits.Len(wire.MaxFetchEntries)+1)

// privateSession returns an empty session for a request that has none of its own, so that both kinds share one path.
func privateSession(req *wire.FetchRequest) *fetchSession {
	pool := &privateSessions[bits.Len(uint(req.Listed))]
	s, ok := pool.Get().(*fetchSession)
	if !ok {
		s = newFetchSession(req.Listed)
		s.pool = pool
	}
	s.byID = req.UsesTopicIDs()
	return s
}

// watchAll starts the watches of a private session, all of whose entries are pending and have been read. It lists the
// changes that fell between that read and the watch, of which nobody else will tell.
func (s *fetchSession) watchAll(anyReplica bool) {
	s.watching = true
	for _, e := range s.pending {
		p := e.partition
		if p == nil {
			continue
		}
		p.Watch(&e.watch)
		if e.refusal(anyReplica) != nil || p.HighWatermark() != e.result.HighWatermark || p.Log().Start() != e.result.LogStart {
			e.Changed()
		}
	}
}

// recycle empties a private session and returns it to its pool.
func (s *fetchSession) recycle() {
	for _, e := range s.pending {
		s.unbind(e)
	}
	s.collectChanges()
	clear(s.entries)
	s.spare = append(s.spare, s.pending...)
	s.pending, s.watching, s.charged = s.pending[:0], false, 0
	s.pool.Put(s)
}
