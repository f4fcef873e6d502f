package engine

import (
	"errors"
	"io/fs"
	"sync"

	"penstock/engine/disk"
)

// maxWriteBytes bounds one call, and so how long a sync of the journal can queue behind it.
const maxWriteBytes = 4 << 20

// writer is a segment's file, as its one writer sees it. Only whole blocks are written until the segment is
// sealed, and none of them twice. So no write can tear synced bytes, or change a page that a reader has cached.
type writer struct {
	file    disk.File // Open from a write until the next sync: a file closed sooner could lose its error.
	lingers bool      // The file holds one of the descriptors that may stay open between writes.
	linked  bool      // Its name is durable.
	trimmed bool      // It holds nothing beyond written, as it may after a crash or a clean stop.
	charged bool      // Its overhead has been settled with the store's space.
	pieces  [][]byte
}

var blocks = sync.Pool{New: func() any { return (*[disk.BlockSize]byte)(disk.Aligned(disk.BlockSize)) }}

// write puts the whole blocks before a position in the file, and finishes the file if that is the end of a sealed
// segment. The caller holds the log's writing, and then calls sync or linger. After an error the file is closed.
func (s *segment) write(upTo int64) error {
	l := s.log
	l.mu.Lock()
	from, finish := s.written, s.sealed && upTo == s.size() && !s.finished
	l.mu.Unlock()
	if from >= wholeBlocks(upTo) && !finish {
		return nil
	}
	if l.store.space.starved.Load() {
		return errStarved
	}
	err := s.openWriter(from)
	for ; err == nil && from < wholeBlocks(upTo); from += maxWriteBytes {
		err = s.writeBlocks(from, min(from+maxWriteBytes, wholeBlocks(upTo)))
	}
	if err == nil && finish {
		if err = s.writeRemainder(); err == nil {
			s.wrote(upTo, true)
		}
	}
	if err != nil && disk.IsTransient(err) {
		return errors.Join(s.sync(), err)
	}
	return err
}

func (s *segment) writeBlocks(from, to int64) error {
	w := &s.writer
	s.log.mu.Lock()
	w.pieces = s.tail.Pieces(w.pieces[:0], from, to) // Bytes after written are never dropped.
	s.log.mu.Unlock()
	err := w.file.WriteAt(w.pieces, from)
	if err == nil {
		s.wrote(to, false)
	}
	return err
}

// writeRemainder writes the last partial block from a padded copy, and trims the file to the segment's size.
func (s *segment) writeRemainder() error {
	block := blocks.Get().(*[disk.BlockSize]byte)
	defer blocks.Put(block)
	s.log.mu.Lock()
	size, n := s.size(), copy(block[:], s.tail.Remainder())
	s.log.mu.Unlock()
	if n > 0 {
		clear(block[n:])
		if err := s.writer.file.WriteAt([][]byte{block[:]}, wholeBlocks(size)); err != nil {
			return err
		}
	}
	return s.writer.file.Truncate(size)
}

func (s *segment) wrote(position int64, finished bool) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.store.space.settle(position - s.written)
	s.written, s.finished = position, finished
	s.shed()
}

func (s *segment) openWriter(written int64) error {
	w, l, st := &s.writer, s.log, s.log.store
	if !l.hasDir {
		if err := st.fs.Mkdir(l.dir()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		l.hasDir = true
		st.dirChanged.Store(true)
	}
	if w.file == nil {
		flags := disk.Write | disk.Create | disk.Direct
		if st.engine.opts.Buffered {
			flags &^= disk.Direct
		}
		f, err := st.fs.Open(s.writePath(), flags)
		if err != nil {
			return err
		}
		w.file = f
		s.settleOverhead()
	}
	// During recovery, what lies beyond may be a long run that the journal has yet to mention.
	if w.trimmed || st.recovering {
		return nil
	}
	size, err := w.file.Size()
	if err == nil && size > written {
		err = w.file.Truncate(written)
	}
	w.trimmed = err == nil
	return err
}

func (s *segment) settleOverhead() {
	if !s.writer.charged {
		s.writer.charged = true
		s.log.store.space.settle(segmentOverhead)
	}
}

// linger leaves the file open for the next write if a descriptor can be spared, and else syncs it.
func (s *segment) linger() error {
	w := &s.writer
	if w.file == nil || w.lingers {
		return nil
	}
	if w.lingers = s.log.store.engine.files.takeWriter(); w.lingers {
		return nil
	}
	return s.syncFile()
}

// sync makes durable all that was written, and the file's name. The directory's name is left to [store.syncDir].
func (s *segment) sync() error {
	if err := s.syncFile(); err != nil {
		return err
	}
	if w := &s.writer; !w.linked && s.written > 0 {
		if err := s.log.store.check(s.log.store.fs.SyncDir(s.log.dir())); err != nil {
			return err
		}
		w.linked = true
	}
	return nil
}

// syncFile fails the store before the log's writing is released, so that nobody takes the closed file for synced.
func (s *segment) syncFile() error {
	st := s.log.store
	if s.writer.file != nil {
		_ = st.check(disk.Sync(s.writer.file))
		s.closeWriter()
	}
	return st.err()
}

func (s *segment) closeWriter() {
	w := &s.writer
	if w.file != nil {
		_ = w.file.Close() // Synced, or given up.
	}
	if w.lingers {
		s.log.store.engine.files.returnWriter()
	}
	w.file, w.lingers, w.pieces = nil, false, nil
}

// writeRemainder completes the active segment's file at a clean stop, for tools that read it. The manifest has
// these bytes too and is what counts, so they are not synced, and are trimmed before the next write.
func (l *Log) writeRemainder() error {
	s := l.active()
	if s == nil || l.Err() != nil || l.version == 0 || s.written == s.size() {
		return nil
	}
	defer s.closeWriter()
	if err := s.openWriter(s.written); err != nil {
		return err
	}
	return s.writeRemainder()
}
