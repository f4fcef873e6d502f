package engine

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
)

// checkLookups compares reads and lookups by time with a walk over the model.
func (r *rig) checkLookups(p int32) {
	r.t.Helper()
	m, l := r.model(p), r.log(p)
	kept := slices.DeleteFunc(slices.Clone(m.batches), func(b batch.Batch) bool { return b.LastOffset() < m.start })
	for range 150 {
		i := r.rand.IntN(len(kept))
		first, limit := kept[i], kept[i+r.rand.IntN(len(kept)-i)].LastOffset()+1
		ask := Read{Offset: first.LastOffset(), Limit: limit, MaxBytes: 1 << r.rand.IntN(19), AtLeastOne: r.rand.IntN(2) == 0}
		got, err := read(l, ask)
		least := first.Size()
		if !ask.AtLeastOne && least > ask.MaxBytes {
			least = 0
		}
		if err != nil || !bytes.HasPrefix(m.between(ask.Offset, limit), got) || len(got) < least || len(got) > max(ask.MaxBytes, least) {
			r.t.Fatalf("%+v gave %d bytes, %v; its first batch has %d", ask, len(got), err, first.Size())
		}

		timestamp := first.MaxTimestamp() + r.rand.Int64N(3) - 1
		want, wantOK := m.findTime(timestamp, limit)
		if found, ok, err := l.FindTime(timestamp, limit); err != nil || ok != wantOK || ok && found != want {
			r.t.Fatalf("time %d below %d gave %+v, %t, %v; want %+v, %t", timestamp, limit, found, ok, err, want, wantOK)
		}
		want, _ = m.findTime(m.latestTime(limit), limit)
		if found, _, err := l.FindLatestTime(limit); err != nil || found != want {
			r.t.Fatalf("the latest time below %d gave %+v, %v; want %+v", limit, found, err, want)
		}
	}
}

// records returns those from the model's start to a limit.
func (m *model) records(limit int64) (all []Found) {
	for _, b := range m.batches {
		_ = b.EachTime(func(offset, at int64) bool {
			if offset >= m.start && offset < limit {
				all = append(all, Found{Offset: offset, Timestamp: at, LeaderEpoch: b.LeaderEpoch()})
			}
			return true
		})
	}
	return all
}

func (m *model) findTime(timestamp, limit int64) (Found, bool) {
	for _, record := range m.records(limit) {
		if record.Timestamp >= timestamp {
			return record, true
		}
	}
	return Found{}, false
}

func (m *model) latestTime(limit int64) (latest int64) {
	for _, record := range m.records(limit) {
		latest = max(latest, record.Timestamp)
	}
	return latest
}

func TestReadsAgreeWithAWalkWhereverTheBytesAre(t *testing.T) {
	t.Parallel()
	for seed, segmentBytes := range []int64{60 << 10, 500 << 10, 1 << 30} {
		r := newRig(t, uint64(seed))
		r.config.SegmentBytes = segmentBytes
		r.start()
		for _, end := range []func(){r.stop, r.kill, r.cutPower} {
			for range 150 {
				r.clock.Add(20)
				r.append(0, []int{10, 10, 300, 300, 4000, 9000, 40_000}[r.rand.IntN(7)])
			}
			r.settle()
			r.checkLookups(0)
			r.checkpoint()
			r.checkLookups(0)
			r.produce(0, 100, 5000)
			end()
			r.fs.SetCold(true)
			r.start()
			r.checkLookups(0)
		}
	}
}

func TestReadsAtTheEdges(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	l, end := r.log(0), r.model(0).end()
	for offset, want := range map[int64]error{-1: ErrOutOfRange, end: nil, end + 1: ErrOutOfRange} {
		if got, err := read(l, Read{Offset: offset, Limit: end, MaxBytes: 1000}); len(got) != 0 || !errors.Is(err, want) {
			t.Errorf("offset %d gave %d bytes, %v; want %v", offset, len(got), err, want)
		}
	}
	if got, err := read(l, Read{Limit: 0, MaxBytes: 1000}); len(got) != 0 || err != nil {
		t.Errorf("a read at the limit gave %d bytes, %v", len(got), err)
	}
}

func TestACutLargeBatchIsNotSent(t *testing.T) {
	r := started(t)
	r.produce(0, 30_000, 30_000)
	var span Span
	defer span.Release()
	if err := r.log(0).Read(&span, Read{Limit: r.log(0).End(), MaxBytes: 50_000}); err != nil {
		t.Fatal(err)
	}
	if want := r.model(0).batches[0].Size(); span.Len() != want || !span.More() {
		t.Errorf("got %d bytes, more=%t; want %d", span.Len(), span.More(), want)
	}
}

func TestAReadThatMayNotBlockNeverWaitsForTheDisk(t *testing.T) {
	r := started(t)
	r.produce(0, repeat(9000, 40)...)
	r.stop()
	r.fs.SetCold(true)
	r.start()
	var blocking atomic.Int64
	r.fs.SetHook(func(c fakedisk.Call) error {
		if strings.Contains(c.Path, "orders") && c.Op != "ReadCached" {
			blocking.Add(1)
		}
		return nil
	})
	var span Span
	if err := r.log(0).Read(&span, Read{Limit: 10, MaxBytes: 1 << 20}); !errors.Is(err, ErrCold) || blocking.Load() != 0 {
		t.Errorf("got %v, after %d calls that may block", err, blocking.Load())
	}
}

