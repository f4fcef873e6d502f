package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const storeName, damagedName = "raft.db", "damaged"

// directory is a metadata directory that has been checked from end to end.
type directory struct {
	store     *store
	snapshots *snapshots
	damaged   bool // Files have been set aside, now or earlier.
}

// contents is all that a store holds.
type contents struct {
	member  member
	entries []*raft.Log // Without gaps.
	last    uint64
	mended  bool // It is no longer what the file holds.
}

// openDirectory sets a damaged directory's files aside if there are other controllers to refill it from. The node then
// has a new identity, as after the loss of its disk.
func openDirectory(o Options, fail func(error)) (*directory, error) {
	d, err := loadDirectory(o, fail)
	if errors.Is(err, metadata.ErrDamaged) && len(o.others()) > 0 {
		o.Logger.Error("the metadata is damaged; setting it aside to fetch it again from the other voters",
			"directory", filepath.Join(o.Dir, damagedName), "error", err)
		if err = setAside(o.Dir); err == nil {
			d, err = loadDirectory(o, fail)
		}
	}
	if err != nil {
		return nil, err
	}
	_, err = os.Stat(filepath.Join(o.Dir, damagedName))
	d.damaged = err == nil
	return d, nil
}

// setAside moves the store first. Snapshots without one are damage too, so after a crash the next start goes on.
func setAside(path string) error {
	aside := filepath.Join(path, damagedName)
	if err := disk.MkdirAll(disk.OS, aside); err != nil {
		return err
	}
	names, err := (&snapshots{dir: path}).files()
	if err != nil {
		return err
	}
	for _, name := range append([]string{storeName}, names...) {
		if err := os.Rename(filepath.Join(path, name), filepath.Join(aside, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errors.Join(disk.OS.SyncDir(aside), disk.OS.SyncDir(path))
}

// loadDirectory reads the store and writes it anew, as it writes the first one: complete before it gets its name.
// So a crash never leaves half a bootstrap, the file shrinks back after a burst, and bbolt never writes by a list of
// free pages that rotted while the node was down, which nothing could check.
func loadDirectory(o Options, fail func(error)) (*directory, error) {
	path := o.Dir
	if err := disk.MkdirAll(disk.OS, path); err != nil {
		return nil, err
	}
	storePath := filepath.Join(path, storeName)
	found, err := readStore(storePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	snapshots, err := openSnapshots(path, o.Logger)
	if err != nil {
		return nil, err
	}
	if found != nil {
		found.finishInstallation(snapshots)
	}
	if err := checkContents(found, snapshots, o.NodeID); err != nil {
		return nil, err
	}

	if found == nil {
		err = writeStore(storePath, newContents(o))
	} else if err = writeStore(storePath, found); disk.IsFull(err) && !found.mended {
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

// newContents returns the store of a new member. If it lists no others, that is a group with it as the only voter.
func newContents(o Options) *contents {
	c := &contents{member: member{Identity: newIdentity(o.NodeID)}}
	if len(o.others()) == 0 {
		first := roster{{identity: c.member.Identity, address: o.Address}}.firstEntry()
		c.member.Term, c.entries, c.last = first.Term, []*raft.Log{first}, first.Index
	}
	return c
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
