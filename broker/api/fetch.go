package api

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/net/loop"
	"penstock/net/wire"
)

// maxFetchWait clamps a request's wait, so that no client holds a session or watches for long without a sign of life.
// An early answer only makes the client ask again.
const maxFetchWait = 5 * time.Minute

// fetcher is all that a connection keeps between fetches: which session it used last.
type fetcher struct {
	cache     *sessionCache
	sessionID int32
}

func (f *fetcher) close() {
	if f.sessionID != 0 {
		f.cache.abandon(f.sessionID)
	}
}

// fetchReply is one Fetch, from its arrival until its last byte is sent. A connection may have several, since the next
// request can arrive while records of this one are unsent. They are pooled, so an idle connection holds nothing.
type fetchReply struct {
	c      *connection
	header wire.Header

	// session has the partitions to read. It is ours alone, and nil if there are none or once we have answered.
	session     *fetchSession
	incremental bool  // Answer only for the partitions that have news.
	errorCode   int16 // Of the whole request.

	fromReplica   bool
	anyReplica    bool   // A follower may serve the client.
	rack          []byte // The client's, if it is to be sent to a replica there.
	readCommitted bool
	minBytes      int
	maxBytes      int
	deadline      time.Time

	pass       readPass
	fromWorker bool   // A worker has just made pass.
	readCold   func() // f.readOnWorker, bound once.
}

var fetchReplies sync.Pool

func newFetchReply(c *connection, h wire.Header, req *wire.FetchRequest) *fetchReply {
	f, ok := fetchReplies.Get().(*fetchReply)
	if !ok {
		f = new(fetchReply)
		f.readCold = f.readOnWorker
	}
	f.c, f.header = c, h
	f.fromReplica, f.readCommitted = req.ReplicaID >= 0, req.ReadCommitted
	settings := c.server.config()
	if f.anyReplica = req.KnowsFollowers(); settings.FetchFromFollowers {
		f.rack = append(f.rack, req.Rack...)
	}
	f.maxBytes = min(int(req.MaxBytes), settings.FetchMaxBytes)
	f.minBytes = min(int(req.MinBytes), f.maxBytes)
	f.deadline = c.conn.Now().Add(min(time.Duration(req.MaxWaitMs)*time.Millisecond, maxFetchWait))
	return f
}

// fetch takes from the frame all that the answer needs. The reading is left to Poll.
func (c *connection) fetch(h wire.Header, body []byte) loop.Outcome {
	req, err := wire.ParseFetch(h, body)
	if err != nil {
		return c.refuse(err)
	}
	f := newFetchReply(c, h, &req)
	c.conn.Queue(f)
	switch {
	case f.fromReplica: // It is refused partition by partition, and may touch no session.
		f.begin(privateSession(&req), &req)
	case req.SessionEpoch == wire.OpenSession || req.SessionEpoch == wire.NoSession:
		f.beginFull(&req)
	default:
		f.beginIncremental(&req)
	}
	return loop.Hold
}

func (f *fetchReply) beginFull(req *wire.FetchRequest) {
	cache := f.c.server.sessions
	if req.SessionID != 0 {
		cache.close(req.SessionID)
	}
	if req.SessionEpoch == wire.OpenSession {
		if s := cache.open(req); s != nil {
			f.begin(s, req)
			return
		}
	}
	f.begin(privateSession(req), req)
}

func (f *fetchReply) beginIncremental(req *wire.FetchRequest) {
	cache := f.c.server.sessions
	s, err := cache.resume(req)
	if err != nil {
		f.errorCode = errorCode(err)
		return
	}
	f.incremental = true
	f.begin(s, req)
	if !cache.charge(s) {
		f.errorCode = kerr.FetchSessionIDNotFound.Code // As after an eviction: the client starts again in full.
	}
	if f.errorCode != 0 || len(s.entries) == 0 {
		cache.close(s.id)
		f.releaseSession()
	}
}

func (f *fetchReply) begin(s *fetchSession, req *wire.FetchRequest) {
	f.session = s
	f.c.fetcher = fetcher{cache: f.c.server.sessions, sessionID: s.id}
	s.update(req, f.c.server.replicas, f.incremental)
}

// Poll reads the partitions, and answers if there is reason to. If not, the fetch is parked: the first change to one
// of its partitions wakes the loop, as does the deadline, and Poll reads again.
func (f *fetchReply) Poll(out *loop.Output) loop.Status {
	if f.session != nil {
		if !f.fromWorker && !f.read(false) {
			f.c.conn.Go(f.readCold)
			return loop.Waiting
		}
		f.fromWorker = false
		if !f.due() && f.park() {
			return loop.Waiting
		}
	}
	f.write(out)
	f.releaseSession()
	return loop.Done
}

func (f *fetchReply) readOnWorker() {
	f.read(true)
	f.fromWorker = true
}

// due reports whether the last pass should be sent.
func (f *fetchReply) due() bool {
	return f.pass.urgent || f.pass.bytes >= f.minBytes || f.session.bound == 0 || !f.c.conn.Now().Before(f.deadline)
}

// park leaves the fetch waiting, unless there is no room for it to.
func (f *fetchReply) park() bool {
	if !f.session.watching { // A private session needs its watches only now.
		if !f.c.server.sessions.admitWait(f.session) {
			return false
		}
		f.session.watchAll(f.anyReplica)
	}
	f.pass.release() // A waiting fetch pins no segment.
	if f.incremental {
		f.session.dropSettled()
	}
	f.c.conn.Alarm(f.deadline)
	f.session.changes.await(f.c.wake)
	return true
}

// releaseSession runs before the answer leaves, so the client's next request finds the session free on any connection.
func (f *fetchReply) releaseSession() {
	if f.session != nil {
		f.c.server.sessions.release(f.session, f.c.conn.Now())
		f.session = nil
	}
}

// Release gives back the records, sent or not, and the session if the connection closed before the answer.
func (f *fetchReply) Release() {
	f.releaseSession()
	f.pass.release()
	*f = fetchReply{readCold: f.readCold, rack: f.rack[:0]}
	fetchReplies.Put(f)
}
