package loadgen

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
)

const (
	// maxRequestBytes bounds the records of one request, and so keeps a batch under Kafka's default max.message.bytes.
	maxRequestBytes = 1_000_000
	// stampBytes of a batch's first value hold that message's planned send time. The others' follow from the schedule.
	stampBytes = 8
	// Typical framing around a value, and around a batch's records.
	recordOverhead = 10
	batchOverhead  = batch.HeaderSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A template holds the records of the largest batch, encoded once. Every batch is a prefix of them behind a header of
// its own, so writing one is a copy and checking one is a comparison.
type template struct {
	records []byte
	ends    []int // ends[n] is the size of the first n records.
	stampAt int
}

// newTemplate fills the values with random bytes, which nothing on their way can compress.
func newTemplate(messageBytes int) *template {
	t := &template{ends: []int{0}}
	random := rand.NewChaCha8([32]byte{})
	record := kmsg.Record{Value: make([]byte, messageBytes)}
	for ; ; record.OffsetDelta++ {
		_, _ = random.Read(record.Value) // Never fails.
		body := record.AppendTo(nil)[1:] // Without the length, which is unset and so takes one byte.
		records := append(kbin.AppendVarint(t.records, int32(len(body))), body...)
		if record.OffsetDelta > 0 && len(records) > maxRequestBytes {
			break
		}
		t.records, t.ends = records, append(t.ends, len(records))
	}
	t.stampAt = t.ends[1] - 1 - messageBytes // Only the count of headers follows a value.
	return t
}

// capacity is the most records that a batch can have.
func (t *template) capacity() int64 { return int64(len(t.ends) - 1) }

// identity is what a cluster knows an idempotent producer by.
type identity struct {
	id    int64
	epoch int16
}

// batchSpec is all that differs between batches.
type batchSpec struct {
	producer  identity
	sequence  int64 // How many records the producer has sent to the partition before.
	count     int64
	planned   time.Duration
	timestamp int64
}

// appendBatch appends a batch behind its size, as a Produce request holds it.
func (t *template) appendBatch(dst []byte, spec batchSpec) []byte {
	records := t.records[:t.ends[spec.count]]
	size := int32(batch.HeaderSize + len(records))
	dst = kbin.AppendInt32(dst, size)
	dst = kbin.AppendInt64(dst, 0)       // Base offset.
	dst = kbin.AppendInt32(dst, size-12) // What follows this field.
	dst = kbin.AppendInt32(dst, -1)      // Leader epoch.
	dst = kbin.AppendInt8(dst, 2)        // Magic.
	dst = kbin.AppendInt32(dst, 0)       // CRC of the rest.
	covered := len(dst)
	dst = kbin.AppendInt16(dst, 0) // Attributes.
	dst = kbin.AppendInt32(dst, int32(spec.count-1))
	dst = kbin.AppendInt64(dst, spec.timestamp)
	dst = kbin.AppendInt64(dst, spec.timestamp)
	dst = kbin.AppendInt64(dst, spec.producer.id)
	dst = kbin.AppendInt16(dst, spec.producer.epoch)
	dst = kbin.AppendInt32(dst, int32(spec.sequence&math.MaxInt32))
	dst = kbin.AppendInt32(dst, int32(spec.count))
	stampAt := len(dst) + t.stampAt
	dst = append(dst, records...)
	binary.BigEndian.PutUint64(dst[stampAt:], uint64(spec.planned))
	binary.BigEndian.PutUint32(dst[covered-4:], crc32.Checksum(dst[covered:], castagnoli))
	return dst
}

// match reports whether b is intact and was cut from the template, and if so when its first message was planned.
func (t *template) match(b batch.Batch) (planned time.Duration, ok bool) {
	count, records := int64(b.Count()), b[batch.HeaderSize:]
	if count < 1 || count > t.capacity() || len(records) != t.ends[count] || b.CheckCRC() != nil {
		return 0, false
	}
	rest := t.stampAt + stampBytes
	ok = bytes.Equal(records[:t.stampAt], t.records[:t.stampAt]) && bytes.Equal(records[rest:], t.records[rest:len(records)])
	return time.Duration(binary.BigEndian.Uint64(records[t.stampAt:])), ok
}
