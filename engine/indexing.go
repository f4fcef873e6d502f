package engine

import (
	"penstock/engine/disk"
	"penstock/engine/index"
)

// floor returns the last entry of the index that is before what is sought. The caller has retained the segment.
func (s *segment) floor(before func(index.Entry) bool, mayBlock bool) (index.Entry, error) {
	for {
		s.log.mu.Lock()
		entry, ok := s.index.Floor(before)
		saved, size := s.saved, s.size()
		if ok && s.reader != nil {
			s.reader.used = true
		}
		s.log.mu.Unlock()
		if ok {
			return entry, nil
		}
		if !mayBlock {
			return entry, ErrCold
		}
		s.log.indexing.Lock()
		err := s.loadIndex()
		s.log.indexing.Unlock()
		if err != nil {
			return entry, err
		}
		if saved {
			s.spillIndex(size) // It was rebuilt, if there is much to spill. No checkpoint will come by again.
		}
	}
}

// loadIndex maps what is valid of the index's file, and finds the rest again in the segment.
func (s *segment) loadIndex() error {
	l := s.log
	l.mu.Lock()
	loaded, frontier := s.index.Loaded(), s.index.Frontier()
	l.mu.Unlock()
	if loaded {
		return nil
	}
	var r *reader
	var mapping disk.Mapping
	var file []byte
	if frontier.Position >= index.Interval { // Otherwise there is no entry, and perhaps no file at all.
		var err error
		if r, err = s.pin(true); err != nil {
			return s.unreadable(0, err)
		}
		defer r.unpin()
		if mapping = s.mapIndex(); mapping != nil {
			file = mapping.Bytes()
		}
	}
	valid, last := s.index.Verify(file, frontier)
	found, err := s.findEntries(last, frontier)
	if err == nil {
		l.mu.Lock()
		if s.index.Load(valid, found); r != nil {
			mapping, r.mapping = r.mapping, mapping
		}
		l.mu.Unlock()
	}
	closeMapping(mapping)
	return err
}

// mapIndex returns nil if it cannot: the index is then rebuilt.
func (s *segment) mapIndex() disk.Mapping {
	f, err := s.log.store.fs.Open(s.path(indexSuffix), 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil || size == 0 {
		return nil
	}
	mapping, err := f.Map(int(size))
	if err != nil {
		return nil
	}
	return mapping
}

func (s *segment) findEntries(from, to index.Entry) ([]index.Entry, error) {
	c := s.scan(from, mark{position: to.Position, offset: to.Offset}, true)
	defer c.close()
	entries, maxTimestamp := []index.Entry{from}, from.MaxTimestamp
	for c.next() {
		entries = index.Extend(entries, index.Entry{Offset: c.header.BaseOffset(), Position: c.at, MaxTimestamp: maxTimestamp})
		maxTimestamp = max(maxTimestamp, c.header.MaxTimestamp())
	}
	return entries, c.err
}

// spillIndex moves the entries up to a checkpointed position from memory to the index's file. If it cannot, they stay.
// Only a goroutine that has retained the segment, or the checkpointer, may call it.
func (s *segment) spillIndex(position int64) {
	l := s.log
	l.indexing.Lock()
	defer l.indexing.Unlock()
	l.mu.Lock()
	crowded, joined := s.index.Crowded(position), s.index.Joined()
	l.mu.Unlock()
	if !crowded || l.Err() != nil || l.store.space.starved.Load() || !joined && l.checked(s.loadIndex()) != nil {
		return
	}
	l.mu.Lock()
	if !s.saved {
		position = min(position, s.tail.Start()) // So that readers of the tail do not need the file.
	}
	encoded, at := s.index.Spill(position)
	l.mu.Unlock()
	if len(encoded) == 0 {
		return
	}
	f, err := l.store.fs.Open(s.path(indexSuffix), disk.Write|disk.Create)
	if err != nil {
		return
	}
	defer f.Close()
	if f.WriteAt([][]byte{encoded}, at) == nil {
		l.mu.Lock()
		s.index.Spilled(encoded)
		l.mu.Unlock()
	}
}
