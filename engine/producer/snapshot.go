package producer

import (
	"encoding/binary"
	"fmt"
	"math"
)

// previous holds the values that a snapshot's differences are taken from. The arithmetic wraps, so any value survives.
type previous struct{ lastWrite, baseOffset, timestamp int64 }

// AppendTo appends a snapshot of the table to dst. Tables with the same history give the same bytes.
func (t *Table) AppendTo(dst []byte) []byte {
	if len(t.entries) == 0 && t.forgottenBelow == 0 {
		return dst
	}
	dst = binary.AppendVarint(dst, int64(t.forgottenBelow-1))
	dst = binary.AppendVarint(dst, int64(len(t.entries)))
	var p previous
	for e := t.oldest; e != nil; e = e.newer {
		dst = binary.AppendVarint(dst, e.id)
		dst = appendDifference(dst, e.lastWrite, &p.lastWrite)
		dst = binary.AppendVarint(dst, int64(e.epoch))
		dst = binary.AppendVarint(dst, int64(e.lastSequence))
		dst = binary.AppendVarint(dst, int64(e.batches))
		for i := range e.batches {
			dst = appendDifference(dst, e.baseOffsets[i], &p.baseOffset)
			dst = appendDifference(dst, e.timestamps[i], &p.timestamp)
			dst = binary.AppendVarint(dst, int64(e.counts[i]))
		}
	}
	return dst
}

func appendDifference(dst []byte, value int64, previous *int64) []byte {
	dst = binary.AppendVarint(dst, value-*previous)
	*previous = value
	return dst
}

// Load replaces the table with a snapshot, even if that overdraws the budget. On an error it changes nothing.
func (t *Table) Load(data []byte, budget *Budget) error {
	var loaded Table
	if len(data) > 0 {
		d := decoder{data: data}
		if loaded = d.table(); d.err != nil {
			return d.err
		}
	}
	t.Clear(budget)
	*t = loaded
	budget.draw(len(t.entries))
	return nil
}

// decoder reads a snapshot. It keeps its first error, after which it reads only zeros.
type decoder struct {
	data     []byte
	at       int
	previous previous
	err      error
}

func (d *decoder) table() Table {
	t := Table{forgottenBelow: uint64(d.number("highest forgotten id", -1, math.MaxInt64)) + 1}
	for n := d.number("producer count", 0, math.MaxInt64); n > 0 && d.err == nil; n-- {
		e := d.entry()
		if t.entries[e.id] != nil {
			d.fail("producer %d is listed twice", e.id)
		}
		t.insert(e)
	}
	if d.at < len(d.data) {
		d.fail("bytes follow the last producer")
	}
	return t
}

func (d *decoder) entry() *entry {
	e := &entry{
		id:           d.number("producer id", 0, math.MaxInt64),
		lastWrite:    d.difference("last write", &d.previous.lastWrite),
		epoch:        int16(d.number("epoch", math.MinInt16, math.MaxInt16)),
		lastSequence: int32(d.number("sequence", 0, math.MaxInt32)),
		batches:      uint8(d.number("batch count", 1, remembered)),
	}
	for i := range e.batches {
		e.baseOffsets[i] = d.difference("base offset", &d.previous.baseOffset)
		e.timestamps[i] = d.difference("timestamp", &d.previous.timestamp)
		e.counts[i] = uint32(d.number("record count", 1, math.MaxInt32+1))
	}
	return e
}

func (d *decoder) difference(name string, previous *int64) int64 {
	*previous += d.number(name, math.MinInt64, math.MaxInt64)
	return *previous
}

func (d *decoder) number(name string, least, most int64) int64 {
	value, size := binary.Varint(d.data[d.at:])
	if size <= 0 {
		d.fail("the %s is cut short or overlong", name)
	} else if value < least || value > most {
		d.fail("the %s cannot be %d", name, value)
	}
	if d.err != nil {
		return 0
	}
	d.at += size
	return value
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("producer snapshot is malformed at byte %d: %s", d.at, fmt.Sprintf(format, args...))
	}
}
