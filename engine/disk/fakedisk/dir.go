package fakedisk

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"penstock/engine/disk"
)

// slot is a name in a directory, whether or not it is taken.
type slot struct {
	dir  *node
	name string
}

func (s slot) node() *node { return s.dir.names[s.name] }

// link points a slot at a node, or with nil empties it.
type link struct {
	slot
	target *node
}

func (l link) applyTo(names map[string]*node) {
	if l.target == nil {
		delete(names, l.name)
	} else {
		names[l.name] = l.target
	}
}

// dirChange is a creation, removal or rename. It survives a crash whole or not at all.
type dirChange struct {
	clock uint64
	links []link
}

func (f *FS) relink(links ...link) {
	for _, l := range links {
		l.applyTo(l.dir.names)
	}
	f.unsaved = append(f.unsaved, dirChange{f.tick(), links})
}

// saveDirChanges makes the chosen changes durable, and with each the earlier ones to the same names, which it builds on.
func (f *FS) saveDirChanges(choose func(dirChange) bool) {
	needed := map[slot]bool{}
	var chosen, left []dirChange
	for _, c := range slices.Backward(f.unsaved) {
		if !choose(c) && !slices.ContainsFunc(c.links, func(l link) bool { return needed[l.slot] }) {
			left = append(left, c)
			continue
		}
		chosen = append(chosen, c)
		for _, l := range c.links {
			needed[l.slot] = true
		}
	}
	for _, c := range slices.Backward(chosen) {
		for _, l := range c.links {
			l.applyTo(l.dir.savedNames)
		}
	}
	slices.Reverse(left)
	f.unsaved = left
}

func (f *FS) find(at string) (*node, error) {
	n := f.root
	for name := range strings.FieldsFuncSeq(path.Join("/", at), func(r rune) bool { return r == '/' }) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.names[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (f *FS) findDir(at string) (*node, error) {
	n, err := f.find(at)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func (f *FS) findSlot(at string) (slot, error) {
	parent, name := path.Split(path.Join("/", at))
	if name == "" {
		return slot{}, syscall.EEXIST // The root.
	}
	dir, err := f.findDir(parent)
	return slot{dir, name}, err
}

func (f *FS) findTakenSlot(at string) (slot, error) {
	s, err := f.findSlot(at)
	if err == nil && s.node() == nil {
		err = syscall.ENOENT
	}
	return s, err
}

// inDir runs a call that opens a directory for its duration.
func (f *FS) inDir(c Call, do func(dir *node)) error {
	return f.run(c, func() error {
		if f.openFiles >= f.openLimit {
			return syscall.EMFILE
		}
		dir, err := f.findDir(c.Path)
		if err == nil {
			do(dir)
		}
		return err
	}, nil)
}

// Mkdir implements [disk.FS].
func (f *FS) Mkdir(path string) error {
	return f.run(Call{Op: "Mkdir", Path: path, Mutates: true}, func() error {
		s, err := f.findSlot(path)
		switch {
		case err != nil:
			return err
		case s.node() != nil:
			return syscall.EEXIST
		case f.freeBlocks() == 0:
			return syscall.ENOSPC
		}
		f.relink(link{s, newDir()})
		return nil
	}, nil)
}

// SyncDir implements [disk.FS].
func (f *FS) SyncDir(path string) error {
	called := f.now()
	return f.inDir(Call{Op: "SyncDir", Path: path, Mutates: true}, func(dir *node) {
		f.saveDirChanges(func(c dirChange) bool {
			return c.clock <= called && slices.ContainsFunc(c.links, func(l link) bool { return l.dir == dir })
		})
	})
}

// Rename implements [disk.FS].
func (f *FS) Rename(from, to string) error {
	return f.run(Call{Op: "Rename", Path: from, Mutates: true}, func() error {
		source, err := f.findTakenSlot(from)
		if err != nil {
			return err
		}
		target, err := f.findSlot(to)
		if err != nil || target == source {
			return err
		}
		switch old := target.node(); {
		case old == nil:
		case old.isDir():
			return syscall.EEXIST
		case source.node().isDir():
			return syscall.ENOTDIR
		default:
			f.charge(old, func() { old.removed = true })
		}
		f.relink(link{target, source.node()}, link{source, nil})
		return nil
	}, nil)
}

// Remove implements [disk.FS].
func (f *FS) Remove(path string) error {
	return f.run(Call{Op: "Remove", Path: path, Mutates: true}, func() error {
		s, err := f.findTakenSlot(path)
		if err != nil {
			return err
		}
		n := s.node()
		if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		f.charge(n, func() { n.removed = true })
		f.relink(link{s, nil})
		return nil
	}, nil)
}

// List implements [disk.FS].
func (f *FS) List(path string) (entries []disk.Entry, err error) {
	err = f.inDir(Call{Op: "List", Path: path}, func(dir *node) {
		for _, name := range sortedNames(dir.names) {
			n := dir.names[name]
			entries = append(entries, disk.Entry{Name: name, Dir: n.isDir(), Size: n.current.size})
		}
	})
	return entries, err
}

// Space implements [disk.FS].
func (f *FS) Space(path string) (space disk.Space, err error) {
	err = f.run(Call{Op: "Space", Path: path}, func() error {
		_, err := f.find(path)
		if err == nil {
			space = disk.Space{Free: f.freeBlocks() * blockSize, Total: f.capacity}
		}
		return err
	}, nil)
	return space, err
}
