package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
	"penstock/engine/index"
	"penstock/engine/journal"
	"penstock/engine/manifest"
)

// crashedWithHistory leaves sealed segments, a checkpoint and, after it, rounds and a long run.
func crashedWithHistory(t testing.TB) *rig {
	r := started(t)
	r.produce(0, repeat(9000, 30)...)
	r.produce(1, 100, 200)
	r.checkpoint()
	r.produce(0, 100, 2*testRun, 300)
	r.produce(1, repeat(20_000, 22)...)
	r.confirmed()
	r.cutPower()
	return r
}

// branch returns a rig on a copy of a stopped one's disk.
func (r *rig) branch(frozen *fakedisk.FS) *rig {
	b := newRig(r.t, 0)
	b.fs, b.epoch = frozen.Kill(), r.epoch
	for p, m := range r.models {
		b.models[p] = &model{batches: slices.Clone(m.batches), acked: m.acked}
	}
	return b
}

// intactOrLoud starts the engine, and reports whether it noticed damage. If it did not, nothing may be lost.
func (r *rig) intactOrLoud() (loud bool) {
	r.t.Helper()
	defer r.abandon()
	if err := r.open(); err != nil {
		if !errors.Is(err, journal.ErrDamaged) && !errors.Is(err, manifest.ErrDamaged) && !errors.Is(err, manifest.ErrMissing) {
			r.t.Fatal(err)
		}
		return true
	}
	for _, l := range r.engine.Logs() {
		for _, s := range slices.Clone(l.segments) {
			if l.Err() == nil {
				_ = l.checked(s.scrubUnpaced())
			}
		}
		if _, named := errors.AsType[*CorruptError](l.Err()); named {
			return true
		}
	}
	r.verify()
	return false
}

func (s *segment) scrubUnpaced() error {
	s.log.mu.Lock()
	end := s.retain().durableMark()
	s.log.mu.Unlock()
	defer s.release()
	return s.scrub(index.Entry{Offset: s.base}, end, end.position)
}

func TestDamageAnywhereIsHarmlessOrLoud(t *testing.T) {
	t.Parallel()
	r := crashedWithHistory(t)
	sizes := map[string]int64{}
	for _, path := range r.fs.Paths() {
		sizes[path] = int64(len(r.contents(path)))
	}
	noticed := map[string]int{}
	for path, size := range sizes {
		kind := path[strings.LastIndexAny(path, "./")+1:]
		if kind == "ballast" || size == 0 {
			continue
		}
		for i := range int64(24) {
			b := r.branch(r.fs)
			if b.fs.FlipBit(path, (size*i/24+i)%size); b.intactOrLoud() {
				noticed[kind]++
			}
		}
		for _, cut := range []int64{0, size / 2} {
			b := r.branch(r.fs)
			b.replace(path, b.contents(path)[:cut])
			b.intactOrLoud()
		}
	}
	for _, kind := range []string{"log", "journal", "head", "values-1"} {
		if noticed[kind] == 0 {
			t.Errorf("no damage was noticed in %q files: %v", kind, noticed)
		}
	}
}

// The CRC of a batch leaves out its offset, length and epoch.
func TestDamageToEachByteOfAHeaderIsNoticed(t *testing.T) {
	t.Parallel()
	r := crashedWithHistory(t)
	sealed := r.files(logSuffix)[0]
	second := int64(r.model(0).batches[0].Size())
	for i := range int64(batch.HeaderSize) {
		b := r.branch(r.fs)
		if b.fs.FlipBit(sealed, second+i); !b.intactOrLoud() {
			t.Errorf("damage to byte %d of a header went unnoticed", i)
		}
	}
}

func TestDamageToTheLastRoundIsNotTakenForATear(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	r.confirmed()
	r.cutPower()
	r.fs.FlipBit(r.files(".journal")[1], 100)
	if err := r.open(); !errors.Is(err, journal.ErrDamaged) || !strings.Contains(err.Error(), "accept.loss") {
		t.Fatalf("got %v", err)
	}
	r.opts.AcceptLoss, r.model(0).acked = true, 0
	r.recoverAndVerify()
	r.produce(0, 100)
	r.cutPower()
	r.opts.AcceptLoss = false
	r.recoverAndVerify()
}

