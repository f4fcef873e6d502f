package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine/disk"
)

const (
	// filesPerStore is what a store's own goroutines may have open at once. It is set aside, so that neither
	// readers nor idle writers can keep a checkpoint from finishing.
	filesPerStore = longRunWriters + flushWriters + batchWorkers + 8
	// maxReaders keeps the mappings, one for each reader, far below the kernel's usual limit of 65,530.
	maxReaders = 16384
)

// files shares out the engine's descriptors.
type files struct {
	spareWriters atomic.Int64

	mu       sync.Mutex
	capacity int
	readers  []*reader // Swept like a clock, from hand on.
	hand     int
}

// reader is a segment's file, open for reading, and its index's mapping. Whoever uses it pins it, and only for the
// length of a system call, so a stalled consumer holds no descriptor. The log's mu guards the fields.
type reader struct {
	segment *segment
	file    disk.File
	mapping disk.Mapping
	pins    int
	used    bool // Since the clock last came by.
	pass    pass
}

func (f *files) init(descriptors, stores int) {
	shared := max(descriptors-stores*filesPerStore, 2)
	f.capacity = min(shared/2, maxReaders)
	f.spareWriters.Store(int64(shared - f.capacity))
}

func (f *files) takeWriter() bool {
	if f.spareWriters.Add(-1) >= 0 {
		return true
	}
	f.returnWriter()
	return false
}

func (f *files) returnWriter() { f.spareWriters.Add(1) }

// pin returns the segment's reader. The caller has retained the segment, and must unpin.
func (s *segment) pin(mayBlock bool) (*reader, error) {
	if r := s.pinOpen(); r != nil {
		return r, nil
	}
	if !mayBlock {
		return nil, ErrCold
	}
	l := s.log
	r := &reader{segment: s, pins: 1}
	l.store.engine.files.admit(r)
	file, err := l.store.fs.Open(s.path(logSuffix), 0)

	l.mu.Lock()
	defer l.mu.Unlock()
	r.pins = 0 // If it is not wanted after all, the clock closes it.
	if err != nil {
		return nil, err
	}
	if r.file = file; s.reader == nil {
		s.reader = r
	}
	return s.reader.pin(), nil
}

func (s *segment) pinOpen() *reader {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.reader == nil {
		return nil
	}
	return s.reader.pin()
}

func (r *reader) pin() *reader {
	r.pins++
	r.used = true
	return r
}

func (r *reader) unpin() {
	r.segment.log.mu.Lock()
	r.pins--
	r.segment.log.mu.Unlock()
}

// admit finds r a place in the cache, and waits if every reader there is pinned.
func (f *files) admit(r *reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.readers) < f.capacity {
		f.readers = append(f.readers, r)
		return
	}
	for tries := 1; ; tries++ {
		if f.hand = (f.hand + 1) % len(f.readers); f.readers[f.hand].closeIfUnused() {
			f.readers[f.hand] = r
			return
		}
		if tries%(2*len(f.readers)) == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// closeUnused closes the readers that nobody has used since the last call.
func (f *files) closeUnused() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers = slices.DeleteFunc(f.readers, (*reader).closeIfUnused)
}

// closeReader closes the readers of a segment that nobody has retained.
func (f *files) closeReader(s *segment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers = slices.DeleteFunc(f.readers, func(r *reader) bool {
		return r.segment == s && r.closeIf(func() bool { return true })
	})
}

func (r *reader) closeIfUnused() bool {
	return r.closeIf(func() bool { return r.pins == 0 && !r.used })
}

func (r *reader) closeIf(isUnused func() bool) bool {
	s := r.segment
	s.log.mu.Lock()
	unused := isUnused()
	if r.used = false; unused && s.reader == r {
		s.reader = nil
		s.index.Unload()
	}
	s.log.mu.Unlock()
	if unused {
		closeMapping(r.mapping)
		if r.file != nil {
			_ = r.file.Close() // Only read.
		}
	}
	return unused
}

func closeMapping(m disk.Mapping) {
	if m != nil {
		_ = m.Close() // Fails only on bad arguments.
	}
}
