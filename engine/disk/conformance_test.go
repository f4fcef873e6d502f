package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

// volume is an empty directory on one of the file systems. Its methods fail the test on any error.
type volume struct {
	*testing.T
	fs  disk.FS
	dir string
}

func realVolume(t *testing.T) volume { return volume{t, disk.OS, t.TempDir()} }

// onBoth holds the fake to the behaviour of the real file system.
func onBoth(t *testing.T, test func(volume)) {
	t.Run("real", func(t *testing.T) { test(realVolume(t)) })
	t.Run("fake", func(t *testing.T) { test(volume{t, fakedisk.New(1), "/"}) })
}

func (v volume) path(name string) string { return filepath.Join(v.dir, name) }

func (v volume) ok(err error) {
	v.Helper()
	v.fails(err, nil)
}

func (v volume) fails(err, want error) {
	v.Helper()
	if !errors.Is(err, want) {
		v.Fatalf("got error %v, want %v", err, want)
	}
}

func (v volume) open(name string, flags disk.Flags) disk.File {
	v.Helper()
	f, err := v.fs.Open(v.path(name), flags)
	v.ok(err)
	v.Cleanup(func() { v.ok(f.Close()) })
	return f
}

func (v volume) create(name string, data []byte) disk.File {
	v.Helper()
	f := v.open(name, disk.Write|disk.Create)
	v.ok(f.WriteAt([][]byte{data}, 0))
	return f
}

func (v volume) holds(name string, want []byte) {
	v.Helper()
	got, err := disk.ReadFile(v.fs, v.path(name))
	v.ok(err)
	v.same(got, want)
}

func (v volume) same(got, want []byte) {
	v.Helper()
	if !bytes.Equal(got, want) {
		v.Fatalf("got %d bytes %.20q, want %d bytes %.20q", len(got), got, len(want), want)
	}
}

func (v volume) socketPair() (sender, receiver int) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	v.ok(err)
	v.Cleanup(func() { v.ok(errors.Join(syscall.Close(pair[0]), syscall.Close(pair[1]))) })
	v.ok(syscall.SetNonblock(pair[0], true))
	return pair[0], pair[1]
}

