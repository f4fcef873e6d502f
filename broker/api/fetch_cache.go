package api

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"penstock/broker/config"
	"penstock/net/wire"
)

const (
	// Clients do not always close their sessions, so an unused one expires: sooner if its connection has closed too.
	sessionIdleTime      = 2 * time.Minute
	sessionReconnectTime = 10 * time.Second
	sessionSweepInterval = 10 * time.Second

	// An entry takes about 300 bytes. Cached sessions share one budget of entries, and the private sessions of parked
	// fetches another, from which small ones are exempt: the cap on connections bounds those.
	maxCachedEntries = 1 << 19
	maxParkedEntries = 1 << 19
	smallFetch       = 1 << 10
)

// sessionCache holds the fetch sessions, and lends each to one fetch at a time, on whichever connection. When it is
// full it declines new ones, whose clients go on with full fetches, rather than take a session from one that uses it.
type sessionCache struct {
	slots  int
	cached *semaphore.Weighted
	parked *semaphore.Weighted

	mu       sync.Mutex
	sessions map[int32]*fetchSession
	sweeping bool // A sweep is scheduled, as one is whenever there are sessions.
}

func newSessionCache(cfg *config.Config) *sessionCache {
	return &sessionCache{
		slots:    cfg.FetchSessionSlots,
		cached:   semaphore.NewWeighted(maxCachedEntries),
		parked:   semaphore.NewWeighted(maxParkedEntries),
		sessions: make(map[int32]*fetchSession),
	}
}

// open lends out a new, empty session with room for req's partitions, or returns nil if the cache is full.
func (c *sessionCache) open(req *wire.FetchRequest) *fetchSession {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sessions) >= c.slots || !c.cached.TryAcquire(int64(req.Listed)) {
		return nil
	}
	s := newFetchSession(0) // It grows later, outside the lock.
	s.id, s.byID, s.watching = c.unusedID(), req.UsesTopicIDs(), true
	s.epoch, s.lent, s.charged = nextSessionEpoch(wire.OpenSession), true, req.Listed
	c.sessions[s.id] = s
	c.scheduleSweep()
	return s
}

// unusedID is unpredictable, because whoever knows a session's id can close it.
func (c *sessionCache) unusedID() int32 {
	for {
		var b [4]byte
		_, _ = rand.Read(b[:]) // It cannot fail.
		if id := int32(binary.BigEndian.Uint32(b[:]) >> 1); id != 0 && c.sessions[id] == nil {
			return id
		}
	}
}

func nextSessionEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// resume lends out the session that an incremental request names.
func (c *sessionCache) resume(req *wire.FetchRequest) (*fetchSession, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[req.SessionID]
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch || s.lent: // An epoch begins only once the one before it is answered.
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != req.UsesTopicIDs():
		return nil, kerr.FetchSessionTopicIDError
	}
	s.epoch, s.lent = nextSessionEpoch(s.epoch), true
	return s, nil
}

// charge counts what a lent session has grown by, and reports whether the cache has room for it. A session keeps the
// memory of the partitions that it forgets, so it pays for the most that it has held.
func (c *sessionCache) charge(s *fetchSession) bool {
	size := len(s.entries) + len(s.spare)
	if size <= s.charged {
		return true
	}
	if size > wire.MaxFetchEntries || !c.cached.TryAcquire(int64(size-s.charged)) {
		return false
	}
	s.charged = size
	return true
}

// admitWait reports whether a private session may be kept while its fetch waits. If not, the fetch is answered now.
func (c *sessionCache) admitWait(s *fetchSession) bool {
	size := len(s.entries)
	if size <= smallFetch {
		return true
	}
	if !c.parked.TryAcquire(int64(size)) {
		return false
	}
	s.charged = size
	return true
}

// release takes back a session, cached or private, from the fetch that held it.
func (c *sessionCache) release(s *fetchSession, now time.Time) {
	if s.id == 0 {
		if s.charged > 0 {
			c.parked.Release(int64(s.charged))
		}
		s.recycle()
		return
	}
	s.collectChanges() // Lets go of the connection, if its fetch was parked.
	c.mu.Lock()
	s.lent, s.expires = false, now.Add(sessionIdleTime)
	closed := c.sessions[s.id] != s
	c.mu.Unlock()
	if closed {
		c.dispose(s)
	}
}

// close ends a session, if there is one of that id. One that is lent out lasts until its release.
func (c *sessionCache) close(id int32) {
	c.mu.Lock()
	s := c.sessions[id]
	delete(c.sessions, id)
	idle := s != nil && !s.lent
	c.mu.Unlock()
	if idle {
		c.dispose(s)
	}
}

// abandon has a session expire soon, unless a fetch uses it first.
func (c *sessionCache) abandon(id int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[id]; s != nil {
		s.expires = time.Now().Add(sessionReconnectTime)
	}
}

// dispose ends the watches of a session that nobody can reach any more.
func (c *sessionCache) dispose(s *fetchSession) {
	for _, e := range s.entries {
		s.unbind(e)
	}
	c.cached.Release(int64(s.charged))
}

// scheduleSweep needs the lock. The sweeps stop by themselves once the last session has gone.
func (c *sessionCache) scheduleSweep() {
	if !c.sweeping && len(c.sessions) > 0 {
		c.sweeping = true
		time.AfterFunc(sessionSweepInterval, c.sweep)
	}
}

func (c *sessionCache) sweep() {
	var idle []*fetchSession
	now := time.Now()
	c.mu.Lock()
	for id, s := range c.sessions {
		if !s.lent && now.After(s.expires) {
			delete(c.sessions, id)
			idle = append(idle, s)
		}
	}
	c.sweeping = false
	c.scheduleSweep()
	c.mu.Unlock()
	for _, s := range idle {
		c.dispose(s)
	}
}
