package sim

import (
	"errors"
	"slices"
	"sort"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/replica"
)

var (
	errDamaged   = errors.New("the log is damaged")
	errDirectory = errors.New("the directory has failed")
	errBadCopy   = errors.New("the batches do not continue the log")
)

// contents is what a log holds, in memory or as of a checkpoint.
type contents struct {
	chain chain // Cuts clip it, so that copies are never written over.
	first int   // In chain, the batch at the origin.
	known int   // In chain, the earliest batch whose epoch is remembered.

	origin, start, committed, durable, end int64
}

// modelLog behaves as the engine's log does, as far as a replica can tell. It outlives its node's processes.
type modelLog struct {
	contents
	world  *world
	node   *node
	ledger *ledger
	host   *host // Nil while no process has it open.

	producers   producer.Table
	wantedStart int64
	err         error
	syncing     bool
	cutting     bool

	saved          contents
	savedProducers []byte
}

func (l *modelLog) Err() error       { return l.err }
func (l *modelLog) Repairable() bool { return errors.Is(l.err, errDamaged) }
func (l *modelLog) Origin() int64    { return l.origin }
func (l *modelLog) Start() int64     { return l.start }
func (l *modelLog) Committed() int64 { return l.committed }
func (l *modelLog) Durable() int64   { return l.durable }
func (l *modelLog) End() int64       { return l.end }

func (l *modelLog) LastEpoch() int32 {
	if l.known == len(l.chain) {
		return replica.NoEpoch
	}
	return l.chain.last().LeaderEpoch()
}

func (l *modelLog) EpochEnd(epoch int32) (nearest int32, end int64, known bool) {
	c := l.chain[l.known:]
	next := sort.Search(len(c), func(i int) bool { return c[i].LeaderEpoch() > epoch })
	nearest, end = epoch, l.end
	if next > 0 {
		nearest = c[next-1].LeaderEpoch()
	}
	if next < len(c) {
		end = max(c[next].base, l.origin)
	}
	return nearest, end, next > 0
}

func (l *modelLog) ProducersAtOrigin() (int64, []byte) {
	return l.origin, l.producers.AppendBefore(nil, l.origin)
}

func (l *modelLog) SetCommitted(offset int64) { l.committed = max(l.committed, offset) }

func (l *modelLog) Append(b batch.Batch, leaderEpoch int32, now int64) (producer.Stored, error) {
	if l.err != nil {
		return producer.Stored{}, l.err
	}
	if original, duplicate, err := l.producers.Admit(b, l.world.budget, now); duplicate || err != nil {
		l.world.sawIf(duplicateWaited, duplicate && original.LastOffset >= l.committed)
		return original, err
	}
	b = slices.Clone(b)
	b.SetBaseOffset(l.end)
	b.SetLeaderEpoch(leaderEpoch)
	l.ledger.checkSequence(l, b)
	l.add(l.world.store(b, l.chain.last()))
	return producer.Stored{BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Timestamp: b.MaxTimestamp()}, nil
}

func (l *modelLog) Replicate(batches []byte, leaderEpoch int32, _ int64) error {
	if len(batches)%batch.HeaderSize != 0 {
		return errBadCopy
	}
	if l.err != nil {
		return l.err
	}
	for b := range slices.Chunk(batches, batch.HeaderSize) {
		s := l.world.batches[batch.Batch(b).BaseTimestamp()]
		if s.previous != l.chain.last() && l.first == len(l.chain) && l.ledger.lossy() {
			// It holds no record, so only what it once held is of another history.
			l.chain = chainTo(s.previous)
			l.ledger.forget(l.world.lastID)
			l.first, l.known = len(l.chain), len(l.chain)
			l.checkpoint()
		}
		if s.base != l.end || s.previous != l.chain.last() || s.LeaderEpoch() > leaderEpoch {
			l.world.failf("%v, which ends at %d, is sent offset %d of another history", l.host, l.end, s.base)
		}
		l.add(s)
	}
	return nil
}

func (l *modelLog) add(s *stored) {
	if l.cutting {
		l.world.failf("%v is written to during a cut", l.host)
	}
	l.chain, l.end = append(l.chain, s), s.end
	l.producers.Record(s.Batch, l.world.budget, 0)
	l.sync()
}

// write runs a step once the disk has got round to it, and tells the replica.
func (l *modelLog) write(step func()) {
	w, h := l.world, l.host
	w.after(max(l.node.hungUntil-w.now, 0)+w.delay(), h.process, func() {
		if step(); l.host == h {
			h.report((*replica.Replica).LogChanged)
		}
	})
}

