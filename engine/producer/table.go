// Package producer keeps what a partition knows of its idempotent producers, so that a resent batch is stored once
// and no batch overtakes an earlier one.
//
// A table follows from the headers of the log's batches, so recovery loads a snapshot and records the batches after it.
// Every number in a snapshot is a zigzag varint:
//
//	table     | highest forgotten id, or -1 | producer count | producers, least recently written first |
//	producer  | id | Δ last write | epoch | last sequence | batch count, 1 to 5 | batches, newest first |
//	batch     | Δ base offset | Δ max timestamp | record count |
//
// Δ marks the difference from the same field in the producer or batch before, or from 0 in the table's first.
// A table that has never held a producer is no bytes at all. The file that holds a snapshot supplies its checksum
// and version.
package producer

import (
	"errors"
	"maps"

	"penstock/engine/batch"
)

// The refusals of Admit. None of them uses up a sequence.
var (
	ErrOutOfOrder = errors.New("the batch's sequence does not follow the producer's last; send the earlier batches first")
	ErrStaleEpoch = errors.New("the producer has since written with a higher epoch")
	ErrTooMany    = errors.New("the broker holds its limit of idempotent producers; reuse producers or raise the limit")
)

// evictAfterMs is how long a producer must be silent before its entry may go to another. It is far beyond the two
// minutes for which clients resend a batch by default, so a flood of new ids cannot cause a duplicate.
const evictAfterMs = 15 * 60 * 1000

// Stored says where a batch is in the log.
type Stored struct {
	BaseOffset, LastOffset int64
	Timestamp              int64 // The batch's max timestamp.
}

// Table is the producers of one partition. The zero value is ready. It is not safe for concurrent use, and all its
// methods must be given the same Budget.
type Table struct {
	entries        map[int64]*entry
	oldest, newest *entry // The ends of a list of all entries, in the order of their last writes.

	// forgottenBelow is one more than the highest id ever expired or evicted. An unknown producer from there up has
	// never written here. Ids are handed out in rising order, so that covers the producers that have just started.
	forgottenBelow uint64
}

// Admit judges a valid batch before it is appended. For a resend of one of the producer's last five batches, dup is
// true and original says where that is. Plain batches pass. To make room, Admit may evict a long silent producer.
func (t *Table) Admit(b batch.Batch, budget *Budget, now int64) (original Stored, dup bool, err error) {
	if !sequenced(b) {
		return Stored{}, false, nil
	}
	if e := t.find(b.ProducerID()); e != nil {
		return e.admit(b)
	}
	// Kafka takes any first sequence, and so loses a batch that was refused while the next was in flight.
	if b.BaseSequence() != 0 && uint64(b.ProducerID()) >= t.forgottenBelow {
		return Stored{}, false, ErrOutOfOrder
	}
	if budget.spent() {
		if t.oldest == nil || t.oldest.lastWrite > now-evictAfterMs {
			return Stored{}, false, ErrTooMany
		}
		t.forget(t.oldest, budget)
	}
	return Stored{}, false, nil
}

// Record notes a batch that has been given its offsets, of which it needs only the header. It never refuses, since
// recovery must take whatever the log holds.
func (t *Table) Record(b batch.Batch, budget *Budget, now int64) {
	if !sequenced(b) {
		return
	}
	e := t.find(b.ProducerID())
	if e == nil {
		e = &entry{id: b.ProducerID()}
		t.insert(e)
		budget.draw(1)
	} else if e != t.newest {
		t.unlink(e)
		t.linkNewest(e)
	}
	e.record(b)
	e.lastWrite = now
}

// Expire forgets the producers whose last write was recorded at a time below before, and reports whether there were any.
func (t *Table) Expire(before int64, budget *Budget) (changed bool) {
	held := len(t.entries)
	for e := t.oldest; e != nil; { // To the end: a clock that was set back leaves the times out of order.
		next := e.newer
		if e.lastWrite < before {
			t.forget(e, budget)
		}
		e = next
	}
	if len(t.entries) < held-held/2 {
		t.shrink()
	}
	return len(t.entries) < held
}

// Clear returns the table to its zero value and its entries to the budget.
func (t *Table) Clear(budget *Budget) {
	budget.refund(len(t.entries))
	*t = Table{}
}

func sequenced(b batch.Batch) bool { return b.ProducerID() >= 0 && b.BaseSequence() >= 0 }

func (t *Table) find(id int64) *entry {
	if t.newest != nil && t.newest.id == id {
		return t.newest
	}
	return t.entries[id]
}

func (t *Table) insert(e *entry) {
	if t.entries == nil {
		t.entries = make(map[int64]*entry)
	}
	t.entries[e.id] = e
	t.linkNewest(e)
}

func (t *Table) forget(e *entry, budget *Budget) {
	delete(t.entries, e.id)
	t.unlink(e)
	t.forgottenBelow = max(t.forgottenBelow, uint64(e.id)+1)
	budget.refund(1)
}

// shrink gives back the room of deleted entries, which a map would keep for ever.
func (t *Table) shrink() {
	if len(t.entries) == 0 {
		t.entries = nil
		return
	}
	t.entries = maps.Collect(maps.All(t.entries))
}

func (t *Table) linkNewest(e *entry) {
	e.older, e.newer = t.newest, nil
	if t.newest == nil {
		t.oldest = e
	} else {
		t.newest.newer = e
	}
	t.newest = e
}

func (t *Table) unlink(e *entry) {
	if e.older == nil {
		t.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		t.newest = e.older
	} else {
		e.newer.older = e.older
	}
}
