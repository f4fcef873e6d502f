package engine

import (
	"maps"
	"slices"

	"penstock/engine/batch"
	"penstock/engine/index"
	"penstock/engine/producer"
)

const (
	// The search for a producer's earlier batches goes back in steps that start at firstRecallBytes and double.
	firstRecallBytes = 64 << 10
	// maxRecallBytes ends it, as other logs' cuts are waiting.
	maxRecallBytes = 256 << 20
)

// recall finds the state of the producers that a cut has left without any of the batches remembered of them.
type recall struct {
	engine *Engine
	table  *producer.Table
	wanted map[int64]bool
	midway []int64 // Those that will go on at a sequence above 0, which a stranger may not.

	step, searched int64 // In bytes.
}

// recallProducers cuts a table at an offset. The segments are finished, and not yet cut.
func (l *Log) recallProducers(table *producer.Table, segments []*segment, offset int64) error {
	r := recall{engine: l.store.engine, table: table, wanted: map[int64]bool{}, step: firstRecallBytes}
	for _, id := range table.Cut(offset, r.engine.producers) {
		r.wanted[id] = true
	}
	if err := r.readDropped(segments, offset); err != nil {
		return err
	}
	for _, s := range slices.Backward(segments) {
		if err := r.searchBack(s, min(offset, s.end)); err != nil {
			return err
		}
	}
	for _, id := range r.midway {
		if r.wanted[id] {
			table.Forgive(id)
		}
	}
	return nil
}

// readDropped looks at each wanted producer's first dropped batch. If that is its first of all, it needs no search.
func (r *recall) readDropped(segments []*segment, offset int64) error {
	unseen := maps.Clone(r.wanted)
	for _, s := range segments {
		if len(unseen) == 0 || s.end <= offset {
			continue
		}
		c, _, err := s.scanDurable(func(e index.Entry) bool { return e.Offset <= offset })
		if err != nil {
			return err
		}
		err = c.each(func(b batch.Batch) bool {
			if id := b.ProducerID(); unseen[id] && b.BaseOffset() >= offset {
				if delete(unseen, id); b.BaseSequence() != 0 {
					r.midway = append(r.midway, id)
				} else if b.ProducerEpoch() == 0 {
					delete(r.wanted, id)
				}
			}
			return len(unseen) > 0
		})
		if err != nil {
			return err
		}
	}
	r.midway = slices.AppendSeq(r.midway, maps.Keys(unseen)) // Their batches went with the start of the log.
	return nil
}

// searchBack records, of each wanted producer, its batches in the last step below an offset that has any.
func (r *recall) searchBack(s *segment, below int64) error {
	for ; below > s.base && len(r.wanted) > 0 && r.searched < maxRecallBytes; r.step *= 2 {
		last, err := s.floor(func(e index.Entry) bool { return e.Offset < below }, true)
		if err != nil {
			return err
		}
		c, from, err := s.scanDurable(func(e index.Entry) bool { return e.Position <= last.Position-r.step })
		if err != nil {
			return err
		}
		var found []int64
		err = c.each(func(b batch.Batch) bool {
			if b.BaseOffset() < below && r.wanted[b.ProducerID()] {
				found = append(found, b.ProducerID())
				r.table.Record(b, r.engine.producers, r.engine.now())
			}
			return b.LastOffset()+1 < below
		})
		if err != nil {
			return err
		}
		for _, id := range found {
			delete(r.wanted, id)
		}
		below, r.searched = from.Offset, r.searched+last.Position-from.Position
		r.step = min(r.step, maxRecallBytes/8)
	}
	return nil
}
