package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"penstock/engine/disk"
)

// segmentOverhead is reserved with each segment, for its directory, its last block and its place in the manifest.
const segmentOverhead = 4 * disk.BlockSize

const maxBallast = 16 << 20

var errStarved = fmt.Errorf("the volume's last free space is kept for metadata and deletions: %w", syscall.ENOSPC)

// space admits only the bytes that the volume is sure to take, so that a full disk never blocks a checkpoint.
//
// Another program can still fill the volume. Then the ballast file is removed and segment writes stop, which
// leaves room for the metadata and the manifest, and so for deletions.
type space struct {
	floor      int64 // Free bytes that appends must leave.
	maxJournal int64

	reserved atomic.Int64 // Bytes admitted, ever.
	settled  atomic.Int64 // Of those, the ones that were written or dropped.
	limit    atomic.Int64 // How far reserved may go.
	starved  atomic.Bool
	volume   atomic.Pointer[disk.Space] // As last measured.

	mu         sync.Mutex
	hasBallast bool
	wasFull    bool
}

func (s *space) reserve(bytes int64) bool {
	if s.reserved.Add(bytes) <= s.limit.Load() {
		return true
	}
	s.reserved.Add(-bytes)
	return false
}

func (s *space) settle(bytes int64) { s.settled.Add(bytes) }

func (s *space) unsettled() int64 { return s.reserved.Load() - s.settled.Load() }

func (s *space) hasRoom() bool { return s.limit.Load()-s.reserved.Load() > 1<<20 }

// journalFileBytes is small beside the journal, which is freed a file at a time.
func (s *space) journalFileBytes() int64 { return wholeBlocks(min(s.maxJournal/8, 32<<20)) }

// sizeSpace fits the floor and the journal to their volumes.
func (s *store) sizeSpace() error {
	volume, err := s.fs.Space(s.dir)
	if err != nil {
		return err
	}
	s.space.floor = cmp.Or(s.engine.opts.MinFreeBytes, min(max(volume.Total/32, 4<<20), 256<<20))
	if volume, err = s.fs.Space(s.journalDir); err != nil {
		return err
	}
	held, err := s.journalBytes()
	s.space.maxJournal = min(max((volume.Free+held)/8, 2<<20), 1<<30)
	return err
}

func (s *store) journalBytes() (held int64, err error) {
	entries, err := s.fs.List(s.journalDir)
	for _, e := range entries {
		held += e.Size
	}
	return held, err
}

func (s *store) measureSpace() {
	sp := &s.space
	// Both are read first, so that a write in between is counted twice and not missed.
	settled, growth := sp.settled.Load(), max(sp.maxJournal+2*sp.journalFileBytes()-s.journal.Allocated(), 0)
	volume, err := s.fs.Space(s.dir)
	if s.check(err) != nil {
		return
	}
	sp.volume.Store(&volume)
	sp.limit.Store(settled + volume.Free - sp.floor - growth)
	sp.starved.Store(volume.Free < sp.floor/2)

	switch ballast := min(sp.floor/4, maxBallast); {
	case sp.starved.Load():
		s.dropBallast()
	case volume.Free > sp.floor+growth+ballast && !s.recovering:
		s.layBallast(ballast)
	}
	if full := !sp.hasRoom(); full != sp.wasFull {
		if sp.wasFull = full; full {
			s.logger.Warn("refusing writes: "+ErrFull.Error(), "free_bytes", volume.Free)
		} else {
			s.logger.Info("the disk has room again", "free_bytes", volume.Free)
		}
	}
}

func (s *store) ballastPath() string { return filepath.Join(s.dir, "ballast") }

func (s *store) layBallast(size int64) {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	if s.space.hasBallast {
		return
	}
	s.space.hasBallast = true // Even if it fails: some file systems cannot allocate, and the floor still holds.
	f, err := s.fs.Open(s.ballastPath(), disk.Write|disk.Create)
	if err == nil {
		err = errors.Join(f.Allocate(size), f.Close())
	}
	if err != nil {
		s.logger.Warn("cannot set space aside for a full disk", "cause", err)
	}
}

func (s *store) dropBallast() {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	if err := s.fs.Remove(s.ballastPath()); err == nil || errors.Is(err, fs.ErrNotExist) {
		s.space.hasBallast = false
	}
}
