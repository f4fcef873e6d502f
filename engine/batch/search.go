package batch

import "math"

// FirstAtOrAfter returns the offset and time of the first record whose time is at least timestamp.
// It needs the whole of a stored batch and may decompress it, so it is no work for an event loop.
func (b Batch) FirstAtOrAfter(timestamp int64) (offset, found int64, ok bool, err error) {
	if err := b.checkWhole(); err != nil {
		return 0, 0, false, err
	}
	if b.MaxTimestamp() < timestamp {
		return 0, 0, false, nil
	}
	r := reader{chunk: b.body()}
	if b.Codec() != None {
		d, err := openDecompressor(b, math.MaxInt64, 0)
		if err != nil {
			return 0, 0, false, err
		}
		defer d.close()
		r = reader{source: d}
	}
	for r.index < b.Count() {
		record := r.record()
		if r.err != nil {
			return 0, 0, false, r.err
		}
		found = b.BaseTimestamp() + record.timestampDelta
		if b.LogAppendTime() {
			found = b.MaxTimestamp()
		}
		if found >= timestamp {
			return b.BaseOffset() + int64(record.offsetDelta), found, true, nil
		}
	}
	return 0, 0, false, nil
}