func TestAStalledSpanHoldsNoMemoryAndGoesOnFromTheFile(t *testing.T) {
	r := started(t)
	r.produce(0, 20_000, 20_000, 20_000)
	var span Span
	defer span.Release()
	if err := r.log(0).Read(&span, Read{Limit: r.log(0).End(), MaxBytes: 1 << 20}); err != nil {
		t.Fatal(err)
	}
	want := r.model(0).between(0, r.log(0).End())
	if _, all := span.Borrow(nil); !all {
		t.Error("the newest bytes are not in memory")
	}
	span.Advance(10)
	r.goIdle()
	if got, err := drain(&span); err != nil || !bytes.Equal(got, want[10:]) {
		t.Errorf("got %d bytes, %v; want %d", len(got), err, len(want)-10)
	}
}

// goIdle lets time pass until the engine holds no chunk, reader or mapping.
func (r *rig) goIdle() {
	r.t.Helper()
	r.eventually("the engine is idle", func() bool {
		r.engine.housekeep()
		return r.engine.memory.pool.InUse() == 0 && r.fs.Mappings() == 0
	})
}

func TestASpanOutlivesItsSegment(t *testing.T) {
	for name, drop := range map[string]func(*rig){
		"deletion":  func(r *rig) { r.log(0).Delete() },
		"retention": func(r *rig) { r.config.RetentionBytes = 0; r.log(0) },
	} {
		r := started(t, quickRetention)
		r.produce(0, repeat(20_000, 30)...)
		var span Span
		if err := r.log(0).Read(&span, Read{Limit: r.log(0).End(), MaxBytes: 1 << 20, MayBlock: true}); err != nil {
			t.Fatal(err)
		}
		r.checkpoint()
		length := span.Len()
		drop(r)
		r.eventually("the other segments are gone", func() bool { return len(r.files(logSuffix)) <= 1 })
		if got, err := drain(&span); err != nil || !bytes.Equal(got, r.model(0).between(0, 1000)[:length]) {
			t.Errorf("%s: got %d bytes of %d, %v", name, len(got), length, err)
		}
		span.Release()
		r.eventually("the last segment is gone", func() bool { return len(r.files(logSuffix)) == 0 })
		r.stop()
	}
}

func TestReadersBesideAppendsRetentionAndEviction(t *testing.T) {
	r := started(t, withRetention, func(r *rig) { r.opts.OpenFiles, r.opts.TailBytes = filesPerStore+4, 256<<10 })
	var done atomic.Bool
	var readers sync.WaitGroup
	for i := range int32(6) {
		l := r.log(i % 3)
		readers.Go(func() {
			for lag := int64(0); !done.Load(); lag = (lag + 7) % 60 {
				offset := max(l.Durable()-lag, 0)
				got, err := read(l, Read{Offset: offset, Limit: l.Durable(), MaxBytes: 1 << 20})
				if err != nil && !errors.Is(err, ErrOutOfRange) {
					t.Error(err)
				}
				for b := batch.Batch(got); len(b) > 0; b = b[b.Size():] {
					if err := b[:b.Size()].CheckCRC(); err != nil || b.LastOffset() < offset {
						t.Errorf("offset %d: got the batch at %d, %v", offset, b.BaseOffset(), err)
					}
				}
			}
		})
	}
	for range 300 {
		r.append(r.rand.Int32N(3), 100<<r.rand.IntN(10))
		if r.rand.IntN(20) == 0 {
			r.settle()
			r.engine.housekeep()
		}
	}
	r.settle()
	done.Store(true)
	readers.Wait()
	r.verify()
	r.stop()
}

func TestEpochs(t *testing.T) {
	r := started(t)
	var starts []int64
	for _, epoch := range []int32{2, 5, 6} {
		r.epoch, starts = epoch, append(starts, r.model(0).end())
		r.produce(0, 100, 100)
	}
	end := r.model(0).end()
	for _, restart := range []func(){func() {}, func() { r.kill(); r.start() }, func() { r.stop(); r.start() }} {
		restart()
		for ask, want := range map[int32][2]int64{1: {1, 0}, 2: {2, starts[1]}, 4: {2, starts[1]}, 5: {5, starts[2]}, 9: {6, end}} {
			if nearest, at, _ := r.log(0).EpochEnd(ask); [2]int64{int64(nearest), at} != want {
				t.Errorf("epoch %d gave %d, %d; want %v", ask, nearest, at, want)
			}
		}
		var got []int32
		for _, offset := range []int64{0, starts[1] - 1, starts[1], end - 1, end} {
			epoch, _ := r.log(0).EpochAt(offset)
			got = append(got, epoch)
		}
		if want := []int32{2, 2, 5, 6, -1}; !slices.Equal(got, want) {
			t.Errorf("epochs by offset are %v, want %v", got, want)
		}
	}
}
