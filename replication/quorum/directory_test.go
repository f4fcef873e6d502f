package quorum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"penstock/replication/metadata"
)

const usedCommands = 90

// used returns a closed directory with two snapshots, and a log of several pages.
func used(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	q := start(t, dir)
	for range 2 {
		advance(t, q, usedCommands/3)
		snapshot(t, q)
	}
	advance(t, q, usedCommands/3)
	must(t, q.Close())
	return dir
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(b), 0o600))
}

func flip(b []byte) []byte {
	b[len(b)/2] ^= 1
	return b
}

// loopBranches makes each branch page its own first child.
func loopBranches(file []byte) []byte {
	for page := range slices.Chunk(file, pageSize) {
		if native.Uint16(page[8:]) == 1 {
			copy(page[24:], page[:8])
		}
	}
	return file
}

func wantRefusal(t *testing.T, dir string, node int32, words ...string) {
	t.Helper()
	q, err := Open(Options{Dir: dir, NodeID: node})
	if err == nil {
		must(t, q.Close())
		t.Fatal("the directory was accepted")
	}
	for _, word := range append(words, dir) {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestADirectoryServesOneProcessAndOneNode(t *testing.T) {
	dir := t.TempDir()
	q := start(t, dir)
	wantRefusal(t, dir, 1, "another process")
	must(t, q.Close())
	wantRefusal(t, dir, 2, "node.id=1")
}

func TestHalfABootstrapIsForgotten(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, storeName+".tmp"), []byte("torn"), 0o600))
	advance(t, start(t, dir), 1)
}

func TestEitherSnapshotIsEnough(t *testing.T) {
	for which := range 2 {
		dir := used(t)
		edit(t, snapshotFiles(dir)[which], flip)
		if got := start(t, dir).Image().NextProducerID(); got != usedCommands {
			t.Errorf("without snapshot %d, %d commands survived", which, got)
		}
	}
}

func TestDamageStopsStartUp(t *testing.T) {
	original := used(t)
	eachSnapshot := func(do func(*testing.T, string)) func(*testing.T, string) {
		return func(t *testing.T, store string) {
			for _, path := range snapshotFiles(filepath.Dir(store)) {
				do(t, path)
			}
		}
	}
	remove := func(t *testing.T, path string) { must(t, os.Remove(path)) }
	for name, damage := range map[string]func(t *testing.T, store string){
		"store missing":     remove,
		"store empty":       func(t *testing.T, store string) { must(t, os.Truncate(store, 0)) },
		"store cut short":   func(t *testing.T, store string) { must(t, os.Truncate(store, 2*pageSize)) },
		"snapshots missing": eachSnapshot(remove),
		"snapshots flipped": eachSnapshot(func(t *testing.T, path string) { edit(t, path, flip) }),
		"store zeroed": func(t *testing.T, store string) {
			edit(t, store, func(b []byte) []byte { clear(b[2*pageSize:]); return b })
		},
		"store with a cycle":             func(t *testing.T, store string) { edit(t, store, loopBranches) },
		"store older than the snapshots": func(t *testing.T, store string) { must(t, writeStore(store, newContents(Options{NodeID: 1}))) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(original)))
			damage(t, filepath.Join(dir, storeName))
			wantRefusal(t, dir, 1, "damaged", "restore the directory")
		})
	}
}

func TestANewerReleasesDirectoryIsLeftAlone(t *testing.T) {
	newer := func(sealed []byte) []byte {
		b := sealed[:len(sealed)-4]
		binary.BigEndian.PutUint16(b, metadata.FormatVersion+1)
		return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
	}
	dir := used(t)
	edit(t, snapshotFiles(dir)[1], newer)
	wantRefusal(t, dir, 1, "newer release", snapshotPrefix)

	path := filepath.Join(dir, storeName)
	b, err := openBolt(path, false)
	must(t, err)
	must(t, errors.Join(b.Set(memberKey, newer(metadata.Seal(nil))), b.Close()))
	before, _ := os.ReadFile(path)
	wantRefusal(t, dir, 1, "newer release", storeName)
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the store was changed")
	}
}

// Most flips go to the head of a page, where bbolt keeps its structure.
func TestAFlippedBitNeverChangesWhatIsRead(t *testing.T) {
	path := filepath.Join(used(t), storeName)
	want, err := readStore(path)
	must(t, err)
	original, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()

	random := rand.New(rand.NewPCG(1, 2))
	found := 0
	for page := range len(bytes.TrimRight(original, "\x00"))/pageSize + 1 {
		for i := range 150 {
			bit := 8*8 + i // The flags, the number of elements, and the start of the first.
			if i >= 100 {
				bit = random.IntN([]int{80, pageSize}[i%2] * 8)
			}
			at := page*pageSize + bit/8
			_, err := file.WriteAt([]byte{original[at] ^ 1<<(bit%8)}, int64(at))
			must(t, err)
			if got, err := readStore(path); errors.Is(err, metadata.ErrDamaged) {
				found++
			} else if err != nil || !sameEnd(got, want) {
				t.Fatalf("bit %d of page %d changes the contents; error: %v", bit, page, err)
			}
			_, err = file.WriteAt(original[at:at+1], int64(at))
			must(t, err)
		}
	}
	if found == 0 {
		t.Error("no flip hit anything")
	}
}

// sameEnd lets got lack entries at the start of the log. Whether it needs them depends on the snapshots.
func sameEnd(got, want *contents) bool {
	rest := *want
	rest.entries = slices.Clone(want.entries[max(0, len(want.entries)-len(got.entries)):])
	if len(rest.entries) == 0 {
		rest.entries = nil
	}
	return reflect.DeepEqual(*got, rest)
}
