package fakedisk_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

// outcomes returns all that show sees after many different cuts of the power.
func outcomes(fs *fakedisk.FS, show func(disk.FS) string) []string {
	seen := map[string]bool{}
	for range 1000 {
		seen[show(fs.Crash())] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func wantOutcomes(t *testing.T, fs *fakedisk.FS, show func(disk.FS) string, want ...string) {
	t.Helper()
	if got := outcomes(fs, show); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("a crash leaves %q, want %q", got, want)
	}
}

func paths(fs disk.FS) string { return strings.Join(fs.(*fakedisk.FS).Paths(), " ") }

func TestUnsyncedBlocksAndSizesSurviveOnTheirOwn(t *testing.T) {
	for _, flags := range []disk.Flags{0, disk.Direct} {
		fs, f := synced("aa", flags)
		ok(f.WriteAt(blocks("bc"), block))
		var want []string
		for _, second := range []string{"a", "b", "~", "#"} {
			for _, third := range []string{"", "0", "c", "~", "#"} {
				want = append(want, "a"+second+third)
			}
		}
		wantOutcomes(t, fs, letters, want...)
	}
}

func TestSyncedBlocksSurvive(t *testing.T) {
	fs, f := synced("aa", 0)
	ok(f.WriteAt(blocks("bc"), block))
	ok(f.Sync())
	wantOutcomes(t, fs, letters, "abc")
}

func TestRewritingTheSameBytesMayGarbleThem(t *testing.T) {
	fs, f := synced("a", disk.Direct)
	ok(f.WriteAt(blocks("a"), 0))
	wantOutcomes(t, fs, letters, "a", "#")
}

func TestAnyVersionOfABlockMaySurvive(t *testing.T) {
	fs, f := synced("a", 0)
	ok(f.WriteAt(blocks("b"), 0))
	ok(f.WriteAt(blocks("c"), 0))
	wantOutcomes(t, fs, letters, "a", "b", "c", "~", "#")
}

func TestTruncateAndAllocateMayRevert(t *testing.T) {
	fs, f := synced("ab", 0)
	ok(f.Truncate(block))
	ok(f.Allocate(3 * block))
	wantOutcomes(t, fs, letters, "ab", "a", "a00", "ab0")
}

func TestASyncCoversOnlyWhatCameBeforeIt(t *testing.T) {
	fs, f := synced("aa", 0)
	ok(f.WriteAt(blocks("b"), 0))
	fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Sync" {
			return f.WriteAt(blocks("c"), block)
		}
		return nil
	})
	ok(f.Sync())
	wantOutcomes(t, fs, letters, "ba", "bc", "b~", "b#")
}

func TestKillKeepsTheCacheUnsynced(t *testing.T) {
	fs, f := synced("a", 0)
	ok(f.WriteAt(blocks("b"), 0))
	must(fs.Open("/g", disk.Create))
	killed, repaired := fs.Kill(), fs.Kill()
	if letters(killed) != "b" || paths(killed) != "/f /g" {
		t.Fatalf("a kill left %q in %s", letters(killed), paths(killed))
	}
	ok(must(repaired.Open("/f", 0)).Sync())
	ok(repaired.SyncDir("/"))
	wantOutcomes(t, repaired, letters, "b")
	wantOutcomes(t, repaired, paths, "/f /g")
	wantOutcomes(t, killed, letters, "a", "b", "~", "#")
	wantOutcomes(t, killed, paths, "/f", "/f /g")
}

func TestNamesNeedTheirDirectorySynced(t *testing.T) {
	fs, _ := synced("a", 0)
	ok(fs.Mkdir("/d"))
	ok(must(fs.Open("/d/x", disk.Create)).Sync())
	ok(fs.SyncDir("/d"))
	ok(fs.Remove("/f"))
	wantOutcomes(t, fs, paths, "", "/f", "/d/x", "/d/x /f")
}

func TestARenameIsAtomicAndOrderedWithItsNames(t *testing.T) {
	fs, _ := synced("a", 0)
	ok(fs.Rename("/f", "/g"))
	ok(fs.Rename("/g", "/h"))
	wantOutcomes(t, fs, paths, "/f", "/g", "/h")
}

func TestARenameBetweenDirectoriesLeavesOneName(t *testing.T) {
	fs := fakedisk.New(1)
	ok(disk.MkdirAll(fs, "/d"))
	must(fs.Open("/f", disk.Create))
	ok(fs.Rename("/f", "/d/f"))
	ok(fs.SyncDir("/d"))
	wantOutcomes(t, fs, paths, "/d/f")
}

func TestASeedGivesOneOutcome(t *testing.T) {
	crash := func() string {
		fs, f := synced("a", 0)
		ok(f.WriteAt(blocks("bcdefghijklmnop"), 0))
		for _, name := range []string{"/x", "/y", "/z"} {
			ok(must(fs.Open(name, disk.Write|disk.Create)).WriteAt(blocks("ab"), 0))
		}
		var seen string
		for range 20 {
			after := fs.Crash()
			seen += letters(after) + paths(after)
		}
		return seen
	}
	if first, second := crash(), crash(); first != second {
		t.Fatalf("one seed gave %q and then %q", first, second)
	}
}
