package disk_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"penstock/engine/disk"
)

func TestFilesArePrivate(t *testing.T) {
	v := realVolume(t)
	v.ok(v.fs.Mkdir(v.path("dir")))
	v.create("file", nil)
	for name, want := range map[string]fs.FileMode{"dir": 0o700, "file": 0o600} {
		info, err := os.Stat(v.path(name))
		v.ok(err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
}

func TestAClosedFileCannotReachItsSuccessor(t *testing.T) {
	v := realVolume(t)
	closed, err := v.fs.Open(v.path("closed"), disk.Write|disk.Create)
	v.ok(err)
	v.ok(closed.Close())
	v.create("successor", []byte("secret"))
	_, err = closed.ReadAt(make([]byte, 1), 0)
	v.fails(err, syscall.EBADF)
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	v := realVolume(t)
	data := noise(100)
	f := v.create("file", data)
	sender, receiver := v.socketPair()
	template := slices.Collect(slices.Chunk(data, 2))
	pieces, p := slices.Clone(template), make([]byte, len(data))
	allocations := testing.AllocsPerRun(20, func() {
		copy(pieces, template)
		v.ok(f.WriteAt(pieces, 0))
		_, err := f.ReadCached(p, 0)
		v.ok(err)
		_, err = f.SendTo(sender, 0, len(data))
		v.ok(err)
		_, err = syscall.Read(receiver, p)
		v.ok(err)
	})
	if allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestLockAdmitsOneAtATime(t *testing.T) {
	v := realVolume(t)
	for range 2 {
		held, err := disk.Lock(v.dir)
		v.ok(err)
		_, err = disk.Lock(v.dir)
		v.fails(err, disk.ErrLocked)
		v.ok(held.Close())
	}
}

// A read that may not wait still starts the kernel reading, so the page that it tried cannot vouch for its neighbours.
func TestResidentIsNotFooledByOneCachedPage(t *testing.T) {
	const size = 4 << 20
	f, err := disk.OS.Open(filepath.Join(t.TempDir(), "file"), disk.Write|disk.Create)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := errors.Join(f.WriteAt([][]byte{make([]byte, size)}, 0), f.Sync(), f.Uncache(0, size)); err != nil {
		t.Fatal(err)
	}
	if f.Resident(0, size) == size {
		t.Skip("this file system keeps its pages, or cannot tell")
	}
	if _, err := f.ReadAt(make([]byte, 1), size-1); err != nil {
		t.Fatal(err)
	}
	if n := f.Resident(100, size-100); n != 0 {
		t.Errorf("%d bytes of a cold file count as cached", n)
	}
	if err := f.Prefetch(0, size); err != nil || f.Resident(100, size-100) != size-100 {
		t.Errorf("a prefetched range does not count as cached: %v", err)
	}
}
