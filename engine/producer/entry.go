package producer

import (
	"math"

	"penstock/engine/batch"
)

// remembered is how many batches of a producer are kept: as many as a client may have in flight.
const remembered = 5

// entry is the state of one producer in one partition. It takes 144 bytes.
//
// Its batches are listed newest first, in parallel arrays to avoid padding. Their sequences are consecutive, so each
// batch's follow from lastSequence and the counts.
type entry struct {
	older, newer *entry // Neighbours in the order of last writes.
	id           int64
	lastWrite    int64 // By the broker's clock.

	baseOffsets  [remembered]int64
	timestamps   [remembered]int64
	counts       [remembered]uint32
	lastSequence int32
	epoch        int16
	batches      uint8 // 1 to remembered, once the entry is in a table.
}

// admit judges a batch of this producer.
func (e *entry) admit(b batch.Batch) (original Stored, dup bool, err error) {
	switch {
	case b.ProducerEpoch() < e.epoch:
		return Stored{}, false, ErrStaleEpoch
	case b.ProducerEpoch() > e.epoch && b.BaseSequence() != 0:
		return Stored{}, false, ErrOutOfOrder
	case b.ProducerEpoch() > e.epoch || e.continuedBy(b):
		return Stored{}, false, nil
	}
	last := e.lastSequence
	for i, count := range e.counts[:e.batches] {
		first := wrap(last - int32(count-1))
		if first == b.BaseSequence() && last == b.LastSequence() {
			base := e.baseOffsets[i]
			return Stored{BaseOffset: base, LastOffset: base + int64(count) - 1, Timestamp: e.timestamps[i]}, true, nil
		}
		last = wrap(first - 1)
	}
	return Stored{}, false, ErrOutOfOrder
}

// record makes b the newest batch. One that does not continue the others replaces them: the epoch has changed, or
// recovery is replaying a write that followed an expiry.
func (e *entry) record(b batch.Batch) {
	if !e.continuedBy(b) {
		e.batches = 0
	}
	for i := remembered - 1; i > 0; i-- {
		e.baseOffsets[i], e.timestamps[i], e.counts[i] = e.baseOffsets[i-1], e.timestamps[i-1], e.counts[i-1]
	}
	e.baseOffsets[0], e.timestamps[0] = b.BaseOffset(), b.MaxTimestamp()
	e.counts[0] = uint32(b.LastOffset() - b.BaseOffset() + 1)
	e.epoch, e.lastSequence, e.batches = b.ProducerEpoch(), b.LastSequence(), min(e.batches+1, remembered)
}

func (e *entry) continuedBy(b batch.Batch) bool {
	return b.ProducerEpoch() == e.epoch && b.BaseSequence() == wrap(e.lastSequence+1)
}

// wrap brings the result of arithmetic on sequences back into their range, 0 to 2^31-1.
func wrap(sequence int32) int32 { return sequence & math.MaxInt32 }
