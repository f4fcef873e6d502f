package quorum

import (
	"sync/atomic"
	"time"

	"penstock/replication/metadata"
)

// lease is how recently the controller has shown that it hears this node. Its times count from began.
type lease struct {
	began   time.Time
	length  time.Duration
	renewed atomic.Int64
	// held is set on the only voter, and on the leader, which Raft deposes when a majority no longer answers.
	held atomic.Bool
}

func (l *lease) now() time.Duration { return time.Since(l.began) }

func (l *lease) renew(at time.Duration) { l.renewed.Store(int64(min(at, l.now()))) }

// Leaseless reports whether no heartbeat of the last lease's length has been acknowledged. The node may then have
// been fenced without knowing it. It takes no lock.
func (q *Quorum) Leaseless() bool {
	l := &q.lease
	return !l.held.Load() && l.now()-time.Duration(l.renewed.Load()) > l.length
}

// Announce has every heartbeat from now on say that this start of the node is alive.
func (q *Quorum) Announce(who metadata.Member) { q.announced.Store(&who) }
