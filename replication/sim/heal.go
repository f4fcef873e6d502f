package sim

import (
	"fmt"
	"slices"
	"time"

	"penstock/replication/metadata"
)

// operatorPatience is time enough for every fault to end, and for any election that needs no operator.
const operatorPatience = 5 * time.Second

// heal injects nothing more, and demands that the cluster serve every producer and end with equal replicas.
func (w *world) heal() {
	w.logf("the storm is over")
	w.calm = true
	for {
		w.runUntil(w.now + 4*tick)
		complaint := w.unhealed()
		switch {
		case complaint == "":
			return
		case w.now > storm+longestCalm:
			w.failf("the cluster has not mended itself: %s", complaint)
		case w.now > storm+operatorPatience && !w.covered:
			w.operate()
		}
	}
}

// operate chooses loss for the partitions that have no complete replica left.
func (w *world) operate() {
	for _, g := range w.ledgers {
		s := g.state
		sound := func(id int32) bool {
			l := w.node(id).disk.logs[g.index]
			return l == nil || l.err == nil
		}
		switch {
		case s.Leader != metadata.NoLeader || slices.ContainsFunc(s.ELR, sound):
		case slices.ContainsFunc(s.Replicas, sound):
			w.saw(operatorNeeded)
			w.elect(g, true)
		default:
			w.replaceDisk(w.node(s.Replicas[0]), w.newDisk())
		}
	}
}

func (w *world) unhealed() (complaint string) {
	for _, n := range w.nodes {
		if p := n.process; p == nil || p.phase != serving || p.image != w.latest() || !p.image.IsActive(p.self) {
			return fmt.Sprintf("node %d is not in service", n.id)
		}
	}
	for _, g := range w.ledgers {
		if complaint := g.unhealed(); complaint != "" {
			return complaint
		}
	}
	for _, s := range w.producers {
		if !s.served || len(s.window) > 0 {
			return fmt.Sprintf("a producer of partition %d is not served", s.ledger.index)
		}
	}
	return ""
}

func (g *ledger) unhealed() (complaint string) {
	s, e := g.state, g.eras[g.state.LossyEpoch]
	if len(s.ISR) != len(s.Replicas) || s.Reassigning() || e == nil {
		return fmt.Sprintf("partition %d is %+v", g.index, *s)
	}
	leader := g.world.node(s.Leader).process.hosts[g.index]
	for _, id := range s.Replicas {
		switch h := g.world.node(id).process.hosts[g.index]; {
		case !h.readable() || len(h.waiters) > 0:
			return fmt.Sprintf("%v does not answer", h)
		case h.log.chain.last() != e.history.last() || h.log.committed != h.log.end || h.log.start < leader.log.start:
			return fmt.Sprintf("%v has %d to %d with %d committed, and its leader %d to %d",
				h, h.log.start, h.log.end, h.log.committed, leader.log.start, leader.log.end)
		}
	}
	return ""
}
