// Package batch reads, checks and builds Kafka's v2 record batches, the unit that clients send and segments store.
//
// A batch is a big-endian header followed by its records, which the header's codec may have compressed as a whole:
//
//	 0  int64   base offset         the broker sets it; outside the CRC
//	 8  int32   length              of all that follows
//	12  int32   leader epoch        the broker sets it; outside the CRC
//	16  int8    magic               2
//	17  uint32  CRC-32C             of all that follows
//	21  int16   attributes          bits 0-2 codec, 3 log append time, 4 transactional, 5 control
//	23  int32   last offset delta
//	27  int64   base timestamp
//	35  int64   max timestamp
//	43  int64   producer id         negative in a plain batch
//	51  int16   producer epoch
//	53  int32   base sequence
//	57  int32   record count
//	61  records
//
// In a record, every field but the attributes byte and the contents is a zigzag varint. A length of -1 means null,
// which a header's name cannot be:
//
//	+--------+------------+-----------------+--------------+-------------+---------------+--------------+
//	| length | attributes | timestamp delta | offset delta | length, key | length, value | header count |
//	+--------+------------+-----------------+--------------+-------------+---------------+--------------+
//	then, for each header:  | length, name | length, value |
//
// One stored batch that a consumer cannot read stops that consumer for good. So where the decoders of Java,
// librdkafka and franz-go differ, [Validate] sides with the strictest.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// HeaderSize is the number of bytes before a batch's records.
const HeaderSize = 61

// Positions of the header's fields.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// Bits of the attributes field.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const (
	magic       = 2
	uncounted   = leaderEpochAt // Bytes at the front that the length field leaves out.
	noTimestamp = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is the bytes of one batch. Its methods need only the first HeaderSize of them, unless they say otherwise.
type Batch []byte

// BaseOffset returns the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64(baseOffsetAt) }

// LastOffset returns the offset of the last record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.lastOffsetDelta()) }

// Size returns the length of the whole batch, as its header declares it.
func (b Batch) Size() int { return uncounted + int(b.int32(lengthAt)) }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(leaderEpochAt) }

// BaseTimestamp returns the time that the records' deltas are added to.
func (b Batch) BaseTimestamp() int64 { return b.int64(baseTimestampAt) }

// MaxTimestamp returns the latest time of any record, or -1 if none has one.
func (b Batch) MaxTimestamp() int64 { return b.int64(maxTimestampAt) }

// ProducerID returns the id of an idempotent producer. It is negative in a plain batch.
func (b Batch) ProducerID() int64 { return b.int64(producerIDAt) }

// ProducerEpoch returns the epoch of an idempotent producer.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the sequence number of the first record.
func (b Batch) BaseSequence() int32 { return b.int32(baseSequenceAt) }

// LastSequence returns the sequence number of the last record, or -1 if the batch has none.
// Sequences wrap from 2^31-1 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.lastOffsetDelta()) & math.MaxInt32
}

// Count returns the number of records.
func (b Batch) Count() int32 { return b.int32(countAt) }

// Codec returns the compression of the records.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecBits) }

// LogAppendTime reports whether MaxTimestamp stands in for the time of every record.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeBit != 0 }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Control reports whether the batch holds a broker's marker in place of a producer's records.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// SetBaseOffset moves the batch to offset. The CRC stays valid.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(baseOffsetAt, offset) }

// SetLeaderEpoch stamps the batch with its leader's epoch. The CRC stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(leaderEpochAt, epoch) }

// CheckHeader reports whether b starts with what can be the header of a stored batch. It accepts a slice of any length.
func (b Batch) CheckHeader() error {
	switch {
	case len(b) < HeaderSize:
		return corrupt("batch is cut short: %d bytes cannot hold its header", len(b))
	case b[magicAt] != magic:
		return corrupt("batch has magic %d, not %d", b[magicAt], magic)
	case b.Size() < HeaderSize || b.Size() > math.MaxInt32:
		return corrupt("batch declares an impossible size of %d bytes", b.Size())
	case b.lastOffsetDelta() < 0:
		return corrupt("batch has a negative last offset delta, %d", b.lastOffsetDelta())
	}
	return nil
}

// CheckCRC reports whether b starts with a whole batch that matches its checksum. It accepts a slice of any length.
func (b Batch) CheckCRC() error {
	if err := b.checkWhole(); err != nil {
		return err
	}
	if stored, computed := uint32(b.int32(crcAt)), b.checksum(); stored != computed {
		return corrupt("batch is damaged: it carries CRC %08x, but its bytes give %08x", stored, computed)
	}
	return nil
}

func (b Batch) checkWhole() error {
	if len(b) < HeaderSize || b.Size() < HeaderSize || b.Size() > len(b) {
		return corrupt("batch is cut short, or its length is damaged: %d bytes are present", len(b))
	}
	return nil
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:b.Size()], castagnoli) }

// seal makes the length and the CRC agree with the bytes of b.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-uncounted))
	b.putInt32(crcAt, int32(b.checksum()))
}

func (b Batch) body() []byte           { return b[HeaderSize:b.Size()] }
func (b Batch) lastOffsetDelta() int32 { return b.int32(lastOffsetDeltaAt) }
func (b Batch) attributes() uint16     { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(v uint16) { binary.BigEndian.PutUint16(b[attributesAt:], v) }

func (b Batch) int32(at int) int32       { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64       { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
