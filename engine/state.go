package engine

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"penstock/engine/disk"
	"penstock/engine/journal"
	"penstock/engine/manifest"
)

// This file has what the engine keeps in the manifest. docs/formats.md draws it.

// A log has two keys. Retention sets the second alone, as it must work while the log's bytes cannot be written.
func stateKey(serial uint64) uint64 { return serial << 1 }
func startKey(serial uint64) uint64 { return serial<<1 | 1 }

// putState also voids the start that was set since the last state. The new one has the start, which a cut may have lowered.
func (l *Log) putState(update *manifest.Update, state []byte) {
	update.Put(stateKey(l.serial), state)
	update.Put(startKey(l.serial), nil)
}

var errBadState = fmt.Errorf("%w: a record has a valid checksum but is malformed", manifest.ErrDamaged)

// head is what a checkpoint says of the whole store.
type head struct {
	secret  uint64
	serials uint64
	replay  journal.Position // Everything before it is in the segments and the manifest.
}

func (h head) encode() []byte {
	var b []byte
	for _, n := range []uint64{h.secret, h.serials, h.replay.File, uint64(h.replay.At), h.replay.Round, uint64(h.replay.Bytes)} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return b
}

func decodeHead(b []byte) (head, error) {
	r := kbin.Reader{Src: b}
	h := head{secret: uint64(r.Int64()), serials: uint64(r.Int64()),
		replay: journal.Position{File: uint64(r.Int64()), At: r.Int64(), Round: uint64(r.Int64()), Bytes: r.Int64()}}
	if !r.Ok() || h.replay.At < 0 || h.replay.At%disk.BlockSize != 0 {
		return head{}, errBadState
	}
	return h, nil
}

// appendIdentity encodes all that the manifest keeps of a deleted log, and the start of a live one's state.
func (l *Log) appendIdentity(b []byte, deleted bool) []byte {
	b = kbin.AppendInt32(kbin.AppendUuid(binary.BigEndian.AppendUint64(b, l.lineage), l.id.Topic), l.id.Partition)
	return kbin.AppendBool(kbin.AppendBool(kbin.AppendString(b, l.topic), l.setAside.Load()), deleted)
}

// appendState encodes the log as of its end. It holds once each segment's fileSize is synced.
func (l *Log) appendState(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(l.appendIdentity(b, false), l.lastSegment)
	b = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(b, l.Start()), l.Committed()), l.End())
	b = kbin.AppendArrayLen(b, len(l.epochs))
	for _, e := range l.epochs {
		b = kbin.AppendInt64(kbin.AppendInt32(b, e.epoch), e.start)
	}
	b = kbin.AppendArrayLen(b, len(l.segments))
	for _, s := range l.segments {
		for _, n := range [...]int64{int64(s.id), s.base, s.end, s.size(), s.maxTimestamp, s.createdAt, s.modifiedAt} {
			b = kbin.AppendInt64(b, n)
		}
		if b = kbin.AppendBool(kbin.AppendBool(kbin.AppendBool(b, s.sealed), s.damaged), s.rotten); !s.sealed {
			b = append(b, s.tail.Remainder()...)
		}
	}
	return l.producers.AppendTo(b)
}

// restoreLog adds the log that appendState or appendIdentity encoded.
func (s *store) restoreLog(serial uint64, state []byte) (*Log, error) {
	r := kbin.Reader{Src: state}
	l := s.addLog(serial, uint64(r.Int64()), LogID{Topic: r.Uuid(), Partition: r.Int32()}, r.String())
	l.inManifest = true
	if l.setAside.Store(r.Bool()); r.Bool() {
		l.failure.Store(&ErrDeleted)
		return l, nil
	}
	l.lastSegment = uint64(r.Int64())
	l.start.Store(r.Int64())
	l.savedCommitted = r.Int64()
	l.committed.Store(l.savedCommitted)
	l.end.Store(r.Int64())
	l.durable.Store(l.End())
	for range r.ArrayLen() {
		l.epochs = append(l.epochs, epochStart{epoch: r.Int32(), start: r.Int64()})
	}
	for range r.ArrayLen() {
		if l.active() != nil || !l.restoreSegment(&r) {
			return nil, errBadState
		}
	}
	if !r.Ok() {
		return nil, errBadState
	}
	if err := l.producers.Load(r.Src, s.engine.producers); err != nil {
		return nil, errors.Join(errBadState, err)
	}
	return l, nil
}

func (l *Log) restoreSegment(r *kbin.Reader) bool {
	s := &segment{log: l, id: uint64(r.Int64()), base: r.Int64(), end: r.Int64()}
	size := r.Int64()
	s.maxTimestamp, s.createdAt, s.modifiedAt = r.Int64(), r.Int64(), r.Int64()
	s.sealed, s.damaged, s.rotten = r.Bool(), r.Bool(), r.Bool()
	var remainder []byte
	if !s.sealed {
		remainder = r.Span(int(size % disk.BlockSize))
	}
	if !r.Ok() || size <= 0 || size > maxSegmentBytes {
		return false
	}
	s.tail.Reset(&l.store.engine.memory.pool, size, remainder)
	s.taken, s.durable, s.durableEnd, s.written = size, size, s.end, s.fileSize()
	s.shedTo, s.finished, s.saved = s.written, s.sealed, s.sealed
	s.writer = writer{linked: s.written > 0, charged: true}
	s.resetIndex()
	l.store.space.reserved.Add(size - s.written)
	l.segments = append(l.segments, s)
	return true
}
