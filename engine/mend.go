package engine

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"

	"penstock/engine/disk"
	"penstock/engine/index"
)

// Damage is remembered, and each start looks again at the segments that had it, in case their files were put back.
// Only recovery runs, so this takes no lock.

// restSuffix names the file that gets the journal's bytes for a segment whose own file is short. They are in their
// places there. In the segment's file, they would be lost to the very copy that restores it.
const restSuffix = ".rest"

// writePath returns the file that the segment's bytes are written to.
func (s *segment) writePath() string {
	if s.short {
		return s.path(restSuffix)
	}
	return s.path(logSuffix)
}

// remember has the next checkpoint record that a segment was found damaged.
func (s *segment) remember() {
	l := s.log
	l.mu.Lock()
	s.rotten = true
	l.version++
	l.mu.Unlock()
	l.store.checkpointDue.Store(true)
	l.store.checkpointWanted.raise()
}

func (r *replay) mend(l *Log) error {
	for i, s := range l.segments {
		if !s.damaged && !s.rotten {
			continue
		}
		err := s.mergeRest()
		if err == nil {
			err = r.verify(s)
		}
		if err == nil && s.damaged {
			err = r.accountAgain(l.segments[i:])
		}
		if _, still := errors.AsType[*CorruptError](err); still {
			return nil
		} else if err != nil {
			return err
		}
		l.store.logger.Info("a segment that was damaged is whole again", "file", s.path(logSuffix))
		s.damaged, s.rotten = false, false
		l.version++
	}
	return nil
}

// mergeRest keeps the rest's own file, as the segment's may be put back yet again.
func (s *segment) mergeRest() (err error) {
	files := s.log.store.fs
	rest, err := files.Open(s.path(restSuffix), 0)
	if err != nil {
		return ignoreMissing(err)
	}
	defer rest.Close()
	file, err := files.Open(s.path(logSuffix), disk.Write)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	block, hole := make([]byte, disk.BlockSize), make([]byte, disk.BlockSize)
	for at := int64(0); at < s.written && err == nil; at += disk.BlockSize {
		var n int
		if n, err = rest.ReadAt(block, at); errors.Is(err, io.EOF) {
			err = nil
		}
		if err == nil && !bytes.Equal(block[:n], hole[:n]) {
			err = file.WriteAt([][]byte{block[:n]}, at)
		}
	}
	if err == nil {
		err = file.Truncate(s.written)
	}
	return errors.Join(err, disk.Sync(file))
}

func (r *replay) verify(s *segment) error {
	c := s.scan(index.Entry{Offset: s.base}, s.durableMark(), true)
	defer c.close()
	for c.next() {
		if _, err := c.whole(&r.buf); err != nil {
			return err
		}
	}
	if c.err == nil && c.offset != s.end {
		return s.endsEarly(c.at)
	}
	return c.err
}

// accountAgain derives what an earlier recovery could not, and then again what followed, so that the newest counts.
func (r *replay) accountAgain(segments []*segment) error {
	l := segments[0].log
	before := slices.Clone(l.epochs)
	l.epochs.cut(segments[0].base)
	for _, s := range segments {
		if err := r.account(s.scan(index.Entry{Offset: s.base}, s.durableMark(), true)); err != nil {
			l.epochs = before
			return err
		}
		s.resetIndex()
	}
	return nil
}
