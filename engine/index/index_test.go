package index

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAFileThatShrinksUnderItsMappingUnloadsTheIndex(t *testing.T) {
	x := New(100, 7, Entry{Offset: 100, MaxTimestamp: NoTimestamp})
	for i := range int64(1000) {
		x.Note(Entry{Offset: 100 + i, Position: i * Interval, MaxTimestamp: i})
	}
	encoded, _ := x.Spill(1 << 40)
	x.Spilled(encoded)
	f, err := os.Create(filepath.Join(t.TempDir(), "index"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.Write(encoded); err != nil {
		t.Fatal(err)
	}
	mapped, err := unix.Mmap(int(f.Fd()), 0, len(encoded), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(mapped) }()
	valid, last := x.Verify(mapped, x.Frontier())
	x.Load(valid, []Entry{last})

	before := func(e Entry) bool { return e.Offset <= 600 }
	if got, ok := x.Floor(before); !ok || got != (Entry{Offset: 600, Position: 500 * Interval, MaxTimestamp: 500}) {
		t.Fatalf("got %+v, %t", got, ok)
	}
	if err := f.Truncate(0); err != nil {
		t.Fatal(err)
	}
	if got, ok := x.Floor(before); ok || x.Loaded() {
		t.Errorf("got %+v, %t, from a file that is gone", got, ok)
	}
}
