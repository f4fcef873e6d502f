package sim

import (
	"math/bits"
	"slices"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

// ledger is the truth about a partition, against which the promises are checked.
type ledger struct {
	world *world
	index int
	state *metadata.Partition // The latest committed.
	eras  map[int32]*era      // By lossy epoch.
	terms map[int32]*replica.Term

	changed bool // In this step.
	// A log that has none of a producer's earlier batches left may not know its sequence. Such a one's id is below this.
	forgottenBelow int64
}

// era is the time from one lossy election to the next. It begins with all that its first leader has of the era before,
// and from then on nothing may be lost. Deposed leaders may go on in their own era for a while.
type era struct {
	history chain // What has been committed.
	latest  int64 // The highest that a leader has reported.
	deleted int64 // The highest that a leader has said is gone.
}

func newLedger(w *world, index int, state *metadata.Partition) *ledger {
	return &ledger{world: w, index: index, state: state, eras: map[int32]*era{0: {}}, terms: map[int32]*replica.Term{}}
}

func (g *ledger) lossy() bool { return g.state.LossyEpoch > 0 }

func (g *ledger) forget(producerID int64) { g.forgottenBelow = max(g.forgottenBelow, producerID+1) }
func (g *ledger) forgot(producerID int64) bool {
	return producerID >= 0 && producerID < g.forgottenBelow
}

// follow takes in a newly committed image.
func (g *ledger) follow(image *metadata.Image) {
	w, old, s := g.world, g.state, image.Partition(partitionID(g.index))
	if g.state, g.changed = s, true; s.PartitionEpoch == old.PartitionEpoch {
		return
	}
	w.logf("  partition %d: %+v", g.index, *s)
	lossy, elected := s.LossyEpoch != old.LossyEpoch, s.Leader != old.Leader && s.Leader != metadata.NoLeader
	if lossy && w.covered {
		w.failf("partition %d has a lossy election, after faults that the promises cover", g.index)
	}
	lastKnown := slices.ContainsFunc(old.LastKnown, func(c metadata.Candidate) bool { return c.Node == s.Leader })
	w.sawIf(electedFromISR, elected && slices.Contains(old.ISR, s.Leader))
	w.sawIf(electedFromELR, elected && slices.Contains(old.ELR, s.Leader))
	w.sawIf(electedLastKnown, lossy && lastKnown)
	w.sawIf(electedUnclean, lossy && !lastKnown)
	w.sawIf(moveFinished, old.Reassigning() && !s.Reassigning())
	w.sawIf(stoppingLingers, s.Leader != metadata.NoLeader && image.Node(s.Leader).State == metadata.Stopping)
}

// observe looks at a replica after each of its events, before anyone is told of it.
func (g *ledger) observe(h *host) {
	w, l, term := g.world, h.log, h.replica.Term()
	if g.changed = true; term == nil && h.term != nil && h.term.Epoch == h.state.LeaderEpoch {
		term = h.term // It may have committed in the event that ended it.
	}
	if l.origin > l.start || l.start > l.end || l.committed > l.durable || l.durable > l.end {
		w.failf("%v has its offsets out of order: %d %d %d %d %d", h, l.origin, l.start, l.committed, l.durable, l.end)
	}
	shown := l.chain.below(l.committed)
	if term != nil {
		g.observeLeader(h, term, shown)
	} else if len(shown) > 0 && !shown.last().committed {
		w.failf("%v takes offset %d for committed, and no leader has committed that", h, l.committed-1)
	}
}

func (g *ledger) observeLeader(h *host, term *replica.Term, shown chain) {
	w := g.world
	switch known := g.terms[term.Epoch]; {
	case known == nil:
		w.logf("%v leads epoch %d from offset %d", h, term.Epoch, term.Start)
		g.terms[term.Epoch] = term
		g.openEra(h)
	case known != term:
		w.failf("%v begins a second leadership in epoch %d", h, term.Epoch)
	}
	e, current := g.eras[h.state.LossyEpoch], term.Epoch == g.state.LeaderEpoch
	if !shown.agrees(e.history) {
		w.failf("%v commits up to offset %d, where other records were committed", h, h.log.committed)
	}
	for i := len(shown) - 1; i >= 0 && !shown[i].committed; i-- {
		if copies := bits.OnesCount8(shown[i].synced); copies < int(h.state.MinISR) {
			w.failf("%v commits offset %d with %d copies on disk, and needs %d", h, shown[i].base, copies, h.state.MinISR)
		}
		shown[i].committed = true
		w.sawIf(zombieCommitted, !current)
	}
	if len(shown) > len(e.history) {
		e.history = append(e.history, shown[len(e.history):]...)
	}
	if latest := h.log.committed; latest >= term.Start && term.Serving() {
		if current && latest < e.latest {
			w.failf("%v gives the latest offset as %d, after a leader gave %d", h, latest, e.latest)
		}
		e.latest = max(e.latest, latest)
	}
}

func (g *ledger) openEra(h *host) {
	epoch := h.state.LossyEpoch
	if g.eras[epoch] != nil {
		return
	}
	previous := epoch - 1
	for g.eras[previous] == nil {
		previous--
	}
	kept := g.eras[previous].history
	for held := h.log.chain.below(h.log.durable); !held.extends(kept); {
		kept = kept[:len(kept)-1]
	}
	g.world.sawIf(committedLost, len(kept) < len(g.eras[previous].history))
	g.eras[epoch] = &era{history: slices.Clone(kept)}
}

// check holds the metadata to its word: any replica that could be elected without loss has all that is committed on
// disk, and nothing that was deleted. So a fault is caught at the step that makes it possible, not only if it strikes.
func (w *world) check() {
	for _, g := range w.ledgers {
		if e := g.eras[g.state.LossyEpoch]; g.changed && e != nil {
			g.checkComplete(e, g.state.ISR)
			g.checkComplete(e, g.state.ELR)
			w.mix(uint64(e.history.end()), uint64(g.state.PartitionEpoch))
		}
		g.changed = false
	}
}

func (g *ledger) checkComplete(e *era, nodes []int32) {
	for _, id := range nodes {
		d := g.world.node(id).disk
		var has contents
		if l := d.logs[g.index]; l != nil {
			has = l.contents
		}
		switch {
		case d.short:
		case has.durable < e.history.end() || has.origin < e.history.end() && !has.chain.extends(e.history) && has.first < len(has.chain):
			g.world.failf("node %d may be elected for partition %d, and lacks committed records: it has %d, of %d",
				id, g.index, has.durable, e.history.end())
		case has.start < e.deleted:
			g.world.failf("node %d may be elected for partition %d, and starts at %d although the records below %d were deleted",
				id, g.index, has.start, e.deleted)
		}
	}
}

// checkAcknowledged checks that a batch is where its producer is told that it is.
func (g *ledger) checkAcknowledged(h *host, lossyEpoch int32, b batch.Batch, at producer.Stored, toAll bool) {
	safe := h.log.chain.below(h.log.durable)
	if toAll {
		safe = g.eras[lossyEpoch].history
	}
	s := safe.below(at.LastOffset + 1).last()
	there := s != nil && s.base == at.BaseOffset && s.MaxTimestamp() == b.MaxTimestamp()
	if excused := g.lossy() && g.forgot(b.ProducerID()); !there && !excused {
		g.world.failf("%v acknowledges a batch at offset %d that is not safely there (acks=all: %t)", h, at.BaseOffset, toAll)
	}
}

// checkSequence checks that an idempotent producer's batch is the next of that producer in the leader's history.
func (g *ledger) checkSequence(l *modelLog, b batch.Batch) {
	if b.ProducerID() < 0 || g.forgot(b.ProducerID()) {
		return
	}
	var want int32
	if s := l.chain.latestOf(b.ProducerID()); s != nil {
		want = s.LastSequence() + 1
	}
	// A copy that began afresh knows where its producers had got to. If it is elected short, they go on from there.
	if skipsLoss := g.lossy() && b.BaseSequence() > want; b.BaseSequence() != want && !skipsLoss {
		g.world.failf("%v stores sequence %d of producer %d, where %d is due", l.host, b.BaseSequence(), b.ProducerID(), want)
	}
}
