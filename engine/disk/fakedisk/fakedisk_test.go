package fakedisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

const block = disk.BlockSize

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// blocks returns a block full of each letter.
func blocks(letters string) [][]byte {
	data := disk.Aligned(len(letters) * block)
	for i := range data {
		data[i] = letters[i/block]
	}
	return [][]byte{data}
}

// letters is the reverse of blocks, for the file /f. It shows zeros as 0, a torn block as ~ and a garbled one as #.
func letters(fs disk.FS) (shown string) {
	for b := range slices.Chunk(must(disk.ReadFile(fs, "/f")), block) {
		uniform := func(p []byte) bool { return bytes.Count(p, p[:1]) == len(p) }
		switch {
		case uniform(b):
			shown += string(max(b[0], '0'))
		case slices.ContainsFunc(slices.Collect(slices.Chunk(b, 512)), func(p []byte) bool { return !uniform(p) }):
			shown += "#"
		default:
			shown += "~"
		}
	}
	return shown
}

// synced returns a volume whose file /f durably holds the given blocks.
func synced(content string, flags disk.Flags) (*fakedisk.FS, disk.File) {
	fs := fakedisk.New(1)
	ok(disk.Replace(fs, "/f", blocks(content)[0]))
	return fs, must(fs.Open("/f", disk.Write|flags))
}

func failing(op string, err error) func(fakedisk.Call) error {
	return func(c fakedisk.Call) error {
		if c.Op == op {
			return err
		}
		return nil
	}
}

func TestHookSeesEachCallAndMayCrashIt(t *testing.T) {
	fs, f := synced("a", 0)
	var calls []fakedisk.Call
	var after *fakedisk.FS
	fs.SetHook(func(c fakedisk.Call) error {
		if calls = append(calls, c); c.Mutates {
			after = fs.Kill()
		}
		return nil
	})
	must(f.ReadAt(make([]byte, 3), 2))
	wantError(t, f.WriteAt(blocks("b"), block), fakedisk.ErrCrashed)
	wantError(t, fs.Mkdir("/d"), fakedisk.ErrCrashed)
	wantError(t, f.Close(), fakedisk.ErrCrashed)

	want := []fakedisk.Call{
		{Op: "ReadAt", Path: "/f", At: 2, Length: 3},
		{Op: "WriteAt", Path: "/f", At: block, Length: block, Mutates: true},
	}
	if !slices.Equal(calls, want) || letters(after) != "a" || fs.OpenFiles() != 0 {
		t.Fatalf("calls %v left %q and %d open files", calls, letters(after), fs.OpenFiles())
	}
}

func TestAFailedWriteLeavesAPart(t *testing.T) {
	fs, f := synced("", disk.Direct)
	fs.SetHook(failing("WriteAt", syscall.EIO))
	seen := map[string]bool{}
	for range 100 {
		ok(f.Truncate(0))
		wantError(t, f.WriteAt(blocks("abc"), 0), syscall.EIO)
		seen[letters(fs)] = true
	}
	if !seen[""] || !seen["a"] || !seen["ab"] {
		t.Fatalf("saw only %v", seen)
	}
}

func TestAFailedSyncStrandsPages(t *testing.T) {
	fs, f := synced("aa", 0)
	ok(f.WriteAt(blocks("bbb"), 0))
	fs.SetHook(failing("Sync", syscall.EIO))
	wantError(t, f.Sync(), syscall.EIO)

	fs = fs.Kill()
	f = must(fs.Open("/f", disk.Write))
	ok(f.WriteAt([][]byte{[]byte("b")}, block)) // One byte dirties the whole page again.
	ok(f.Sync())
	cached, direct := letters(fs), disk.Aligned(block)
	must(must(fs.Open("/f", disk.Direct)).ReadAt(direct, 0))
	ok(f.Uncache(0, 1<<20))
	if uncached := letters(fs); cached != "bbb" || direct[0] != 'a' || uncached != "ab0" {
		t.Fatalf("cached %q, direct %q, uncached %q", cached, direct[0], uncached)
	}
	wantOutcomes(t, fs, letters, "ab0")
}

