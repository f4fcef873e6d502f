package disk_test

import (
	"io/fs"
	"os"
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
