package journal

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"penstock/engine/disk"
)

// Options say where a journal is and how it is written.
type Options struct {
	FS        disk.FS
	Dir       string
	Secret    uint64 // Random, and fixed for the journal's life. It names the files and seeds their CRCs.
	FileBytes int64  // A file takes no round that would end beyond this, except as its first.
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

	mu        sync.Mutex
	end       Position
	released  Position
	allocated int64

	filesMu sync.Mutex // Held across renames, so that numbers are used in the order they are given out.
	used    []uint64
	spare   []uint64 // Files to overwrite, already under their next numbers.
	highest uint64
}

// Create makes an empty journal and returns its start. The file that it makes tells Recover that the journal is there.
func Create(o Options) (Position, error) {
	if err := disk.MkdirAll(o.FS, o.Dir); err != nil {
		return Position{}, err
	}
	f, err := o.create(1)
	if err != nil {
		return Position{}, err
	}
	return Position{File: 1, Round: 1}, f.Close()
}

// Write returns once the round is on disk. If it fails before the sync, it may be called again with the same round.
// A failed sync is a [disk.SyncError], and the end of the journal.
func (j *Journal) Write(r *Round) error {
	if j.file == nil || j.next.At > 0 && j.next.At+int64(padded(headerSize+r.Len())) > j.FileBytes {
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
	j.allocated += max(j.next.At-j.size, 0)
	j.size = max(j.size, j.next.At)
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
func (j *Journal) Allocated() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.allocated
}

// Release says that no recovery will ever start before p. The files before it are kept for reuse, since an
// overwrite syncs faster than an append.
func (j *Journal) Release(p Position) error {
	j.mu.Lock()
	j.released = p
	j.mu.Unlock()

	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	n, _ := slices.BinarySearch(j.used, p.File)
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

// recycle gives files new numbers, which voids every round in them.
func (j *Journal) recycle(numbers []uint64) error {
	if len(numbers) == 0 {
		return nil
	}
	var renamed []uint64
	for _, number := range numbers {
		j.highest++
		if err := j.FS.Rename(j.path(number), j.path(j.highest)); err != nil {
			return err
		}
		renamed = append(renamed, j.highest)
	}
	if err := j.FS.SyncDir(j.Dir); err != nil {
		return err
	}
	j.spare = append(j.spare, renamed...)
	return nil
}

func (j *Journal) nextFile() error {
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	number, open := j.highest+1, j.create
	if len(j.spare) > 0 {
		number, open = j.spare[0], j.open
	}
	f, err := open(number)
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err != nil {
		_ = f.Close()
		return err
	}
	_ = j.Close() // Its rounds are synced, or nobody asked for that.
	j.spare = j.spare[min(1, len(j.spare)):]
	j.used, j.highest = append(j.used, number), max(j.highest, number)
	j.file, j.size, j.next.File, j.next.At = f, size, number, 0
	return nil
}

func (o Options) open(number uint64) (disk.File, error) {
	return o.FS.Open(o.path(number), disk.Write|disk.Direct)
}

func (o Options) create(number uint64) (disk.File, error) {
	f, err := o.FS.Open(o.path(number), disk.Write|disk.Create|disk.Direct)
	if err != nil {
		return nil, err
	}
	if err := o.FS.SyncDir(o.Dir); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

const nameFormat = "%016x-%010d.journal"

func (o Options) path(number uint64) string {
	return filepath.Join(o.Dir, fmt.Sprintf(nameFormat, o.Secret, number))
}

func (o Options) seed(number uint64) uint32 { return uint32(o.Secret) + uint32(number) }
