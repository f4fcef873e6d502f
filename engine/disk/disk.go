// Package disk is the only way from the engine to its files, so that tests can put a crashable fake in its place.
//
// Nothing is durable until it is synced: a file's bytes and size by [File.Sync], its name by [FS.SyncDir].
// That holds for direct writes too, which may rest in the device's cache.
package disk

import "io"

// BlockSize is the alignment of direct I/O, for memory, positions and lengths alike.
const BlockSize = 4096

// Flags say how a file is opened. The zero value opens it for buffered reading.
type Flags uint8

const (
	// Write opens the file for reading and writing.
	Write Flags = 1 << iota
	// Create makes the file, private to its owner, if it is missing.
	Create
	// Direct bypasses the page cache, where the file system can. All I/O must be aligned to [BlockSize].
	Direct
)

// FS is a file system. Its errors match fs.ErrNotExist, fs.ErrExist and [IsFull] as the real one's do.
type FS interface {
	Open(path string, flags Flags) (File, error)
	// Mkdir makes one directory, private to its owner.
	Mkdir(path string) error
	SyncDir(path string) error
	Rename(from, to string) error
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	Space(path string) (Space, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Dir  bool
	Size int64
}

// Space is the size of a volume, and how much of it this process may still use, in bytes.
type Space struct{ Free, Total int64 }

// File is an open file. Its methods may be called concurrently, except for Close.
type File interface {
	io.ReaderAt
	io.Closer
	// WriteAt writes all of pieces, end to end. After an error any part of them may have been written.
	// It may change the elements of pieces, but not the bytes that they point to.
	WriteAt(pieces [][]byte, at int64) error
	// Sync makes the bytes and the size durable. After an error, a later success proves nothing.
	Sync() error
	Truncate(size int64) error
	// Allocate sets aside the first size bytes on the volume, growing the file if need be.
	Allocate(size int64) error
	Size() (int64, error)
	// ReadCached fills p without waiting for the device, and reports whether it could. A short file gives io.EOF.
	ReadCached(p []byte, at int64) (bool, error)
	// Resident returns how many bytes at the front of a range are in the page cache. Unlike ReadCached it starts no read.
	Resident(at, length int64) int64
	// Prefetch returns once a range, or as much of it as the file has, is in the page cache.
	Prefetch(at, length int64) error
	// Uncache drops the clean pages of a range, so that the next read shows what the device holds.
	Uncache(at, length int64) error
	// SendTo sends up to length bytes to a non-blocking socket. A full socket gives EAGAIN,
	// and a position at the end of the file io.ErrUnexpectedEOF.
	SendTo(socket int, at int64, length int) (int, error)
	// Map maps the first length bytes read-only. The mapping outlives Close.
	Map(length int) (Mapping, error)
}

// Mapping is a read-only view of a file. Reading it faults if the file has shrunk or the device fails.
type Mapping interface {
	io.Closer
	Bytes() []byte
}
