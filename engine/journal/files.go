package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"penstock/engine/disk"
)

// name is a file's name. It has the size that the file was made with, so that one cut short cannot pass for a torn end.
type name struct {
	number uint64
	size   int64
}

const nameFormat = "%016x-%010d-%d.journal"

func (o Options) path(n name) string {
	return filepath.Join(o.Dir, fmt.Sprintf(nameFormat, o.Secret, n.number, n.size))
}

func (o Options) pathFor(suffix string) string {
	return filepath.Join(o.Dir, fmt.Sprintf("%016x.%s", o.Secret, suffix))
}

func (o Options) seed(number uint64) uint32 { return uint32(o.Secret) + uint32(number) }

// search returns where a number is in names, or would be.
func search(names []name, number uint64) (int, bool) {
	return slices.BinarySearchFunc(names, number, func(n name, number uint64) int { return cmp.Compare(n.number, number) })
}

// list returns the journal's files in order.
func (o Options) list() (names []name, err error) {
	entries, err := o.FS.List(o.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		var secret uint64
		var n name
		if _, err := fmt.Sscanf(e.Name, nameFormat, &secret, &n.number, &n.size); err == nil && e.Name == filepath.Base(o.path(n)) {
			names = append(names, n)
		}
	}
	slices.SortFunc(names, func(a, b name) int { return cmp.Compare(a.number, b.number) })
	return names, nil
}

func (o Options) open(n name) (disk.File, error) {
	return o.FS.Open(o.path(n), disk.Write|disk.Direct)
}

// create makes a file, which gets its name only once it has its size.
func (o Options) create(n name) error {
	draft := o.pathFor("new")
	f, err := o.FS.Open(draft, disk.Write|disk.Create|disk.Direct)
	if err != nil {
		return err
	}
	if err = f.Truncate(0); err == nil && n.size > 0 {
		err = f.Allocate(n.size)
	}
	if err == nil {
		err = disk.Sync(f)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := o.FS.Rename(draft, o.path(n)); err != nil {
		return err
	}
	return o.FS.SyncDir(o.Dir)
}

// recycle makes files spare under new numbers, which voids every round in them. The caller holds filesMu.
func (j *Journal) recycle(names []name) error {
	if len(names) == 0 {
		return nil
	}
	var renamed []name
	for _, old := range names {
		if old.size == 0 { // It only marked a start.
			if err := j.FS.Remove(j.path(old)); err != nil {
				return err
			}
			continue
		}
		j.highest++
		renamed = append(renamed, name{number: j.highest, size: old.size})
		if err := j.FS.Rename(j.path(old), j.path(renamed[len(renamed)-1])); err != nil {
			return err
		}
	}
	if err := j.FS.SyncDir(j.Dir); err != nil {
		return err
	}
	j.spare = append(j.spare, renamed...)
	return nil
}

// nextFile goes on to a spare file, which it makes if there is none.
func (j *Journal) nextFile() error {
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	if len(j.spare) == 0 {
		n := name{number: j.highest + 1, size: j.FileBytes}
		if err := j.create(n); err != nil {
			return err
		}
		j.spare, j.highest = append(j.spare, n), n.number
		j.allocated.Add(n.size)
	}
	n := j.spare[0]
	f, err := j.open(n)
	if err != nil {
		return err
	}
	_ = j.Close() // Its rounds are synced, or nobody asked for that.
	j.used, j.spare = append(j.used, n), j.spare[1:]
	j.file, j.size, j.next.File, j.next.At = f, n.size, n.number, 0
	return nil
}
