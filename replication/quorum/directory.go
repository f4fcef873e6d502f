package quorum

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const storeName = "raft.db"

// directory is a metadata directory that has been checked from end to end.
type directory struct {
	store     *store
	snapshots *snapshots
}

// contents is all that a store holds.
type contents struct {
	member  member
	entries []*raft.Log // Without gaps.
	last    uint64
}

// openDirectory reads the store and writes it anew, as it writes the first one: complete before it gets its name.
// So a crash never leaves half a bootstrap, the file shrinks back after a burst, and bbolt never writes by a list of
// free pages that rotted while the node was down, which nothing could check.
func openDirectory(path string, node int32, logger *slog.Logger, fail func(error)) (*directory, error) {
	if err := disk.MkdirAll(disk.OS, path); err != nil {
		return nil, err
	}
	storePath := filepath.Join(path, storeName)
	found, err := readStore(storePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	snapshots, err := openSnapshots(path, logger)
	if err != nil {
		return nil, err
	}
	if err := checkContents(found, snapshots, node); err != nil {
		return nil, err
	}

	if found == nil {
		err = writeStore(storePath, bootstrap(node))
	} else if err = writeStore(storePath, found); disk.IsFull(err) {
		err = nil // The old file will do, and may well have room inside.
	}
	if err != nil {
		return nil, err
	}
	if err := disk.OS.SyncDir(path); err != nil {
		return nil, err
	}
	s, err := openStore(storePath, fail)
	return &directory{store: s, snapshots: snapshots}, err
}

// bootstrap returns the store of a new group whose only voter is this node.
func bootstrap(node int32) *contents {
	var directoryID [16]byte
	rand.Read(directoryID[:])
	id := identity{Node: node, Directory: metadata.FormatID(directoryID)}
	voters := raft.Configuration{Servers: []raft.Server{{ID: id.serverID(), Address: id.address()}}}
	first := &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(voters)}
	return &contents{member: member{Identity: id, Term: 1}, entries: []*raft.Log{first}, last: 1}
}

// checkContents makes sure that the store, which may be missing, is this node's and continues the latest snapshot.
func checkContents(c *contents, snapshots *snapshots, node int32) error {
	_, snapshot := snapshots.indexes()
	switch {
	case c == nil && snapshot == 0 && snapshots.damage == nil:
		return nil
	case c == nil:
		return fmt.Errorf("%w: there are snapshots, but %s is missing", metadata.ErrDamaged, storeName)
	case c.member.Identity.Node != node:
		return fmt.Errorf("it belongs to node %d and this is node %d; set node.id=%[1]d, or use another directory",
			c.member.Identity.Node, node)
	case c.last < snapshot:
		return fmt.Errorf("%w: the log ends at index %d, before the snapshot at %d", metadata.ErrDamaged, c.last, snapshot)
	case c.last-snapshot <= uint64(len(c.entries)):
		return nil
	case snapshots.damage != nil:
		return snapshots.damage
	default:
		return fmt.Errorf("%w: neither the log nor a snapshot has index %d", metadata.ErrDamaged, snapshot+1)
	}
}

func openStore(path string, fail func(error)) (*store, error) {
	backend, err := openBolt(path, false)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", storeName, err)
	}
	s := &store{backend: backend, fail: fail}
	if err := s.load(); err != nil {
		return nil, errors.Join(unreadable(err), s.Close())
	}
	return s, nil
}

func readStore(path string) (*contents, error) {
	// Opening takes the lock, without which the pages might be changing, but follows no page that could be damaged.
	b, openErr := openBolt(path, true)
	if errors.Is(openErr, errInUse) {
		return nil, openErr
	} else if openErr == nil {
		defer b.Close()
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := checkPages(file); err != nil {
		return nil, unreadable(err)
	}
	if openErr != nil {
		return nil, fmt.Errorf("cannot open %s: %w", storeName, openErr)
	}
	c, err := readContents(&store{backend: b})
	if err != nil {
		return nil, unreadable(err)
	}
	return c, nil
}

func readContents(s *store) (*contents, error) {
	if err := s.load(); err != nil {
		return nil, err
	}
	c := &contents{member: s.member, last: s.last.Load()}
	first, err := s.FirstIndex()
	if err != nil {
		return nil, err
	}
	for index := first; first > 0 && index <= c.last; index++ {
		entry, err := s.readEntry(index)
		if err != nil {
			return nil, err
		}
		c.entries = append(c.entries, entry)
	}
	return c, nil
}

// unreadable classes a failure to read what the store must hold. Whatever bbolt or a decoder calls it, it is damage.
func unreadable(err error) error {
	if errors.Is(err, metadata.ErrDamaged) || errors.Is(err, metadata.ErrNewerFormat) {
		return fmt.Errorf("%s is %w", storeName, err)
	}
	return fmt.Errorf("%s is %w: %w", storeName, metadata.ErrDamaged, err)
}

// writeStore puts a store with the contents at path, or leaves what was there. The caller syncs the directory.
func writeStore(path string, c *contents) error {
	draft := path + ".tmp"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	defer os.Remove(draft)
	backend, err := openBolt(draft, false)
	if err != nil {
		return err
	}
	s := &store{backend: backend, fail: func(error) {}}
	s.stopRetrying()
	if err = s.writeMember(c.member); err == nil {
		err = s.extend(c.entries, c.last)
	}
	if err = errors.Join(err, s.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
