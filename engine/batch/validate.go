package batch

import "slices"

// plainSpeedup is about how many uncompressed bytes can be checked in the time that one is decompressed and checked.
const plainSpeedup = 8

// Rules are what a topic demands of a batch. Every limit is taken as it is: 0 does not mean "none".
type Rules struct {
	MaxBytes             int   // Of the batch as sent, and again as recompressed.
	MaxDecompressedBytes int64 // Of the records of a compressed batch.

	Now                     int64 // Unix milliseconds, not negative.
	LogAppendTime           bool  // Stamp the batch with Now and ignore the times in its records.
	MaxBeforeMs, MaxAfterMs int64 // How far a record's time may be from Now.

	RequireKeys bool

	Recompress bool // Convert a batch that has another codec to Codec.
	Codec      Codec
	Level      int // On Kafka's scale for Codec; 0 is its default.
}

// Validate checks that b is exactly one batch that a producer may send and every consumer can read, and repairs what
// is the broker's to set: the max timestamp, its type and the CRC. The result is b itself unless it was recompressed.
// A refusal is an *Error, and leaves b unchanged.
//
// A positive limit is for callers that must not stall. Validate then gives ErrHeavy, with b unchanged, rather than
// recompress, wait, or do more work than decompressing about limit bytes.
//
// Memory is bounded whatever the batch expands to. Validate is safe for concurrent use, and once warm it allocates
// nothing to accept a batch, except for gzip and to recompress.
func Validate(b []byte, rules *Rules, limit int) (Batch, error) {
	batch := Batch(b)
	if err := batch.checkEnvelope(rules); err != nil {
		return nil, err
	}
	recompress := rules.Recompress && rules.Codec != batch.Codec()
	if limit > 0 && (recompress || batch.leastWork() > limit) {
		return nil, ErrHeavy
	}
	if err := batch.CheckCRC(); err != nil {
		return nil, err
	}
	if err := batch.checkProducerFields(rules); err != nil {
		return nil, err
	}
	if recompress {
		return batch.recompress(rules)
	}
	maxTimestamp, err := batch.checkRecords(rules, limit, nil)
	if err != nil {
		return nil, err
	}
	if batch.stamp(rules, batch.Codec(), maxTimestamp) {
		batch.seal()
	}
	return batch, nil
}

// checkEnvelope checks the fields outside the CRC.
func (b Batch) checkEnvelope(rules *Rules) error {
	switch {
	case len(b) > magicAt && b[magicAt] != magic:
		return invalid("batch has magic %d; only the format of Kafka 0.11 and later, magic %d, is accepted", b[magicAt], magic)
	case len(b) < HeaderSize:
		return invalid("batch is missing or cut short: %d bytes cannot hold its header", len(b))
	case b.Size() != len(b):
		return invalid("batch declares %d bytes but %d were sent; send exactly one whole batch for a partition", b.Size(), len(b))
	case b.BaseOffset() != 0:
		return invalid("batch has base offset %d; a producer must send 0", b.BaseOffset())
	case len(b) > rules.MaxBytes:
		return refuse(TooLarge, "batch of %d bytes is above max.message.bytes (%d); send smaller batches or raise the limit",
			len(b), rules.MaxBytes)
	}
	return nil
}

// leastWork returns what b costs to check, in decompressed bytes, even if it does not expand.
func (b Batch) leastWork() int {
	if b.Codec() == None {
		return len(b.body()) / plainSpeedup
	}
	return len(b.body())
}

func (b Batch) checkProducerFields(rules *Rules) error {
	switch {
	case b.Count() < 1:
		return invalid("batch declares %d records; it needs at least one", b.Count())
	case b.lastOffsetDelta() != b.Count()-1:
		return invalid("batch declares %d records but a last offset delta of %d", b.Count(), b.lastOffsetDelta())
	case b.Control():
		return invalid("batch is a control batch, which only a broker may write")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return invalid("batch of producer %d has a negative sequence, %d", b.ProducerID(), b.BaseSequence())
	case b.LogAppendTime() && rules.LogAppendTime:
		return refuse(BadTimestamp, "batch is marked with log append time, which only a broker may set")
	}
	return nil
}

// checkRecords checks every record and returns the latest time among them. If copyTo is not nil it gets their bytes.
func (b Batch) checkRecords(rules *Rules, limit int, copyTo *compressor) (maxTimestamp int64, err error) {
	c := newRecordChecker(b, rules)
	if b.Codec() == None {
		c.chunk = b.body()
		if err = c.run(); err == nil && copyTo != nil {
			err = copyTo.write(b.body())
		}
		return c.maxTimestamp, err
	}
	d, err := openDecompressor(b, rules.MaxDecompressedBytes, limit)
	if err != nil {
		return 0, err
	}
	defer d.close()
	c.source, c.copyTo = d, copyTo
	err = c.run()
	return c.maxTimestamp, err
}

// recompress checks the records of b as it copies them to a new batch with the topic's codec.
func (b Batch) recompress(rules *Rules) (Batch, error) {
	c, err := openCompressor(slices.Clone(b[:HeaderSize]), rules.Codec, rules.Level, rules.MaxBytes)
	if err != nil {
		return nil, err
	}
	defer c.close()
	maxTimestamp, err := b.checkRecords(rules, 0, c)
	if err != nil {
		return nil, err
	}
	converted, err := c.finish()
	if err != nil {
		return nil, err
	}
	converted.stamp(rules, rules.Codec, maxTimestamp)
	converted.seal()
	return converted, nil
}

// stamp sets the fields that are the broker's to decide, and reports whether that changed any. Of the producer's
// attributes only the transactional bit stays: the others would mislead consumers or compaction.
func (b Batch) stamp(rules *Rules, codec Codec, maxTimestamp int64) (changed bool) {
	attributes := b.attributes()&transactionalBit | uint16(codec)
	if rules.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeBit, rules.Now
	}
	if attributes == b.attributes() && maxTimestamp == b.MaxTimestamp() {
		return false
	}
	b.setAttributes(attributes)
	b.putInt64(maxTimestampAt, maxTimestamp)
	return true
}
