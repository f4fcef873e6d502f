package cluster

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/peer"
)

// isolate cuts a node off from the others. Clients still reach it.
func (c *cluster) isolate(n *node) {
	c.note("isolating node %d", n.id)
	c.network.cut(func(l link) bool { return (l.from == n.id) != (l.to == n.id) })
}

// Whatever the leader acknowledged or showed on its own would die with its disk.
func TestIsolatedLeaderIsDestroyed(t *testing.T) {
	l := start(t, separate).load()
	leader := l.leader()
	l.isolate(leader)
	l.awaitDeposed(leader)
	l.advance()
	leader.vanish()
	leader.wipe()
	l.network.mend()
	l.start(leader)
	l.audit()
}

// It comes back with records that nobody else has, and with a term of Raft that is over.
func TestIsolatedControllerReturns(t *testing.T) {
	l := start(t, combined).load()
	controller := l.controller()
	l.isolate(controller)
	l.awaitDeposed(controller)
	l.advance()
	l.network.mend()
	l.audit()
}

// The leader's heartbeats arrive, so nobody fences it. It has to see for itself that it is of no use.
func TestLeaderThatNoFollowerReachesResigns(t *testing.T) {
	l := start(t, combined, "replica.lag.time.max.ms=6000").load()
	leader := l.leader()
	l.network.cut(func(l link) bool { return l.to == leader.id && l.purpose == peer.Replication })
	l.awaitDeposed(leader)
	l.advance()
	l.network.mend()
	l.audit()
}

func TestFollowerThatCannotCopyLeavesTheISR(t *testing.T) {
	l := start(t, combined, "replica.lag.time.max.ms=2000").load()
	follower := l.nodes[0]
	l.network.cut(func(l link) bool { return l.from == follower.id && l.purpose == peer.Replication })
	l.awaitPartitions("the follower is out", l.nodes[1:], func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader == follower.id || len(p.ISR) == 2
	})
	l.advance()
	l.network.mend()
	l.audit()
}