func TestALostJournalFileIsNoticed(t *testing.T) {
	r := crashedWithHistory(t)
	files := r.files(".journal")
	noticed := 0
	for _, path := range files[:len(files)-1] {
		b := r.branch(r.fs)
		if b.remove(path); b.intactOrLoud() {
			noticed++
		}
	}
	if noticed == 0 {
		t.Errorf("none of %d files was missed", len(files))
	}
}

func TestATornRoundIsKeptAside(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	r.confirmed()
	unsynced := r.gate("Sync", ".journal")
	r.append(0, 100)
	<-unsynced.reached
	r.fs = r.fs.Kill()
	close(unsynced.opened)
	r.abandon()
	r.fs.FlipBit(r.files(".journal")[1], 2*disk.BlockSize+100)
	r.recoverAndVerify()
	if torn := r.files(".torn"); len(torn) != 1 || len(r.model(0).batches) != 1 {
		t.Errorf("kept %v, and %d batches", torn, len(r.model(0).batches))
	}
}

func TestADamagedPartitionStopsAloneAndComesBackWithItsFile(t *testing.T) {
	r := crashedWithHistory(t)
	path := r.files(logSuffix)[0]
	whole := r.contents(path)
	r.replace(path, whole[:len(whole)-1])
	r.start()
	if err := r.tryAppend(0, 100); !errors.Is(err, ErrOffline) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	r.produceDespiteOthers(1)
	r.stop()
	r.replace(path, whole)
	r.recoverAndVerify()
}

func (r *rig) produceDespiteOthers(p int32) {
	r.t.Helper()
	r.append(p, 100)
	r.eventually("it is durable", func() bool { return r.log(p).Durable() == r.model(p).end() })
}

func TestDamageToALongRunIsRememberedUntilLossIsAccepted(t *testing.T) {
	r := started(t)
	r.produce(0, 100, 2*testRun, 100)
	r.cutPower()
	r.fs.FlipBit(r.files(logSuffix)[0], testRun)
	for range 2 {
		r.start()
		if err := r.log(0).Err(); !errors.Is(err, ErrOffline) {
			t.Fatalf("got %v", err)
		}
		r.stop()
	}
	r.opts.AcceptLoss = true
	r.start()
	end := r.model(0).end()
	stored, err := r.log(0).Append(new(plain).batch(), r.epoch, epoch0)
	if err != nil || stored.BaseOffset != end || len(r.files(asideSuffix)) != 1 {
		t.Fatalf("appended %+v, %v, want offset %d; set aside %v", stored, err, end, r.files(asideSuffix))
	}
	r.engine.Commit()
	r.settle()
	if got, err := read(r.log(0), Read{Limit: end + 1, MaxBytes: 1 << 20}); err != nil || batch.Batch(got).BaseOffset() != end {
		t.Errorf("a read in the gap gave %d bytes, %v", len(got), err)
	}
}

type plain struct{ batch.Builder }

func (p *plain) batch() batch.Batch {
	p.Add(batch.Record{Timestamp: -1, Value: []byte("plain")})
	return p.Build(batch.Options{})
}

func TestTheScrubFindsRot(t *testing.T) {
	r := started(t, quickRetention)
	r.produce(0, repeat(9000, 30)...)
	r.checkpoint()
	r.stop()
	r.fs.FlipBit(r.files(logSuffix)[0], 50_000)
	r.start()
	r.eventually("the log is stopped", func() bool { return errors.Is(r.log(0).Err(), ErrOffline) })
}

