package quorum

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const (
	snapshotPrefix = "snapshot-"
	keptSnapshots  = 2
)

// snapshots is Raft's snapshot store. Raft's own leaves the index and the voters without a checksum, and litters a
// full disk with drafts. Here a snapshot is one sealed file: a line of JSON that describes it, and then a checkpoint.
type snapshots struct {
	dir string
	// damage is what was wrong with the latest file that had to be passed over at start-up, if any.
	damage error

	mutex sync.Mutex
	kept  []*raft.SnapshotMeta // Latest first.
}

func openSnapshots(dir string, logger *slog.Logger) (*snapshots, error) {
	s := &snapshots{dir: dir}
	names, err := s.files()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if filepath.Ext(name) != "" {
			continue // A draft that a crash left.
		}
		switch meta, _, err := s.Open(name); {
		case err == nil:
			s.keep(meta, keptSnapshots)
		case errors.Is(err, metadata.ErrDamaged):
			logger.Warn("passing over a metadata snapshot", "directory", dir, "error", err)
			s.damage = err
		default:
			return nil, err
		}
	}
	return s, nil
}

// files lists the snapshots and their drafts, oldest first.
func (s *snapshots) files() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	var names []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), snapshotPrefix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// keep makes meta the latest snapshot of at most total.
func (s *snapshots) keep(meta *raft.SnapshotMeta, total int) {
	others := slices.DeleteFunc(slices.Clone(s.kept), func(m *raft.SnapshotMeta) bool { return m.ID == meta.ID })
	s.kept = append([]*raft.SnapshotMeta{meta}, others[:min(len(others), total-1)]...)
}

// indexes returns the last index that each of the two snapshots covers, or 0 where there is none.
func (s *snapshots) indexes() (older, latest uint64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.kept) > 0 {
		latest = s.kept[0].Index
	}
	if len(s.kept) > 1 {
		older = s.kept[1].Index
	}
	return older, latest
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.kept, nil
}

func (s *snapshots) Open(name string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	sealed, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		return nil, nil, err
	}
	payload, err := metadata.Unseal(sealed)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is %w", name, err)
	}
	line, image, _ := bytes.Cut(payload, []byte{'\n'})
	var meta raft.SnapshotMeta
	if err := json.Unmarshal(line, &meta); err != nil {
		return nil, nil, fmt.Errorf("%s is %w: %w", name, metadata.ErrDamaged, err)
	}
	meta.ID, meta.Size = name, int64(len(image))
	return &meta, io.NopCloser(bytes.NewReader(image)), nil
}

func (s *snapshots) Create(
	_ raft.SnapshotVersion, index, term uint64, voters raft.Configuration, votersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &sink{snapshots: s, meta: snapshotMeta(index, term, voters, votersIndex)}, nil
}

func snapshotMeta(index, term uint64, voters raft.Configuration, votersIndex uint64) raft.SnapshotMeta {
	return raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: fmt.Sprintf("%s%020d", snapshotPrefix, index), Index: index, Term: term,
		Configuration: voters, ConfigurationIndex: votersIndex,
	}
}

// save stores a snapshot. Whether that works or not, it then removes every file but those that are kept.
func (s *snapshots) save(meta *raft.SnapshotMeta, image []byte, total int) error {
	meta.Size = int64(len(image))
	line, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err = disk.Replace(disk.OS, filepath.Join(s.dir, meta.ID), metadata.Seal(slices.Concat(line, []byte{'\n'}, image)))
	if err == nil {
		s.keep(meta, total)
	}
	names, _ := s.files() // What is missed now goes next time.
	for _, name := range names {
		if !slices.ContainsFunc(s.kept, func(m *raft.SnapshotMeta) bool { return m.ID == name }) {
			_ = os.Remove(filepath.Join(s.dir, name))
		}
	}
	return err
}

// sink gathers a snapshot in memory, so that there is nothing to undo until it is closed.
type sink struct {
	bytes.Buffer
	snapshots *snapshots
	meta      raft.SnapshotMeta
}

func (k *sink) ID() string    { return k.meta.ID }
func (k *sink) Cancel() error { return nil }
func (k *sink) Close() error  { return k.snapshots.save(new(k.meta), k.Bytes(), keptSnapshots) }