func TestCapacity(t *testing.T) {
	fs, f := synced("a", 0)
	fs.SetCapacity(4 * block)
	wantFree := func(fs disk.FS, blocks int64) {
		t.Helper()
		if got := must(fs.Space("/")); got != (disk.Space{Free: blocks * block, Total: 4 * block}) {
			t.Fatalf("got %+v, want %d free blocks", got, blocks)
		}
	}
	wantError(t, f.Allocate(5*block), syscall.ENOSPC)
	ok(f.Allocate(2 * block))
	wantFree(fs, 2)
	if err := f.WriteAt(blocks("bbbbb"), 0); !disk.IsFull(err) || letters(fs) != "bbbb" {
		t.Fatalf("error %v left %q", err, letters(fs))
	}
	ok(f.WriteAt(blocks("cccc"), 0))
	ok(f.Truncate(3 * block))
	wantFree(fs, 1)

	m := must(f.Map(block))
	ok(fs.Remove("/f"))
	ok(f.Close())
	wantFree(fs, 1)
	ok(m.Close())
	wantFree(fs, 4)
	ok(disk.Replace(fs, "/f", []byte("one block")))
	ok(disk.Replace(fs, "/f", []byte("one block")))
	wantFree(fs, 3)
	wantFree(fs.Crash(), 3)
}

func TestOpenLimitAndCounts(t *testing.T) {
	fs, f := synced("a", 0)
	fs.SetOpenLimit(1)
	_, err := fs.Open("/f", 0)
	wantError(t, err, syscall.EMFILE)
	wantError(t, fs.SyncDir("/"), syscall.EMFILE)
	m := must(f.Map(1))
	counts := fmt.Sprint(fs.OpenFiles(), fs.Mappings())
	ok(errors.Join(f.Close(), m.Close()))
	if counts += fmt.Sprint(", ", fs.OpenFiles(), fs.Mappings()); counts != "1 1, 0 0" {
		t.Fatalf("open files and mappings: %s", counts)
	}
	must(fs.Open("/f", 0))
}

func TestColdRangesWarmWhenRead(t *testing.T) {
	fs, f := synced("abc", 0)
	fs.SetCold(true)
	wantCached := func(want ...bool) {
		t.Helper()
		for i := range want {
			if got := must(f.ReadCached(make([]byte, block), int64(i*block))); got != want[i] {
				t.Fatalf("block %d cached: %v", i, got)
			}
		}
	}
	wantCached(false, false, false)
	ok(f.Prefetch(block, 1))
	must(f.ReadAt(make([]byte, 1), 0))
	wantCached(true, true, false)
	ok(f.Uncache(0, 1<<20))
	wantCached(false, false, false)
}

func TestFlipBitReachesCacheMappingAndDevice(t *testing.T) {
	fs, f := synced("ab", 0)
	m := must(f.Map(2 * block))
	fs.FlipBit("/f", block+1)
	if letters(fs) != "a#" || m.Bytes()[block+1] == 'b' {
		t.Fatalf("file %q, mapped byte %q", letters(fs), m.Bytes()[block+1])
	}
	wantOutcomes(t, fs, letters, "a#")
}

func TestMisusePanics(t *testing.T) {
	for name, misuse := range map[string]func(disk.File){
		"unaligned position": func(f disk.File) { _ = f.WriteAt(blocks("a"), 512) },
		"unaligned length":   func(f disk.File) { _ = f.WriteAt([][]byte{disk.Aligned(512)}, 0) },
		"unaligned memory":   func(f disk.File) { _, _ = f.ReadAt(disk.Aligned(block + 1)[1:], 0) },
		"sync after Close":   func(f disk.File) { _, _ = f.Close(), f.Sync() },
		"second Close":       func(f disk.File) { _, _ = f.Close(), f.Close() },
		"shrink when mapped": func(f disk.File) { _, _ = must(f.Map(1)), f.Truncate(1) },
		"map past the end":   func(f disk.File) { _, _ = f.Map(block + 1) },
		"closed mapping":     func(f disk.File) { m := must(f.Map(1)); _, _ = m.Close(), m.Bytes() },
	} {
		t.Run(name, func(t *testing.T) {
			_, f := synced("a", disk.Direct)
			defer func() {
				if message, _ := recover().(string); !strings.HasPrefix(message, "fakedisk: ") {
					t.Fatal("no panic from the fake")
				}
			}()
			misuse(f)
		})
	}
}
