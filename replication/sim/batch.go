package sim

import (
	"encoding/binary"
	"slices"
	"sort"

	"penstock/engine/batch"
)

// Where the fields are that package batch has no setters for. A model batch is a header alone.
const (
	lastOffsetDeltaAt = 23
	serialAt          = 27 // In place of the base timestamp.
	valueAt           = 35 // In place of the max timestamp, which the producers' table gives back for a duplicate.
	producerIDAt      = 43
	sequenceAt        = 53
)

// newBatch returns a batch as a producer sends it. A plain one has the id and the sequence -1.
func newBatch(value, producerID int64, sequence, records int32) batch.Batch {
	b := make(batch.Batch, batch.HeaderSize)
	binary.BigEndian.PutUint32(b[lastOffsetDeltaAt:], uint32(records-1))
	binary.BigEndian.PutUint64(b[valueAt:], uint64(value))
	binary.BigEndian.PutUint64(b[producerIDAt:], uint64(producerID))
	binary.BigEndian.PutUint32(b[sequenceAt:], uint32(sequence))
	return b
}

// stored is one append by one leader. Its copies share the pointer, so logs that share one are equal up to there.
type stored struct {
	batch.Batch
	base, end int64
	previous  *stored

	// What only the checks know.
	synced    uint8 // A bit for each node that has ever had it on disk.
	committed bool
}

func (w *world) store(b batch.Batch, previous *stored) *stored {
	binary.BigEndian.PutUint64(b[serialAt:], uint64(len(w.batches)))
	s := &stored{Batch: b, base: b.BaseOffset(), end: b.LastOffset() + 1, previous: previous}
	w.batches = append(w.batches, s)
	return s
}

// chain is a history from its very beginning, with the batches that retention has since removed.
type chain []*stored

func chainTo(last *stored) (c chain) {
	for ; last != nil; last = last.previous {
		c = append(c, last)
	}
	slices.Reverse(c)
	return c
}

// below returns the batches that end at or before an offset.
func (c chain) below(offset int64) chain {
	if c.end() <= offset {
		return c
	}
	return c[:sort.Search(len(c), func(i int) bool { return c[i].end > offset })]
}

func (c chain) last() *stored {
	if len(c) == 0 {
		return nil
	}
	return c[len(c)-1]
}

func (c chain) end() int64 {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].end
}

func (c chain) extends(prefix chain) bool {
	return len(c) >= len(prefix) && c[:len(prefix)].last() == prefix.last()
}

func (c chain) agrees(other chain) bool { return c.extends(other) || other.extends(c) }

// latestOf returns a producer's last batch, or nil.
func (c chain) latestOf(producerID int64) *stored {
	for _, s := range slices.Backward(c) {
		if s.ProducerID() == producerID {
			return s
		}
	}
	return nil
}
