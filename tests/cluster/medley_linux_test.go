package cluster

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var medleyFlag = flag.Duration("medley", 4*time.Second, "how long TestMedley goes on")

// Faults fall on one another, at any moment of the recovery from the last. The log says what they were.
func TestMedley(t *testing.T) {
	l := start(t, combined, "replica.lag.time.max.ms=2000", "leader.imbalance.check.interval.seconds=1").load("segment.ms=500")
	paused := map[*node]bool{}
	mend := func(n *node) {
		if n.process == nil {
			n.launch()
		} else if paused[n] {
			n.resume()
		}
		delete(paused, n)
	}
	mendAll := func() {
		l.note("mending everything")
		l.network.mend()
		for _, n := range l.nodes {
			mend(n)
		}
	}
	for end := time.Now().Add(*medleyFlag); time.Now().Before(end); time.Sleep(rand.N(lease / 2)) {
		n := l.nodes[rand.N(len(l.nodes))]
		if n.process == nil || paused[n] {
			mend(n)
			continue
		}
		switch other := except(l.nodes, n)[rand.N(2)]; rand.N(7) {
		case 0:
			n.kill()
		case 1:
			n.kill()
			n.launch()
		case 2:
			n.pause()
			paused[n] = true
		case 3:
			l.isolate(n)
		case 4:
			l.note("keeping node %d from dialling node %d", n.id, other.id)
			l.network.cut(func(l link) bool { return l.from == n.id && l.to == other.id })
		default:
			mendAll()
		}
	}
	mendAll()
	l.audit()
}
