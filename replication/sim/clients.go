package sim

import (
	"errors"
	"slices"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/replica"
)

const (
	maxInFlight    = 5
	requestTimeout = 300 * ms
)

// sender is a producer for one partition: an idempotent one with acks=all, or a plain one with acks=1.
type sender struct {
	world  *world
	ledger *ledger
	toAll  bool

	id         int64
	sequence   int32
	lossyEpoch int32 // The partition's, when the producer's first batch was acknowledged.
	window     []*request
	leader     *node
	arrival    time.Duration // Of the last request, which the next does not overtake on one connection.
	served     bool          // A batch that it began in the calm has been acknowledged.
}

type request struct {
	batch.Batch
	due         time.Duration // When to send it, or send it again.
	fresh, done bool
}

func (w *world) startClients() {
	for _, g := range w.ledgers {
		for _, toAll := range []bool{true, true, false} {
			s := &sender{world: w, ledger: g, toAll: toAll, leader: w.nodes[0]}
			s.renew()
			w.producers = append(w.producers, s)
			w.after(w.upTo(tick), nil, s.step)
		}
		w.after(w.upTo(tick), nil, (&consumer{world: w, ledger: g}).step)
	}
}

func (s *sender) renew() {
	if s.id, s.sequence, s.window, s.lossyEpoch = -1, -1, nil, -1; s.toAll {
		s.id, s.sequence = s.world.newID(), 0
	}
}

func (s *sender) step() {
	w := s.world
	w.after(w.upTo(160*ms), nil, s.step)
	if len(s.window) == 0 && w.oneIn(20) {
		s.renew()
	}
	for n := pick(w, []int{0, 1, 1, 1, maxInFlight}); n > 0 && len(s.window) < maxInFlight && !s.served; n-- {
		records := 1 + w.random.Int32N(3)
		s.window = append(s.window, &request{Batch: newBatch(w.newID(), s.id, s.sequence, records), fresh: w.calm})
		if s.toAll {
			s.sequence += records
		}
	}
	if len(s.window) > 0 && s.window[0].due <= w.now { // It opens another connection.
		s.findLeader()
		s.arrival = 0
	}
	for _, r := range s.window {
		if !r.done && r.due <= w.now {
			s.send(r)
		}
	}
}

// findLeader believes any node that it happens to ask.
func (s *sender) findLeader() {
	if p := pick(s.world, s.world.nodes).process; p != nil {
		if id := p.image.Partition(partitionID(s.ledger.index)).Leader; id > 0 {
			s.leader = s.world.node(id)
		}
	}
}

func (s *sender) send(r *request) {
	w, p := s.world, s.leader.process
	if r.due = w.now + requestTimeout; p == nil {
		r.due = 0
		return
	}
	s.arrival = max(s.arrival, w.now+w.delay())
	w.after(s.arrival-w.now, p, func() {
		if h := p.hosts[s.ledger.index]; h != nil {
			s.produce(h, r)
		}
	})
}

func (s *sender) produce(h *host, r *request) {
	w := s.world
	at, term, err := h.replica.Append(r.Batch, s.toAll, 0)
	if err != nil {
		w.sawIf(appendRefused, errors.Is(err, replica.ErrNotEnoughReplicas))
		if r.due = 0; errors.Is(err, producer.ErrOutOfOrder) {
			s.outOfOrder(h, r)
		}
		return
	}
	for _, f := range h.feeds {
		f.sendAfter(ms)
	}
	lossyEpoch := h.state.LossyEpoch
	h.wait(waiter{
		reached: func() (bool, error) { return term.Stored(at.LastOffset+1, s.toAll) },
		answer: func(err error) {
			if err != nil {
				r.due = 0
				return
			}
			s.ledger.checkAcknowledged(h, lossyEpoch, r.Batch, at, s.toAll)
			if w.calm || !w.oneIn(30) {
				w.after(w.delay(), nil, func() { s.acknowledged(r, lossyEpoch) })
			}
		},
	})
}

// outOfOrder is fatal to a producer if it has nothing earlier to send. A deposed leader may say it of anything.
func (s *sender) outOfOrder(h *host, r *request) {
	g := s.ledger
	switch {
	case len(s.window) == 0 || s.window[0] != r || h.state.LeaderEpoch != g.state.LeaderEpoch:
		s.world.saw(overtakingRefused)
	case g.state.LossyEpoch != s.lossyEpoch && g.lossy(), g.forgot(s.id):
		s.renew()
	default:
		s.world.failf("%v refuses sequence %d of producer %d, whose earlier ones were all acknowledged", h, r.BaseSequence(), s.id)
	}
}

func (s *sender) acknowledged(r *request, lossyEpoch int32) {
	if !slices.Contains(s.window, r) {
		return
	}
	if s.lossyEpoch < 0 || lossyEpoch < s.lossyEpoch {
		s.lossyEpoch = lossyEpoch
	}
	r.done, s.served = true, s.served || r.fresh
	for len(s.window) > 0 && s.window[0].done {
		s.window = s.window[1:]
	}
}

// consumer reads on from where it was, from any replica that lets it, and asks leaders for the latest offset.
type consumer struct {
	world  *world
	ledger *ledger
	last   *stored
	era    *era // In which it read that.
}

func (c *consumer) step() {
	w, g := c.world, c.ledger
	w.after(w.upTo(100*ms), nil, c.step)
	p := pick(w, w.nodes).process
	if p == nil || p.hosts[g.index] == nil || !p.hosts[g.index].readable() {
		return
	}
	h := p.hosts[g.index]
	w.sawIf(followerRead, !h.leads())
	w.sawIf(latestWithheld, h.leads() && h.log.committed < h.term.Start)
	shown, era := h.log.chain.below(h.log.committed), g.eras[h.state.LossyEpoch]
	if c.last != nil && shown.end() < c.last.end {
		return
	}
	if c.last != nil && era == c.era && shown.below(c.last.end).last() != c.last {
		w.failf("%v shows a consumer other records below offset %d than it has read", h, c.last.end)
	}
	c.last, c.era = shown.last(), era
}

func (w *world) deleteRecords(h *host) {
	offset, era := h.log.committed-w.random.Int64N(12)*w.random.Int64N(2), h.log.ledger.eras[h.state.LossyEpoch]
	if w.oneIn(4) {
		offset = pick(w, []int64{h.log.start, h.log.end})
	}
	term, err := h.replica.DeleteBefore(offset)
	if err != nil {
		return
	}
	h.wait(waiter{
		reached: func() (bool, error) { return term.Deleted(offset) },
		answer: func(err error) {
			if err == nil {
				w.logf("%v has deleted the records below %d", h, offset)
				w.saw(recordsDeleted)
				era.deleted = max(era.deleted, offset)
			}
		},
	})
}
