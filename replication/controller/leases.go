package controller

import (
	"time"

	"penstock/replication/metadata"
)

// Leases finds the nodes that have gone silent. It lasts for one term of one controller, in which every node begins
// with a full lease. Its clock is the sum of its ticks, so a controller that was itself stalled blames nobody.
type Leases struct {
	length  time.Duration
	now     time.Duration
	heardAt map[metadata.Member]time.Duration
}

// NewLeases returns leases of a length.
func NewLeases(length time.Duration) *Leases {
	return &Leases{length: length, heardAt: map[metadata.Member]time.Duration{}}
}

// Heard notes a sign of life, some time ago.
func (l *Leases) Heard(who metadata.Member, ago time.Duration) { l.heardAt[who] = l.now - ago }

// Tick returns the nodes to fence.
func (l *Leases) Tick(elapsed time.Duration, image *metadata.Image) (expired []metadata.Member) {
	l.now += elapsed
	for who := range l.heardAt {
		if n := image.Node(who.Node); n == nil || n.Epoch != who.Epoch || n.State == metadata.Fenced {
			delete(l.heardAt, who)
		}
	}
	for _, n := range image.Nodes() {
		switch at, known := l.heardAt[n.Member()]; {
		case n.State == metadata.Fenced:
		case !known:
			l.Heard(n.Member(), 0)
		case l.now-at > l.length:
			expired = append(expired, n.Member())
		}
	}
	return expired
}
