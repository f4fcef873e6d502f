package manifest

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"path/filepath"
	"strings"

	"penstock/engine/disk"
)

// Update is a commit in the making. It streams to disk, so its size does not matter.
type Update struct {
	manifest *Manifest
	file     disk.File
	number   uint64
	at       int64
	buf      []byte
	sizes    map[uint64]int
	err      error // The first.
}

// Begin starts an update, which must be closed. If afresh, its commit replaces all values, as the first commit must.
func (m *Manifest) Begin(afresh bool) *Update {
	u := &Update{manifest: m, number: m.number, at: m.length, buf: disk.Aligned(128 << 10)[:0], sizes: map[uint64]int{}}
	if afresh {
		u.number, u.at = m.number+1, 0
	}
	u.file, u.err = m.fs.Open(m.valuesPath(u.number), disk.Write|disk.Create|disk.Direct)
	return u
}

// Put sets the value of a key, which is not 0. An empty value removes the key. Errors show in Commit.
func (u *Update) Put(key uint64, value []byte) {
	header := binary.BigEndian.AppendUint32(make([]byte, 4, recordHeaderSize), uint32(len(value)))
	header = binary.BigEndian.AppendUint64(header, key)
	binary.BigEndian.PutUint32(header, crc32.Update(crc32.Checksum(header[4:], castagnoli), castagnoli, value))
	u.write(header)
	u.write(value)
	u.sizes[key] = recordHeaderSize + len(value)
}

// Commit makes the update durable. After an error it may still take effect, now or with the next commit.
func (u *Update) Commit(head []byte) error {
	if len(u.buf)%disk.BlockSize != 0 {
		u.Put(0, make([]byte, -(len(u.buf)+recordHeaderSize)&(disk.BlockSize-1)))
	}
	if u.flush(); u.err != nil {
		return u.err
	}
	if err := disk.Sync(u.file); err != nil {
		return err
	}
	m := u.manifest
	afresh := u.number != m.number
	if afresh {
		if err := m.fs.SyncDir(m.dir); err != nil {
			return err
		}
		clear(m.sizes)
	}
	// The new head may reach the disk even if storeHead fails, so these values are never overwritten.
	m.number, m.length = u.number, u.at
	maps.Copy(m.sizes, u.sizes)
	maps.DeleteFunc(m.sizes, func(key uint64, size int) bool { return key == 0 || size == recordHeaderSize })
	if err := m.storeHead(head); err != nil || !afresh {
		return err
	}
	return m.removeOldValues()
}

// Close ends the update, committed or not.
func (u *Update) Close() {
	if u.file != nil {
		_ = u.file.Close() // Synced, or abandoned.
	}
}

func (u *Update) write(b []byte) {
	for len(b) > 0 {
		n := min(len(b), cap(u.buf)-len(u.buf))
		if u.buf, b = append(u.buf, b[:n]...), b[n:]; len(u.buf) == cap(u.buf) {
			u.flush()
		}
	}
}

func (u *Update) flush() {
	if u.err == nil && len(u.buf) > 0 {
		u.err = u.file.WriteAt([][]byte{u.buf}, u.at)
	}
	u.at += int64(len(u.buf))
	u.buf = u.buf[:0]
}

func (m *Manifest) removeOldValues() error {
	entries, err := m.fs.List(m.dir)
	for _, e := range entries {
		if path := filepath.Join(m.dir, e.Name); err == nil && strings.HasPrefix(e.Name, "values-") && path != m.valuesPath(m.number) {
			err = m.fs.Remove(path)
		}
	}
	return err
}
