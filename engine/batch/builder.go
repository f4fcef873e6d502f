package batch

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Record is one message. A nil Key or Value is null, which is not the same as empty.
type Record struct {
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// Header is a named value attached to a record. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}

// Options are the fields of a batch that its records do not decide. The zero value is a plain, uncompressed batch.
type Options struct {
	Codec         Codec
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Idempotent    bool // Implied unless the three fields above are all 0, which otherwise means a plain batch.
	Transactional bool
}

// Builder makes batches as a producer would send them, for tests and tools. The zero value is ready.
type Builder struct {
	records       []byte
	fields        []byte // Scratch for the record being added, whose length must be written before it.
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
}

// Add copies r to the end of the batch.
func (b *Builder) Add(r Record) {
	if b.count == 0 {
		b.baseTimestamp, b.maxTimestamp = r.Timestamp, noTimestamp
	}
	fields := append(b.fields[:0], 0) // No attribute of a record is defined.
	fields = binary.AppendVarint(fields, r.Timestamp-b.baseTimestamp)
	fields = binary.AppendVarint(fields, int64(b.count))
	fields = appendNullable(appendNullable(fields, r.Key), r.Value)
	fields = binary.AppendVarint(fields, int64(len(r.Headers)))
	for _, h := range r.Headers {
		fields = append(binary.AppendVarint(fields, int64(len(h.Key))), h.Key...)
		fields = appendNullable(fields, h.Value)
	}
	b.records, b.fields = appendNullable(b.records, fields), fields
	b.maxTimestamp = max(b.maxTimestamp, r.Timestamp)
	b.count++
}

// Build returns a new batch of all the records added so far. It panics if the codec is not one of the five.
func (b *Builder) Build(o Options) Batch {
	if !o.Idempotent && o.ProducerID == 0 && o.ProducerEpoch == 0 && o.BaseSequence == 0 {
		o.ProducerID, o.ProducerEpoch, o.BaseSequence = -1, -1, -1
	}
	header := make(Batch, HeaderSize, HeaderSize+len(b.records))
	header.SetLeaderEpoch(-1)
	header[magicAt] = magic
	attributes := uint16(o.Codec)
	if o.Transactional {
		attributes |= transactionalBit
	}
	header.setAttributes(attributes)
	header.putInt32(lastOffsetDeltaAt, b.count-1)
	header.putInt64(baseTimestampAt, b.baseTimestamp)
	header.putInt64(maxTimestampAt, b.maxTimestamp)
	header.putInt64(producerIDAt, o.ProducerID)
	binary.BigEndian.PutUint16(header[producerEpochAt:], uint16(o.ProducerEpoch))
	header.putInt32(baseSequenceAt, o.BaseSequence)
	header.putInt32(countAt, b.count)

	built, err := b.compress(header, o.Codec)
	if err != nil {
		panic(fmt.Sprintf("building a batch: %v", err))
	}
	built.seal()
	return built
}

func (b *Builder) compress(header Batch, codec Codec) (Batch, error) {
	c, err := openCompressor(header, codec, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.write(b.records); err != nil {
		return nil, err
	}
	return c.finish()
}

func appendNullable(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}