func TestALostManifestRemovesNothing(t *testing.T) {
	r := crashedWithHistory(t)
	r.remove("/data/manifest/head")
	before := r.fs.Paths()
	if err := r.open(); !errors.Is(err, manifest.ErrMissing) || !slices.Equal(before, r.fs.Paths()) {
		t.Errorf("got %v, and files %v from %v", err, r.fs.Paths(), before)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := crashedWithHistory(t)
	head := r.contents("/data/manifest/head")
	binary.BigEndian.PutUint32(head[8:], FormatVersion+1)
	binary.BigEndian.PutUint32(head, crc32.Checksum(head[4:], crc32.MakeTable(crc32.Castagnoli)))
	r.replace("/data/manifest/head", head)
	if err := r.open(); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownFolderIsLeftAlone(t *testing.T) {
	r := started(t)
	r.stop()
	if err := r.fs.Mkdir("/data/orders-0.1"); err != nil {
		t.Fatal(err)
	}
	const stranger = "/data/orders-0.1/00000000000000000000.log"
	r.replace(stranger, []byte("precious"))
	r.start()
	r.produce(0, 2*testRun)
	r.stop()
	if got := r.contents(stranger); string(got) != "precious" {
		t.Errorf("it now holds %d bytes", len(got))
	}
}

func TestIndexesAreOnlyACache(t *testing.T) {
	r := started(t)
	r.config.SegmentBytes = 400 << 10
	r.produce(0, repeat(3000, 350)...)
	r.stop()
	indexes := r.files(indexSuffix)
	if len(indexes) < 3 {
		t.Fatalf("only %v", indexes)
	}
	first := r.contents(indexes[0])
	for name, harm := range map[string]func(b *rig, path string){
		"deleted":       func(b *rig, path string) { b.remove(path) },
		"torn":          func(b *rig, path string) { b.replace(path, b.contents(path)[:207]) },
		"zeroed":        func(b *rig, path string) { b.replace(path, make([]byte, 4096)) },
		"another's":     func(b *rig, path string) { b.replace(path, first) },
		"a bad offset":  func(b *rig, path string) { b.fs.FlipBit(path, 103) },
		"a bad time":    func(b *rig, path string) { b.fs.FlipBit(path, 212) },
		"shifted along": func(b *rig, path string) { b.replace(path, bytes.Repeat(b.contents(path)[20:], 2)) },
	} {
		t.Log(name)
		b := r.branch(r.fs)
		for _, path := range indexes {
			harm(b, path)
		}
		b.start()
		b.checkLookups(0)
		b.stop()
	}
}

// FuzzRecovery overwrites part of a crashed directory with anything at all.
func FuzzRecovery(f *testing.F) {
	r := crashedWithHistory(f)
	paths := slices.DeleteFunc(r.fs.Paths(), func(path string) bool { return len(r.contents(path)) == 0 })
	for i := range paths {
		f.Add(uint8(i), uint32(8), []byte{0x7f, 0xff, 0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint32, junk []byte) {
		r.t = t
		b := r.branch(r.fs)
		path := paths[int(file)%len(paths)]
		data := b.contents(path)
		copy(data[int(at)%len(data):], junk[:min(len(junk), 512)])
		b.replace(path, data)
		b.intactOrLoud()
	})
}

// FuzzReplay gets past the checksums: whatever the manifest and the journal say, recovery gives an error or a log.
func FuzzReplay(f *testing.F) {
	r := started(f)
	r.produce(0, 100, 200)
	l := r.log(0)
	l.mu.Lock()
	f.Add(l.appendState(nil), uint32(l.segments[0].size()), int64(100), []byte(r.batch(0, 100)))
	l.mu.Unlock()
	r.stop()
	f.Fuzz(func(t *testing.T, state []byte, position uint32, end int64, data []byte) {
		e := &Engine{opts: Options{FS: fakedisk.New(1), Dirs: []string{"/"}}.withDefaults(), producers: l.store.engine.producers}
		e.memory.init(e)
		e.files.init(64, 1)
		s := newStore(e, 0)
		defer e.memory.pool.Close()
		defer s.release()
		rp := &replay{store: s, logs: map[uint64]*Log{}, segments: map[uint64]*segment{}}
		if rp.restore(map[uint64][]byte{stateKey(1): state}) != nil {
			return
		}
		if rp.ReplayBytes(journal.Bytes{Segment: 2, Position: int64(position), EndOffset: end, Data: data}) == nil && rp.logs[1].Durable() != rp.logs[1].End() {
			t.Error("a recovered log is not all durable")
		}
	})
}
