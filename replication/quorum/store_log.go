package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// bbolt has no checksums on its data pages, so each entry is stored with all that matters sealed into its Data:
//
//	0       8       16     17
//	+-------+-------+------+------+
//	| index | term  | type | data |
//	+-------+-------+------+------+
//
// Damage to a page's header could still hide the last entries. So every write also stores the last index, in the
// same transaction, in an entry that sorts after all others.
const (
	entryHeaderSize = 17
	endMarkIndex    = math.MaxUint64
)

func sealEntry(e *raft.Log) *raft.Log {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, entryHeaderSize+len(e.Data)), e.Index)
	b = binary.BigEndian.AppendUint64(b, e.Term)
	b = append(append(b, byte(e.Type)), e.Data...)
	return &raft.Log{Index: e.Index, Data: metadata.Seal(b)}
}

func endMark(last uint64) *raft.Log {
	return sealEntry(&raft.Log{Index: endMarkIndex, Data: binary.BigEndian.AppendUint64(nil, last)})
}

func (s *store) readEntry(index uint64) (*raft.Log, error) {
	var stored raft.Log
	if err := guard(func() error { return s.backend.GetLog(index, &stored) }); err != nil {
		return nil, err
	}
	b, err := metadata.Unseal(stored.Data)
	if err != nil {
		return nil, err
	}
	if len(b) < entryHeaderSize || binary.BigEndian.Uint64(b) != index {
		return nil, fmt.Errorf("%w: another entry is in the place of %d", metadata.ErrDamaged, index)
	}
	term, kind := binary.BigEndian.Uint64(b[8:]), raft.LogType(b[16])
	return &raft.Log{Index: index, Term: term, Type: kind, Data: b[entryHeaderSize:]}, nil
}

// readEnd sets the last index from the end mark.
func (s *store) readEnd() error {
	mark, err := s.readEntry(endMarkIndex)
	if err != nil {
		return err
	}
	if len(mark.Data) != 8 {
		return errors.New("the log's end mark is malformed")
	}
	s.last.Store(binary.BigEndian.Uint64(mark.Data))
	return nil
}

func (s *store) LastIndex() (uint64, error) { return s.last.Load(), nil }

func (s *store) FirstIndex() (uint64, error) {
	first, err := guarded(s.backend.FirstIndex)
	if first > s.last.Load() {
		return 0, err
	}
	return first, err
}

func (s *store) GetLog(index uint64, into *raft.Log) error {
	if index > s.last.Load() {
		return raft.ErrLogNotFound
	}
	entry, err := s.readEntry(index)
	if err == nil {
		*into = *entry
	}
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	s.logMutex.Lock()
	defer s.logMutex.Unlock()
	return s.extend(entries, entries[len(entries)-1].Index)
}

// extend stores entries and moves the end of the log to last.
func (s *store) extend(entries []*raft.Log, last uint64) error {
	sealed := make([]*raft.Log, 0, len(entries)+1)
	for _, entry := range entries {
		sealed = append(sealed, sealEntry(entry))
	}
	sealed = append(sealed, endMark(last))
	err := s.write(func() error { return s.backend.StoreLogs(sealed) })
	if err == nil {
		s.last.Store(last)
	}
	return err
}

// DeleteRange removes a prefix or a suffix of the log. For a suffix the end mark moves first, since entries beyond
// the mark are ignored while entries missing before it are damage.
func (s *store) DeleteRange(from, to uint64) error {
	s.logMutex.Lock()
	defer s.logMutex.Unlock()
	if to >= s.last.Load() {
		if err := s.extend(nil, from-1); err != nil {
			return err
		}
	}
	return s.write(func() error {
		if err := s.backend.DeleteRange(from, to); !mayRepeat(err) {
			return err
		}
		return nil // Entries that a full disk makes us keep do no harm.
	})
}

func (s *store) holds(index, term uint64) bool {
	var e raft.Log
	return s.GetLog(index, &e) == nil && e.Term == term
}

// restartAt leaves only one entry in the log.
func (s *store) restartAt(only *raft.Log) error {
	s.logMutex.Lock()
	defer s.logMutex.Unlock()
	if err := s.extend(nil, 0); err != nil {
		return err
	}
	if err := s.write(func() error { return s.backend.DeleteRange(0, endMarkIndex-1) }); err != nil {
		return err
	}
	return s.extend([]*raft.Log{only}, only.Index)
}

// trimmedLog is the log as Raft sees it. Raft would drop all that the latest snapshot covers; this keeps what the
// one before it needs.
type trimmedLog struct {
	*store
	snapshots *snapshots
}

func (l trimmedLog) DeleteRange(from, to uint64) error {
	if older, latest := l.snapshots.indexes(); to <= latest {
		to = min(to, older)
	}
	if to < from {
		return nil
	}
	return l.store.DeleteRange(from, to)
}
