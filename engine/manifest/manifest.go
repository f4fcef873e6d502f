// Package manifest stores a directory's checkpoint: a small head, and a value for each key. A commit is atomic and
// costs what has changed, not what is stored.
//
// The file "values-N" is a series of records, of which the last for each key counts. An empty value removes its
// key. Each commit starts on a fresh block, so it cannot tear an earlier one; key 0 pads up to it.
//
//	0         4        8       16
//	+---------+--------+-------+-------+
//	| CRC-32C | length | key   | value |
//	+---------+--------+-------+-------+
//
// The file "head" is replaced by a rename, and says which values count. What a crash leaves beyond them is ignored;
// anything wrong within them is damage.
//
//	0         4       8         12    20       28
//	+---------+-------+---------+-----+--------+------------------+
//	| CRC-32C | magic | version | N   | length | the owner's head |
//	+---------+-------+---------+-----+--------+------------------+
package manifest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kbin"

	"penstock/engine/disk"
)

const (
	magic            = 0x504d4654 // "PMFT"
	recordHeaderSize = 16
)

var (
	// ErrMissing means that nothing was ever committed, or that the head is lost.
	ErrMissing = errors.New("there is no manifest")
	// ErrDamaged means that a committed manifest cannot be read.
	ErrDamaged = errors.New("the manifest is damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Manifest is used by one goroutine at a time.
type Manifest struct {
	fs      disk.FS
	dir     string
	version uint32
	number  uint64
	length  int64
	sizes   map[uint64]int // Of each key's record.
}

// New returns the manifest in dir. Version is that of everything stored beside it; a later one is refused.
func New(fsys disk.FS, dir string, version uint32) *Manifest {
	return &Manifest{fs: fsys, dir: dir, version: version, sizes: map[uint64]int{}}
}

// Load returns the last commit.
func (m *Manifest) Load() (head []byte, values map[uint64][]byte, err error) {
	if head, err = m.loadHead(); err != nil {
		return nil, nil, err
	}
	// A killed process may have renamed the head and not synced that. We are about to rely on it.
	if err := m.fs.SyncDir(m.dir); err != nil {
		return nil, nil, err
	}
	records, err := m.readValues()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil, fmt.Errorf("%w: %s is missing or too short", ErrDamaged, m.valuesPath(m.number))
	} else if err != nil {
		return nil, nil, err
	}
	values = map[uint64][]byte{}
	for r := (kbin.Reader{Src: records}); len(r.Src) > 0; {
		record := r.Src
		sum, length, key := r.Uint32(), r.Int32(), uint64(r.Int64())
		value := r.Span(int(length))
		if !r.Ok() || sum != crc32.Checksum(record[4:recordHeaderSize+len(value)], castagnoli) {
			return nil, nil, fmt.Errorf("%w: bad record at byte %d of %s", ErrDamaged, len(records)-len(record), m.valuesPath(m.number))
		}
		if values[key] = value; key == 0 || len(value) == 0 {
			delete(values, key)
		}
	}
	for key, value := range values {
		m.sizes[key] = recordHeaderSize + len(value)
	}
	return head, values, nil
}

// Bloated reports whether it is time for a commit that starts afresh.
func (m *Manifest) Bloated() bool {
	live := 0
	for _, size := range m.sizes {
		live += size
	}
	return m.length > 2*int64(live)+1<<20
}

func (m *Manifest) loadHead() ([]byte, error) {
	data, err := disk.ReadFile(m.fs, m.headPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s does not exist", ErrMissing, m.headPath())
	} else if err != nil {
		return nil, err
	}
	r := kbin.Reader{Src: data}
	sum, kind, version := r.Uint32(), r.Uint32(), r.Uint32()
	m.number, m.length = uint64(r.Int64()), r.Int64()
	if !r.Ok() || kind != magic || sum != crc32.Checksum(data[4:], castagnoli) {
		return nil, fmt.Errorf("%w: %s fails its checksum", ErrDamaged, m.headPath())
	}
	if version > m.version {
		return nil, fmt.Errorf("%s has format version %d, and this release reads up to %d; run the release that wrote it, or a later one",
			m.headPath(), version, m.version)
	}
	return r.Src, nil
}

func (m *Manifest) storeHead(head []byte) error {
	b := kbin.AppendUint32(kbin.AppendUint32(make([]byte, 4), magic), m.version)
	b = append(kbin.AppendInt64(binary.BigEndian.AppendUint64(b, m.number), m.length), head...)
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return disk.Replace(m.fs, m.headPath(), b)
}

func (m *Manifest) readValues() ([]byte, error) {
	f, err := m.fs.Open(m.valuesPath(m.number), disk.Direct)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil || m.length == 0 {
		return nil, err
	}
	if size < m.length {
		return nil, io.ErrUnexpectedEOF
	}
	records := disk.Aligned(int(m.length))
	_, err = f.ReadAt(records, 0)
	return records, err
}

func (m *Manifest) headPath() string { return filepath.Join(m.dir, "head") }

func (m *Manifest) valuesPath(number uint64) string {
	return filepath.Join(m.dir, fmt.Sprintf("values-%d", number))
}
