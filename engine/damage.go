package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"penstock/engine/disk"
)

// This file holds recovery's comparison of a log with its folder. Only recovery runs, so it takes no lock.

// asideSuffix is added to the name of a file that is no longer part of its log, and is not ours to remove.
const asideSuffix = ".aside"

var errEarlierDamage = errors.New("it was found damaged before, and still is")

// listFiles returns the size of each file in the log's folder.
func (l *Log) listFiles() (map[string]int64, error) {
	entries, err := l.store.fs.List(l.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	sizes := make(map[string]int64, len(entries))
	for _, e := range entries {
		sizes[e.Name] = e.Size
	}
	return sizes, err
}

// checkFiles looks for segments that are shorter than what the checkpoint had synced.
func (l *Log) checkFiles() error {
	sizes, err := l.listFiles()
	for _, s := range l.segments {
		if _, merged := sizes[filepath.Base(s.path(restSuffix))]; merged && !s.damaged && l.version == 0 {
			err = errors.Join(err, l.store.fs.Remove(s.path(restSuffix))) // The checkpoint needs nothing of it.
		}
		if size := sizes[filepath.Base(s.path(logSuffix))]; size < s.written {
			s.short, l.damage = true, s.corrupt(size, fmt.Errorf("the file is missing or ends early: %d bytes were synced", s.written))
		} else if s.damaged || s.rotten {
			l.damage = s.corrupt(0, errEarlierDamage)
		} else if s.sealed && size > s.written {
			err = errors.Join(err, s.trimFile())
		}
	}
	return err
}

// trimFile removes what a cut left beyond the segment's end. No socket can hold those pages now.
func (s *segment) trimFile() error {
	f, err := s.log.store.fs.Open(s.path(logSuffix), disk.Write)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(s.written), f.Close())
}

// judgeDamage stops a damaged log. If the operator accepts loss, it leaves gaps in the offsets instead.
func (l *Log) judgeDamage() {
	if l.damage == nil {
		return
	}
	st := l.store
	if !st.engine.opts.AcceptLoss {
		_ = l.stop(l.damage)
		return
	}
	l.seal()
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if lost := s.short || s.damaged || s.rotten; !lost {
			return false
		}
		st.logger.Warn("giving up a damaged segment", "partition", l.Name(), "from_offset", s.base, "to_offset", s.end)
		s.discard()
		return true
	})
	l.version++
}

// freeAsideName keeps a stray from overwriting an earlier one of the same name.
func freeAsideName(name string, taken map[string]int64) string {
	for {
		name += asideSuffix
		if _, exists := taken[name]; !exists {
			return name
		}
	}
}

// clearStrays removes the files that retention had dropped, and sets aside those of other unknown segments.
// A crash leaves one if the segment's first round never made it, or if a cut had not yet removed it.
func (l *Log) clearStrays() error {
	sizes, err := l.listFiles()
	for name := range sizes {
		suffix := filepath.Ext(name)
		base, notOurs := strconv.ParseInt(strings.TrimSuffix(name, suffix), 10, 64)
		if s := l.segmentFor(base); notOurs != nil || suffix != logSuffix && suffix != indexSuffix || s != nil && s.base == base {
			continue
		}
		if path := filepath.Join(l.dir(), name); base < l.Start() || suffix == indexSuffix {
			err = errors.Join(err, l.store.fs.Remove(path))
		} else {
			err = errors.Join(err, l.store.fs.Rename(path, filepath.Join(l.dir(), freeAsideName(name, sizes))))
		}
	}
	return err
}