// noise returns aligned random bytes.
func noise(n int) []byte {
	b := disk.Aligned(n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func TestNames(t *testing.T) {
	onBoth(t, func(v volume) {
		v.ok(disk.MkdirAll(v.fs, v.path("a/b")))
		v.ok(disk.MkdirAll(v.fs, v.path("a/b")))
		v.create("a/old", []byte("old"))
		replaced := v.create("a/new", []byte("replaced"))
		v.ok(v.fs.Rename(v.path("a/old"), v.path("a/new")))
		v.ok(v.fs.Rename(v.path("a"), v.path("z")))
		v.ok(v.fs.SyncDir(v.path("z")))

		entries, err := v.fs.List(v.path("z"))
		v.ok(err)
		if want := []disk.Entry{{Name: "b", Dir: true}, {Name: "new", Size: 3}}; !slices.Equal(entries, want) {
			v.Fatalf("listed %v, want %v", entries, want)
		}
		p := make([]byte, 8)
		_, err = replaced.ReadAt(p, 0)
		v.ok(err)
		v.same(p, []byte("replaced"))
		for _, name := range []string{"z/new", "z/b", "z"} {
			v.ok(v.fs.Remove(v.path(name)))
		}
	})
}

func TestErrors(t *testing.T) {
	onBoth(t, func(v volume) {
		missing, dir, file := v.path("missing"), v.path("dir"), v.path("dir/file")
		v.ok(v.fs.Mkdir(dir))
		v.create("dir/file", nil)

		_, err := v.fs.Open(missing, disk.Write)
		v.fails(err, fs.ErrNotExist)
		_, err = v.fs.Open(v.path("missing/file"), disk.Write|disk.Create)
		v.fails(err, fs.ErrNotExist)
		_, err = v.fs.Open(dir, disk.Write)
		v.fails(err, syscall.EISDIR)
		_, err = v.fs.List(missing)
		v.fails(err, fs.ErrNotExist)
		_, err = v.fs.List(file)
		v.fails(err, syscall.ENOTDIR)
		_, err = v.fs.Space(missing)
		v.fails(err, fs.ErrNotExist)
		v.fails(v.fs.Mkdir(dir), fs.ErrExist)
		v.fails(v.fs.Mkdir(v.path("missing/dir")), fs.ErrNotExist)
		v.fails(v.fs.SyncDir(missing), fs.ErrNotExist)
		v.fails(v.fs.Rename(missing, file), fs.ErrNotExist)
		v.fails(v.fs.Remove(missing), fs.ErrNotExist)
		v.fails(v.fs.Remove(dir), syscall.ENOTEMPTY)
		v.fails(v.open("dir/file", 0).WriteAt([][]byte{{1}}, 0), syscall.EBADF)
	})
}

func TestRandomEditsMatchASlice(t *testing.T) {
	onBoth(t, func(v volume) {
		random := rand.New(rand.NewPCG(1, 2))
		f, want := v.create("file", nil), []byte{}
		grow := func(size int) { want = append(want, make([]byte, max(0, size-len(want)))...) }
		for range 300 {
			at := random.IntN(5 * disk.BlockSize)
			switch random.IntN(6) {
			case 0:
				v.ok(f.Truncate(int64(at)))
				grow(at)
				want = want[:at]
			case 1:
				v.ok(f.Allocate(int64(at)))
				grow(at)
			default:
				data := noise(1 + random.IntN(2*disk.BlockSize))
				cut := random.IntN(len(data))
				v.ok(f.WriteAt([][]byte{nil, data[:cut], nil, data[cut:], nil}, int64(at)))
				grow(at + len(data))
				copy(want[at:], data)
			}
			v.holds("file", want)
		}
		v.ok(f.Sync())
		v.ok(f.Uncache(0, 1<<20))
		v.holds("file", want)
	})
}

func TestWriteOfMorePiecesThanOneSystemCallTakes(t *testing.T) {
	onBoth(t, func(v volume) {
		data := noise(30_000)
		v.ok(v.create("file", nil).WriteAt(slices.Collect(slices.Chunk(data, 10)), 0))
		v.holds("file", data)
	})
}

func TestDirectIO(t *testing.T) {
	onBoth(t, func(v volume) {
		const size = 2*disk.BlockSize + 100
		data, f := noise(3*disk.BlockSize), v.open("file", disk.Write|disk.Create|disk.Direct)
		v.ok(f.WriteAt([][]byte{data[:disk.BlockSize], data[disk.BlockSize:]}, 0))
		v.ok(f.Truncate(size))
		v.holds("file", data[:size])

		p := disk.Aligned(4 * disk.BlockSize)
		n, err := f.ReadAt(p, 0)
		v.fails(err, io.EOF)
		v.same(p[:n], data[:size])
	})
}

func TestReadCachedAfterPrefetch(t *testing.T) {
	onBoth(t, func(v volume) {
		data := noise(100_000)
		f := v.create("file", data)
		v.ok(f.Sync())
		v.ok(f.Uncache(0, 1<<20))
		v.ok(f.Prefetch(5000, 1<<40))

		p := make([]byte, len(data)-5000)
		ok, err := f.ReadCached(p, 5000)
		v.ok(err)
		if !ok {
			v.Fatal("a prefetched range is not cached")
		}
		v.same(p, data[5000:])
		_, err = f.ReadCached(p, 5001)
		v.fails(err, io.EOF)
	})
}

func TestSendToResumesAfterAFullSocket(t *testing.T) {
	onBoth(t, func(v volume) {
		data := noise(4 << 20)
		f := v.create("file", data)
		sender, receiver := v.socketPair()
		got, received, stalls := make([]byte, len(data)), 0, 0
		for sent := 0; received < len(data); {
			n, err := f.SendTo(sender, int64(sent), len(data)-sent)
			sent += n
			if errors.Is(err, syscall.EAGAIN) {
				stalls++
			} else if v.ok(err); sent < len(data) {
				continue
			}
			n, err = syscall.Read(receiver, got[received:])
			v.ok(err)
			received += n
		}
		v.same(got, data)
		if stalls == 0 {
			v.Fatal("the socket never filled")
		}
		_, err := f.SendTo(sender, int64(len(data)), 1)
		v.fails(err, io.ErrUnexpectedEOF)
	})
}

func TestMappingFollowsWritesAndOutlivesItsFile(t *testing.T) {
	onBoth(t, func(v volume) {
		writer := v.create("file", []byte("abcdef"))
		f, err := v.fs.Open(v.path("file"), 0)
		v.ok(err)
		empty, err := f.Map(0)
		v.ok(err)
		m, err := f.Map(4)
		v.ok(err)
		v.ok(f.Close())
		v.ok(v.fs.Remove(v.path("file")))
		v.ok(writer.WriteAt([][]byte{[]byte("XYZ")}, 2))
		v.same(m.Bytes(), []byte("abXY"))
		v.same(empty.Bytes(), nil)
		v.ok(errors.Join(m.Close(), empty.Close()))
	})
}

func TestReplaceOverALongerLeftover(t *testing.T) {
	onBoth(t, func(v volume) {
		v.create("file.tmp", []byte("left by a crash"))
		v.ok(disk.Replace(v.fs, v.path("file"), []byte("new")))
		v.holds("file", []byte("new"))
	})
}
