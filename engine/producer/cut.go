package producer

import "math"

// A client has at most five batches in flight, so one that has dropped out of an entry was acknowledged, and is never
// sent again. An entry that keeps any batch after a cut therefore judges as it would after a replay of the whole log.

// Cut forgets the batches from an offset on, and returns the producers that this leaves without any. Those may have
// earlier batches in the log, which the caller must find and give to [Table.Record].
func (t *Table) Cut(offset int64, budget *Budget) (emptied []int64) {
	for e := t.oldest; e != nil; {
		next := e.newer
		if !e.cut(offset) {
			delete(t.entries, e.id)
			t.unlink(e)
			budget.refund(1)
			emptied = append(emptied, e.id)
		}
		e = next
	}
	return emptied
}

// AppendBefore appends to dst a snapshot of what the table knows of the batches below an offset. A log that begins
// there, and is given the same batches, ends with the same table.
func (t *Table) AppendBefore(dst []byte, offset int64) []byte {
	before := Table{forgottenBelow: t.forgottenBelow}
	for e := t.oldest; e != nil; e = e.newer {
		kept := *e
		if !kept.cut(offset) && offset > 0 && kept.lastSequence != math.MaxInt32 {
			// The batch before those that are remembered may lie below the offset, and they may yet be cut. It is never
			// sent again, so a stand-in with its last sequence will do.
			kept.baseOffsets[0], kept.counts[0], kept.batches = offset-1, 1, 1
		}
		if kept.batches > 0 {
			before.insert(&kept)
		}
	}
	return before.AppendTo(dst)
}

// Forgive lets a producer go on at any sequence, as its earlier batches may have gone with the start of the log.
func (t *Table) Forgive(id int64) { t.forgottenBelow = max(t.forgottenBelow, uint64(id)+1) }

// cut reports whether any batch is left.
func (e *entry) cut(offset int64) bool {
	for e.batches > 0 && e.baseOffsets[0] >= offset {
		e.lastSequence = wrap(e.lastSequence - int32(e.counts[0]))
		copy(e.baseOffsets[:], e.baseOffsets[1:])
		copy(e.timestamps[:], e.timestamps[1:])
		copy(e.counts[:], e.counts[1:])
		e.batches--
	}
	return e.batches > 0
}
