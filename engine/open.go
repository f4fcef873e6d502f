package engine

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"penstock/engine/disk"
	"penstock/engine/journal"
	"penstock/engine/manifest"
)

// logDirName matches a log's directory, and captures its serial.
var logDirName = regexp.MustCompile(`^.+-\d+\.(\d{1,18})$`)

// open brings the store to where it was: the last checkpoint, and then the journal.
func (s *store) open() error {
	err := s.recover()
	if err == nil {
		s.measureSpace()
		err = s.err()
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, journal.ErrDamaged):
		err = fmt.Errorf("%w; check penstock.journal.dirs, restore %s from a backup, or %s", err, s.dir, acceptLossAdvice)
		return &DirError{Dir: s.dir, Damaged: true, Err: err}
	case errors.Is(err, manifest.ErrDamaged), errors.Is(err, manifest.ErrMissing):
		return &DirError{Dir: s.dir, Damaged: true, Err: fmt.Errorf("%w; nothing was changed: restore %s from a backup", err, s.dir)}
	default:
		return &DirError{Dir: s.dir, Err: fmt.Errorf("open %s: %w", s.dir, err)}
	}
}

func (s *store) recover() error {
	for _, dir := range []string{s.dir, s.manifestDir(), s.journalDir} {
		if err := disk.MkdirAll(s.fs, dir); err != nil {
			return err
		}
	}
	if err := s.sizeSpace(); err != nil {
		return err
	}
	dirs, err := s.listLogDirs()
	if err != nil {
		return err
	}
	encoded, values, err := s.manifest.Load()
	if errors.Is(err, manifest.ErrMissing) && len(dirs) == 0 && s.journalIsBlank() {
		encoded, err = s.format()
	}
	if err != nil {
		return err
	}
	h, err := decodeHead(encoded)
	if err != nil {
		return err
	}
	s.secret, s.replayFrom = h.secret, h.replay
	s.useSerial(h.serials)

	r := &replay{store: s, now: s.engine.now(), logs: map[uint64]*Log{}, segments: map[uint64]*segment{}}
	if err := r.restore(values); err != nil {
		return err
	}
	if s.journal, err = journal.Recover(s.journalOptions(), h.replay, r, s.engine.opts.AcceptLoss); err != nil {
		return err
	}
	for _, serial := range slices.Sorted(maps.Keys(dirs)) {
		if s.useSerial(serial); r.logs[serial] == nil {
			s.logger.Warn("leaving alone a folder that no checkpoint or journal mentions; "+
				"a crash before a partition's first acknowledgement leaves one, and it can then be removed", "folder", dirs[serial])
		}
	}
	return r.finish()
}

// useSerial sees to it that later serials are higher than this one.
func (s *store) useSerial(serial uint64) {
	for last := s.serials.Load(); last < serial && !s.serials.CompareAndSwap(last, serial); {
		last = s.serials.Load()
	}
}

func (s *store) listLogDirs() (map[uint64]string, error) {
	entries, err := s.fs.List(s.dir)
	dirs := map[uint64]string{}
	for _, e := range entries {
		if match := logDirName.FindStringSubmatch(e.Name); e.Dir && match != nil {
			serial, _ := strconv.ParseUint(match[1], 10, 64) // The pattern admits only what fits.
			dirs[serial] = e.Name
		}
	}
	return dirs, err
}

// journalIsBlank tells a first start, perhaps an interrupted one, from a lost manifest.
func (s *store) journalIsBlank() bool {
	held, err := s.journalBytes()
	return err == nil && held == 0
}

// format returns the first head. The store exists once that is committed.
func (s *store) format() ([]byte, error) {
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // It never fails.
	s.secret = binary.BigEndian.Uint64(secret[:])
	start, err := journal.Create(s.journalOptions())
	if err != nil {
		return nil, err
	}
	update := s.manifest.Begin(true)
	defer update.Close()
	encoded := head{secret: s.secret, replay: start}.encode()
	return encoded, update.Commit(encoded)
}

func (s *store) journalOptions() journal.Options {
	return journal.Options{FS: s.fs, Dir: s.journalDir, Secret: s.secret, FileBytes: s.space.journalFileBytes(), NoSync: s.engine.opts.NoSync}
}
