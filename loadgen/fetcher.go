package loadgen

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
)

const (
	fetchVersion        = 11
	fetchWait           = 100 * time.Millisecond
	fetchBytes          = 4 << 20 // Reading a larger response would hold up the other connections for milliseconds.
	fetchPartitionBytes = 1 << 20

	openingEpoch = 0
	closingEpoch = -1
)

// A cursor is a fetcher's place in a partition.
type cursor struct {
	partition             int32
	offset, highWatermark int64
}

// A fetcher reads some partitions from their leader. It keeps a fetch session, so that a request names only the
// partitions that moved.
type fetcher struct {
	conn  *conn
	topic string
	// visit borrows each whole batch, which is unchecked but for its size.
	visit func(partition int32, b batch.Batch, arrived time.Time) error

	cursors        map[int32]*cursor
	all, moved     []*cursor
	session, epoch int32
}

// newFetcher starts each partition at the given offset. The caller sets visit.
func newFetcher(c *conn, topic string, offsets map[int32]int64) *fetcher {
	f := &fetcher{conn: c, topic: topic, cursors: make(map[int32]*cursor, len(offsets))}
	for _, partition := range slices.Sorted(maps.Keys(offsets)) {
		f.cursors[partition] = &cursor{partition: partition, offset: offsets[partition]}
		f.all = append(f.all, f.cursors[partition])
	}
	return f
}

// follow reads until the logs are complete and it has reached their ends. The high watermark covers a record before
// acks=all is answered, so whatever a fetch sent after that cannot find is lost.
func (f *fetcher) follow(complete *atomic.Bool) error {
	progressed := time.Now()
	for {
		final := complete.Load()
		served, err := f.fetch()
		if err != nil {
			return err
		}
		if !final || len(f.moved) > 0 {
			progressed = time.Now()
			continue
		}
		behind := slices.IndexFunc(f.all, func(c *cursor) bool { return c.offset < c.highWatermark })
		if served && behind < 0 {
			return f.closeSession()
		}
		if time.Since(progressed) > patience {
			return fmt.Errorf("%s has withheld records for %v; see that broker's log", f.conn.socket.RemoteAddr(), patience)
		}
	}
}

// fetch makes one round trip. It was not served if the broker had dropped the session; the next one opens another.
func (f *fetcher) fetch() (served bool, err error) {
	cursors := f.moved
	if f.epoch == openingEpoch {
		cursors = f.all
	}
	response, err := f.exchange(cursors)
	if err != nil {
		return false, err
	}
	arrived := time.Now()
	f.moved = f.moved[:0]

	r := kbin.Reader{Src: response}
	r.Int32() // Throttle time.
	code, session := r.Int16(), r.Int32()
	switch {
	case code == kerr.FetchSessionIDNotFound.Code || code == kerr.InvalidFetchSessionEpoch.Code:
		f.session, f.epoch = 0, openingEpoch
		return false, nil
	case code != 0:
		return false, fmt.Errorf("a fetch was refused: %w", kerr.ErrorForCode(code))
	case session == 0: // The broker has no room for a session.
		f.session, f.epoch = 0, openingEpoch
	default:
		f.session, f.epoch = session, f.epoch%math.MaxInt32+1
	}
	return true, f.readTopics(&r, arrived)
}

// closeSession frees the session's place in the broker's cache.
func (f *fetcher) closeSession() error {
	f.epoch = closingEpoch
	_, err := f.exchange(nil)
	return err
}

func (f *fetcher) exchange(cursors []*cursor) ([]byte, error) {
	b := f.conn.begin(kmsg.Fetch, fetchVersion)
	b = kbin.AppendInt32(b, -1) // Not a replica.
	b = kbin.AppendInt32(b, int32(fetchWait.Milliseconds()))
	b = kbin.AppendInt32(b, 1) // Least bytes.
	b = kbin.AppendInt32(b, fetchBytes)
	b = kbin.AppendInt8(b, 0) // read_uncommitted.
	b = kbin.AppendInt32(b, f.session)
	b = kbin.AppendInt32(b, f.epoch)
	b = kbin.AppendArrayLen(b, min(1, len(cursors)))
	if len(cursors) > 0 {
		b = kbin.AppendString(b, f.topic)
		b = kbin.AppendArrayLen(b, len(cursors))
	}
	for _, c := range cursors {
		b = kbin.AppendInt32(b, c.partition)
		b = kbin.AppendInt32(b, -1) // Any leader epoch.
		b = kbin.AppendInt64(b, c.offset)
		b = kbin.AppendInt64(b, -1) // A follower's log start.
		b = kbin.AppendInt32(b, fetchPartitionBytes)
	}
	b = kbin.AppendArrayLen(b, 0) // Forgotten topics.
	b = kbin.AppendString(b, "")  // Rack.
	if err := f.conn.send(b); err != nil {
		return nil, err
	}
	return f.conn.receive()
}

func (f *fetcher) readTopics(r *kbin.Reader, arrived time.Time) error {
	for range r.ArrayLen() {
		r.Span(int(r.Int16())) // Topic.
		for range r.ArrayLen() {
			if err := f.readPartition(r, arrived); err != nil {
				return err
			}
		}
	}
	if !r.Ok() {
		return f.conn.malformed("list of partitions")
	}
	return nil
}

func (f *fetcher) readPartition(r *kbin.Reader, arrived time.Time) error {
	c, code, highWatermark := f.cursors[r.Int32()], r.Int16(), r.Int64()
	r.Span(16)                             // Last stable offset, log start.
	r.Span(16 * max(0, int(r.ArrayLen()))) // Aborted transactions.
	r.Int32()                              // Preferred replica.
	records := r.NullableBytes()
	switch {
	case !r.Ok() || c == nil:
		return f.conn.malformed("partition")
	case code == kerr.OffsetOutOfRange.Code:
		return fmt.Errorf("partition %d no longer has offset %d: records were lost, or retention took them before they were read: %w",
			c.partition, c.offset, kerr.OffsetOutOfRange)
	case code != 0:
		return fmt.Errorf("partition %d refused a fetch: %w", c.partition, kerr.ErrorForCode(code))
	}
	c.highWatermark = highWatermark
	return f.readBatches(c, records, arrived)
}

func (f *fetcher) readBatches(c *cursor, records []byte, arrived time.Time) error {
	from := c.offset
	for len(records) >= batch.HeaderSize {
		size := batch.Batch(records).Size()
		if size < batch.HeaderSize {
			return f.conn.malformed("batch length")
		}
		if size > len(records) {
			break // The byte limit cut the last batch short.
		}
		b := batch.Batch(records[:size])
		if err := f.visit(c.partition, b, arrived); err != nil {
			return err
		}
		c.offset, records = max(c.offset, b.LastOffset()+1), records[size:]
	}
	if c.offset > from {
		f.moved = append(f.moved, c)
	}
	return nil
}
