package journal

import (
	"sync"
	"sync/atomic"

	"penstock/engine/disk"
)

// Options say where a journal is and how it is written.
type Options struct {
	FS        disk.FS
	Dir       string
	Secret    uint64 // Random, and fixed for the journal's life. It names the files and seeds their CRCs.
	FileBytes int64  // The size of a new file. Only a round that is larger by itself goes beyond it.
	NoSync    bool
}

// Position is a place between two rounds.
type Position struct {
	File  uint64
	At    int64
	Round uint64 // The sequence number of the next round.
	Bytes int64  // Written before this place, over the journal's life.
}

// Journal appends rounds. One goroutine may call Write while another calls Release.
type Journal struct {
	Options
	file   disk.File // Nil until the first Write: each run starts a new file, and leaves a torn end as it is.
	size   int64     // Of file.
	next   Position  // Write's own copy, which is ahead of end while a new file is still empty.
	synced uint64

	allocated atomic.Int64

	mu       sync.Mutex
	end      Position
	released Position

	filesMu sync.Mutex // Held across renames, so that numbers are used in the order they are given out.
	used    []name
	spare   []name // Files to overwrite, already under their next numbers.
	highest uint64
}

// Create makes an empty journal and returns its start. The file that it makes tells Recover that the journal is there.
func Create(o Options) (Position, error) {
	return Position{File: 1, Round: 1}, o.create(name{number: 1})
}

// Write returns once the round is on disk. If it fails before the sync, it may be called again with the same round.
// A failed sync is a [disk.SyncError], and the end of the journal.
func (j *Journal) Write(r *Round) error {
	if j.file == nil || j.next.At > 0 && j.next.At+int64(padded(headerSize+r.Len())) > j.size {
		if err := j.nextFile(); err != nil {
			return err
		}
	}
	sealed := r.seal(j.seed(j.next.File), j.next.Round, j.synced)
	r.pieces[0] = sealed
	if err := j.file.WriteAt(r.pieces[:], j.next.At); err != nil {
		return err
	}
	if !j.NoSync {
		if err := disk.Sync(j.file); err != nil {
			return err
		}
		j.synced = j.next.Round
	}
	j.next.At += int64(len(sealed))
	j.next.Bytes += int64(len(sealed))
	j.next.Round++
	j.mu.Lock()
	j.end = j.next
	j.mu.Unlock()
	return nil
}

// End returns the place after the last round written.
func (j *Journal) End() Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.end
}

// Backlog returns how many bytes a recovery would have to read.
func (j *Journal) Backlog() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.end.Bytes - j.released.Bytes
}

// Allocated returns about how much of its volume the journal has taken already.
func (j *Journal) Allocated() int64 { return j.allocated.Load() }

// Release says that no recovery will ever start before p. The files before it are kept for reuse, since an
// overwrite syncs faster than an append.
func (j *Journal) Release(p Position) error {
	j.mu.Lock()
	j.released = p
	j.mu.Unlock()

	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	n, _ := search(j.used, p.File)
	free := j.used[:n]
	j.used = j.used[n:]
	return j.recycle(free)
}

// Close closes the journal. It writes nothing.
func (j *Journal) Close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}
