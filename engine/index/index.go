// Package index finds where in a segment to start looking for an offset or a time.
//
// The newest entries are in memory. Older ones are in a file, big-endian and ascending:
//
//	0                       4          8                          16        20
//	+-----------------------+----------+--------------------------+---------+
//	| offset - segment base | position | largest timestamp before | CRC-32C |
//	+-----------------------+----------+--------------------------+---------+
//
// The file is a cache and is never synced, so a crash can leave anything in it. Each CRC is seeded with the
// segment's id and the entry's number. The valid prefix is used, and the rest is found again in the segment.
package index

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"runtime/debug"
	"slices"
	"sort"
)

const (
	// Interval is how many bytes after an entry the next batch gets one.
	Interval = 4096
	// NoTimestamp is below every timestamp.
	NoTimestamp = math.MinInt64

	entrySize = 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry marks a boundary between batches.
type Entry struct {
	Offset       int64 // No record before the boundary has this offset or a later one.
	Position     int64
	MaxTimestamp int64 // The largest before the boundary.
}

// Index is one segment's index. Its owner's lock guards it.
type Index struct {
	base   int64
	seed   uint32
	recent []Entry // Never empty. What comes before recent[0] is in the file, or must be found again.
	joined bool    // The file is known to hold the entries up to recent[0]...
	stored int     // ...which are this many.
	mapped []byte  // Those entries, while the file is mapped.
}

// New returns the index of a segment that starts at offset base. Batches after from will be given to Note.
func New(base int64, seed uint32, from Entry) Index {
	return Index{base: base, seed: seed, recent: []Entry{from}, joined: from.Position == 0}
}

// Note is told of the boundary before each batch.
func (x *Index) Note(e Entry) { x.recent = Extend(x.recent, e) }

// Cut forgets the entries from a segment's new end on. Those in the file are left, as Verify stops before them.
func (x *Index) Cut(end Entry) {
	if n := x.upTo(end.Position - 1); n > 0 {
		x.recent = x.recent[:n]
	} else {
		*x = New(x.base, x.seed, end)
	}
}

// Extend appends e to entries if it is far enough from the last one.
func Extend(entries []Entry, e Entry) []Entry {
	if e.Position-entries[len(entries)-1].Position < Interval {
		return entries
	}
	return append(entries, e)
}

// Floor returns the last entry that is before what the caller seeks, or else the segment's start.
// It reports false if that takes the file, and the file is not mapped or has just proved unreadable.
func (x *Index) Floor(before func(Entry) bool) (Entry, bool) {
	if n := sort.Search(len(x.recent), func(i int) bool { return !before(x.recent[i]) }); n > 0 {
		return x.recent[n-1], true
	}
	if !x.Loaded() {
		return Entry{}, false
	}
	found, intact := x.origin(), false
	guardFaults(func() {
		n := sort.Search(len(x.mapped)/entrySize, func(i int) bool { return !before(x.decode(x.mapped, i)) })
		if n > 0 {
			found = x.decode(x.mapped, n-1)
		}
		intact = n == 0 || x.intact(x.mapped, n-1)
	})
	if !intact {
		x.Unload()
	}
	return found, intact
}

// Loaded reports whether Floor can answer for the whole segment.
func (x *Index) Loaded() bool { return x.mapped != nil || x.recent[0].Position == 0 }

// Joined reports whether Spill may be called. It is false from a restart until Load.
func (x *Index) Joined() bool { return x.joined }

// Frontier returns the first entry in memory.
func (x *Index) Frontier() Entry { return x.recent[0] }

// Verify returns the valid prefix of file, up to frontier at most, and its last entry. It needs no lock.
func (x *Index) Verify(file []byte, frontier Entry) (valid []byte, last Entry) {
	last = x.origin()
	guardFaults(func() {
		for i := range len(file) / entrySize {
			e := x.decode(file, i)
			if !x.intact(file, i) || e.Position <= last.Position || e.Position > frontier.Position {
				return
			}
			valid, last = file[:(i+1)*entrySize], e
		}
	})
	return valid, last
}

// Load adopts what Verify found. Found starts with Verify's last entry and has those from there to the frontier.
// The index reads valid until Unload.
func (x *Index) Load(valid []byte, found []Entry) {
	if found[len(found)-1].Position == x.recent[0].Position {
		found = found[:len(found)-1]
	}
	x.recent = append(found, x.recent...)
	x.mapped, x.stored, x.joined = valid, len(valid)/entrySize, true
}

// Unload stops reading the mapped file.
func (x *Index) Unload() { x.mapped = nil }

// Spill returns the entries in memory up to a position, encoded, and where in the file they go. It returns
// nothing while they are too few to be worth a write. Once they are written, call Spilled.
func (x *Index) Spill(position int64) (encoded []byte, at int64) {
	if !x.Crowded(position) {
		return nil, 0
	}
	for i, e := range x.recent[1:x.upTo(position)] {
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(e.Offset-x.base))
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(e.Position))
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(e.MaxTimestamp))
		encoded = binary.BigEndian.AppendUint32(encoded, x.checksum(encoded[i*entrySize:], x.stored+i))
	}
	return encoded, int64(x.stored) * entrySize
}

// Crowded reports whether Spill has anything to write.
func (x *Index) Crowded(position int64) bool { return x.upTo(position) > 32 }

// Spilled forgets the entries that Spill encoded. The old mapping lacks them, so the index is unloaded.
func (x *Index) Spilled(encoded []byte) {
	n := len(encoded) / entrySize
	x.recent = slices.Clone(x.recent[n:])
	x.stored += n
	x.Unload()
}

func (x *Index) upTo(position int64) int {
	return sort.Search(len(x.recent), func(i int) bool { return x.recent[i].Position > position })
}

func (x *Index) origin() Entry { return Entry{Offset: x.base, MaxTimestamp: NoTimestamp} }

func (x *Index) decode(file []byte, i int) Entry {
	b := file[i*entrySize:]
	return Entry{
		Offset:       x.base + int64(binary.BigEndian.Uint32(b)),
		Position:     int64(binary.BigEndian.Uint32(b[4:])),
		MaxTimestamp: int64(binary.BigEndian.Uint64(b[8:])),
	}
}

func (x *Index) intact(file []byte, i int) bool {
	b := file[i*entrySize:]
	return binary.BigEndian.Uint32(b[16:]) == x.checksum(b, i)
}

func (x *Index) checksum(entry []byte, i int) uint32 {
	return crc32.Update(x.seed+uint32(i), castagnoli, entry[:16])
}

// guardFaults runs read, and cuts it short if it touches a page that the file no longer has.
func guardFaults(read func()) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			if _, fault := r.(interface{ Addr() uintptr }); !fault {
				panic(r)
			}
		}
	}()
	read()
}
