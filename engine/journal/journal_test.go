package journal

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

// entries keeps the first byte of each run.
type entries struct {
	segments []Segment
	firsts   []byte
}

func (e *entries) ReplaySegment(s Segment) error { e.segments = append(e.segments, s); return nil }

func (e *entries) ReplayBytes(b Bytes) error {
	e.firsts = append(e.firsts, b.Data[:min(len(b.Data), 1)]...)
	return nil
}

type rig struct {
	*Journal
	t    *testing.T
	fs   *fakedisk.FS
	from Position
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fs: fakedisk.New(1)}
	r.Journal = &Journal{Options: Options{FS: r.fs, Dir: "/", Secret: 0x5ec2e7, FileBytes: 4 * disk.BlockSize}}
	var err error
	if r.from, err = Create(r.Options); err != nil {
		t.Fatal(err)
	}
	r.expect()
	return r
}

func (r *rig) recover() (*entries, error) {
	r.fs = r.fs.Crash()
	o, got := r.Options, &entries{}
	o.FS = r.fs
	j, err := Recover(o, r.from, got, false)
	if err == nil {
		r.Journal = j
	}
	return got, err
}

func (r *rig) expect(firsts ...byte) {
	r.t.Helper()
	if got, err := r.recover(); err != nil || !bytes.Equal(got.firsts, firsts) {
		r.t.Fatalf("replayed %v, %v; want %v", got.firsts, err, firsts)
	}
}

func roundOf(data []byte) *Round {
	var round Round
	copy(round.AddBytes(1, 0, 1, len(data)), data)
	return &round
}

func (r *rig) write(runs ...[]byte) {
	r.t.Helper()
	for _, data := range runs {
		if err := r.Write(roundOf(data)); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *rig) release() {
	r.from = r.End()
	if err := r.Release(r.from); err != nil {
		r.t.Fatal(err)
	}
}

func TestEntriesComeBackInOrderAcrossFilesAndRestarts(t *testing.T) {
	r := newRig(t)
	segment := Segment{ID: 2, Base: 3, CreatedAt: 4, Log: 5, TopicID: [16]byte{6}, Partition: 7, Topic: "orders"}
	var round Round
	round.AddSegment(segment)
	if err := r.Write(&round); err != nil {
		t.Fatal(err)
	}
	var want []byte
	for i := range byte(12) {
		r.write(bytes.Repeat([]byte{i}, 1<<(i+5))) // The last ones are larger than a file.
		if want = append(want, i); i%3 == 0 {
			r.expect(want...)
		}
	}
	if got, err := r.recover(); err != nil || !slices.Equal(got.segments, []Segment{segment}) || !bytes.Equal(got.firsts, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFilesAreReusedAndTheirOldRoundsAreVoid(t *testing.T) {
	r := newRig(t)
	for i := range byte(100) {
		if r.write([]byte{i}); i%7 == 0 {
			r.release()
		}
	}
	if r.Backlog() != disk.BlockSize || len(r.fs.Paths()) > 4 {
		t.Errorf("a backlog of %d bytes, in %v", r.Backlog(), r.fs.Paths())
	}
	r.expect(99)
}

// A user can guess the next sequence number, and place a record so that it starts a block of a file that is reused.
func TestARecordCannotPoseAsARound(t *testing.T) {
	r := newRig(t)
	const entryHeader = 25
	forged := roundOf([]byte{66}).seal(0, 9, 8)
	r.write(append(make([]byte, disk.BlockSize-headerSize-entryHeader), forged[:100]...), []byte{2}, []byte{3}, []byte{4})
	r.release()
	r.write([]byte{5}, []byte{6}, []byte{7}, []byte{8})
	if end := r.End(); end.At != disk.BlockSize || end.Round != 9 || len(r.fs.Paths()) != 2 {
		t.Fatalf("the journal ends at %+v in %v, which is not at the forgery", end, r.fs.Paths())
	}
	r.expect(5, 6, 7, 8)
}

func TestAFileThatWasCutShortIsDamage(t *testing.T) {
	r := newRig(t)
	r.write([]byte{1}, []byte{2})
	f, err := r.open(r.used[1])
	if err = errors.Join(err, f.Truncate(disk.BlockSize), f.Sync(), f.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := r.recover(); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func FuzzEntries(f *testing.F) {
	f.Add(roundOf([]byte("data")).buf[headerSize:])
	f.Fuzz(func(t *testing.T, data []byte) {
		var round Round
		round.grow(len(data))
		round.buf = append(round.buf, data...)
		if err := stored(round.seal(0, 1, 0)).replay(&entries{}); err != nil && !errors.Is(err, errMalformed) {
			t.Error(err)
		}
	})
}
