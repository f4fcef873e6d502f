package batch

import "math"

// FirstAtOrAfter returns the offset and time of the first record whose time is at least timestamp.
// Like [Batch.EachTime], it is no work for an event loop.
func (b Batch) FirstAtOrAfter(timestamp int64) (offset, found int64, ok bool, err error) {
	if err := b.checkWhole(); err != nil || b.MaxTimestamp() < timestamp {
		return 0, 0, false, err
	}
	err = b.EachTime(func(recordOffset, at int64) bool {
		if ok = at >= timestamp; ok {
			offset, found = recordOffset, at
		}
		return !ok
	})
	return offset, found, ok, err
}

// EachTime gives visit the offset and time of each record, for as long as it returns true.
// It needs the whole of a stored batch and may decompress it, so it is no work for an event loop.
func (b Batch) EachTime(visit func(offset, timestamp int64) bool) error {
	if err := b.checkWhole(); err != nil {
		return err
	}
	r := reader{chunk: b.body()}
	if b.Codec() != None {
		d, err := openDecompressor(b, math.MaxInt64, 0)
		if err != nil {
			return err
		}
		defer d.close()
		r = reader{source: d}
	}
	for r.index < b.Count() {
		record := r.record()
		if r.err != nil {
			return r.err
		}
		timestamp := b.BaseTimestamp() + record.timestampDelta
		if b.LogAppendTime() {
			timestamp = b.MaxTimestamp()
		}
		if !visit(b.BaseOffset()+int64(record.offsetDelta), timestamp) {
			break
		}
	}
	return nil
}
