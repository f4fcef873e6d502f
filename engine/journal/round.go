// Package journal makes the new bytes of many logs durable with one write and one sync.
//
// A journal is a series of files, and a file a series of rounds. A round starts on a fresh block, so writing it
// cannot tear an earlier one. Numbers are big-endian:
//
//	0       4        8          12         20        28
//	+-------+--------+----------+----------+---------+---------+---------+
//	| magic | CRC    | length   | sequence | synced  | entries | zeros   |
//	+-------+--------+----------+----------+---------+---------+---------+
//
// Length counts header and entries. Synced is the last round that was on disk when this one was written. The CRC
// covers everything after itself and is seeded with a secret and the file's number. Files are reused under new
// numbers, so neither an old round nor a user's record can pose as a round.
//
// A crash can leave any part of the rounds after the last synced one. Recovery stops at the first that is missing
// or bad. If a later round says that this one had been synced, it is damage and not a torn end.
package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"

	"penstock/engine/disk"
)

const (
	magic      = 0x504a524e // "PJRN"
	headerSize = 28

	kindSegment = 1
	kindBytes   = 2

	// keptBuffer bounds the memory that an unusually large round leaves behind.
	keptBuffer = 8 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Segment is the entry that comes before a segment's first bytes, and says whose they are.
type Segment struct {
	ID        uint64
	Base      int64
	CreatedAt int64
	Log       uint64
	Lineage   uint64
	TopicID   [16]byte
	Partition int32
	Topic     string
}

// Bytes is the entry that carries a run of a segment. The run ends between two batches. If it starts beyond what
// earlier entries carried, then everything before it had been synced in the segment's own file.
type Bytes struct {
	Segment   uint64
	Position  int64
	EndOffset int64 // The offset after the run.
	Data      []byte
}

// Round gathers entries. The zero value is an empty round.
type Round struct {
	buf    []byte
	pieces [1][]byte // Here, so that a write allocates nothing.
}

// Len returns the size of the entries so far.
func (r *Round) Len() int { return max(len(r.buf)-headerSize, 0) }

// Reset empties the round.
func (r *Round) Reset() {
	if r.buf = r.buf[:0]; cap(r.buf) > keptBuffer {
		*r = Round{}
	}
}

// AddSegment adds a Segment entry.
func (r *Round) AddSegment(s Segment) {
	r.grow(72 + len(s.Topic))
	b := binary.BigEndian.AppendUint64(append(r.buf, kindSegment), s.ID)
	b = kbin.AppendInt64(kbin.AppendInt64(b, s.Base), s.CreatedAt)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, s.Log), s.Lineage)
	b = kbin.AppendUuid(b, s.TopicID)
	r.buf = kbin.AppendString(kbin.AppendInt32(b, s.Partition), s.Topic)
}

// AddBytes adds a Bytes entry and returns its data, for the caller to fill at once.
func (r *Round) AddBytes(segment uint64, position, endOffset int64, length int) []byte {
	r.grow(32 + length)
	b := binary.BigEndian.AppendUint64(append(r.buf, kindBytes), segment)
	b = kbin.AppendInt64(kbin.AppendUint32(b, uint32(position)), endOffset)
	b = kbin.AppendInt32(b, int32(length))
	r.buf = b[:len(b)+length]
	return r.buf[len(b):]
}

// grow makes room for n more bytes and the padding after them, in memory that suits a direct write.
func (r *Round) grow(n int) {
	used := max(len(r.buf), headerSize)
	if need := padded(used + n); need > cap(r.buf) {
		r.buf = append(disk.Aligned(max(need, 2*padded(used), 64<<10))[:0], r.buf...)
	}
	r.buf = r.buf[:used]
}

// seal returns the round as it goes to disk.
func (r *Round) seal(seed uint32, sequence, synced uint64) []byte {
	r.grow(0)
	b := r.buf
	binary.BigEndian.PutUint32(b, magic)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)))
	binary.BigEndian.PutUint64(b[12:], sequence)
	binary.BigEndian.PutUint64(b[20:], synced)
	binary.BigEndian.PutUint32(b[4:], crc32.Update(seed, castagnoli, b[8:]))
	b = b[:padded(len(b))]
	clear(b[len(r.buf):])
	return b
}

func padded(n int) int { return (n + disk.BlockSize - 1) &^ (disk.BlockSize - 1) }

// stored is a round as read back. Only intact looks past the header.
type stored []byte

func (s stored) hasMagic() bool   { return binary.BigEndian.Uint32(s) == magic }
func (s stored) length() int      { return int(binary.BigEndian.Uint32(s[8:])) }
func (s stored) sequence() uint64 { return binary.BigEndian.Uint64(s[12:]) }
func (s stored) synced() uint64   { return binary.BigEndian.Uint64(s[20:]) }

func (s stored) intact(seed uint32) bool {
	return binary.BigEndian.Uint32(s[4:]) == crc32.Update(seed, castagnoli, s[8:s.length()])
}

// Replayer is given the entries in the order they were written. Bytes.Data is only borrowed.
type Replayer interface {
	ReplaySegment(Segment) error
	ReplayBytes(Bytes) error
}

var errMalformed = errors.New("a round has a valid checksum but malformed entries")

func (s stored) replay(to Replayer) error {
	r := kbin.Reader{Src: s[headerSize:s.length()]}
	for len(r.Src) > 0 {
		err := errMalformed
		switch r.Int8() {
		case kindSegment:
			e := Segment{ID: uint64(r.Int64()), Base: r.Int64(), CreatedAt: r.Int64(), Log: uint64(r.Int64()),
				Lineage: uint64(r.Int64()), TopicID: r.Uuid(), Partition: r.Int32(), Topic: r.String()}
			if r.Ok() {
				err = to.ReplaySegment(e)
			}
		case kindBytes:
			e := Bytes{Segment: uint64(r.Int64()), Position: int64(r.Uint32()), EndOffset: r.Int64()}
			if e.Data = r.Span(int(r.Int32())); r.Ok() {
				err = to.ReplayBytes(e)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