// sync vouches only for what was there when it began.
func (l *modelLog) sync() {
	if l.syncing || l.durable == l.end || l.host == nil {
		return
	}
	l.syncing = true
	covered := l.chain.last()
	l.write(func() {
		if l.syncing = false; l.err != nil {
			return
		}
		if l.chain.below(covered.end).last() == covered {
			l.makeDurable(covered.end)
		}
		if l.world.oneIn(20) {
			l.checkpoint()
		}
		l.sync()
	})
}

func (l *modelLog) makeDurable(end int64) {
	for c := l.chain.below(end); len(c) > l.first && c.end() > l.durable; c = c[:len(c)-1] {
		c.last().synced |= 1 << l.node.id
	}
	l.durable = max(l.durable, end)
}

func (l *modelLog) checkpoint() {
	l.makeDurable(l.end)
	l.saved, l.savedProducers = l.contents, l.producers.AppendTo(nil)
}

func (l *modelLog) AdvanceStart(offset int64) {
	if offset > l.committed {
		l.world.failf("%v deletes up to %d, and has committed only %d", l.host, offset, l.committed)
	}
	l.wantedStart = max(l.wantedStart, offset)
	l.write(func() {
		if l.err != nil || l.wantedStart <= l.start {
			return
		}
		l.start = l.wantedStart
		// Segments go whole, so the origin trails the start.
		if first := len(l.chain.below(l.start)) - pick(l.world, []int{0, 0, 1, 4}); first > l.first {
			l.first, l.origin, l.known = first, l.chain[first-1].end, min(first, len(l.chain)-1)
		}
		l.checkpoint()
	})
}

// cut is the engine's Truncate and Restart. before is what precedes the leader's origin, for a restart.
func (l *modelLog) cut(c replica.Cut, before *stored, done func()) {
	l.cutting = true
	l.write(func() {
		l.cutting = false
		if l.err == nil && (c.Restart || c.Offset < l.end) {
			l.makeDurable(l.end)
			if c.Restart {
				l.restart(c, before)
			} else {
				l.truncate(c.Offset)
			}
			l.wantedStart = l.start
			l.checkpoint()
		}
		done()
	})
}

func (l *modelLog) restart(c replica.Cut, before *stored) {
	kept, at := chainTo(before), c.Offset
	l.contents = contents{chain: kept, first: len(kept), known: len(kept), origin: at, start: at, committed: at, durable: at, end: at}
	l.loadProducers(c.Producers)
}

func (l *modelLog) truncate(offset int64) {
	kept := slices.Clip(l.chain.below(offset))
	dropped := l.chain[len(kept):]
	if offset > l.origin {
		offset = dropped[0].base
	} else {
		l.first, l.known, l.origin = len(kept), len(kept), offset
	}
	l.chain, l.start, l.committed = kept, min(l.start, offset), min(l.committed, offset)
	l.durable, l.end = offset, offset

	for _, id := range l.producers.Cut(offset, l.world.budget) {
		began := slices.ContainsFunc(dropped, func(s *stored) bool { return s.ProducerID() == id && s.BaseSequence() == 0 })
		if !began && kept[l.first:].latestOf(id) == nil {
			l.producers.Forgive(id)
			l.ledger.forget(id)
		}
		for _, s := range kept[l.first:] {
			if s.ProducerID() == id {
				l.producers.Record(s.Batch, l.world.budget, 0)
			}
		}
	}
}

func (l *modelLog) loadProducers(snapshot []byte) {
	if err := l.producers.Load(snapshot, l.world.budget); err != nil {
		l.world.failf("%v: %v", l.host, err)
	}
}

// crash leaves the last checkpoint, the batches up to safe, and perhaps some more.
func (l *modelLog) crash(safe int64) {
	reach := safe + l.world.random.Int64N(l.end-safe+1)
	later := l.chain.below(reach)[len(l.saved.chain):]
	reported := l.durable
	l.contents = l.saved
	l.chain = slices.Clip(l.chain)
	l.loadProducers(l.savedProducers)
	for _, s := range later {
		l.chain, l.end = append(l.chain, s), s.end
		l.producers.Record(s.Batch, l.world.budget, 0)
	}
	l.makeDurable(l.end)
	l.world.sawIf(tailLost, l.end < reported)
	l.host, l.wantedStart, l.syncing, l.cutting = nil, 0, false, false
	if !l.Repairable() {
		l.err = nil
	}
}

// backup returns a copy of a closed log's last checkpoint.
func (l *modelLog) backup() *modelLog {
	b := &modelLog{contents: l.saved, world: l.world, node: l.node, ledger: l.ledger, saved: l.saved, savedProducers: l.savedProducers}
	b.chain = slices.Clip(b.chain)
	b.loadProducers(b.savedProducers)
	return b
}
