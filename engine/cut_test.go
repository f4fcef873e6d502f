package engine

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
	"penstock/engine/index"
)

func TestReadersBesideCutsSeeNoDamage(t *testing.T) {
	t.Parallel()
	r := started(t, asReplica, quickRetention, func(r *rig) {
		r.opts.OpenFiles, r.opts.TailBytes, r.opts.ScrubInterval = filesPerStore+4, 256<<10, 1
		r.config.SegmentBytes = 300 << 10
		r.fs.SetCapacity(1 << 30)
	})
	l := r.log(0)
	var done atomic.Bool
	var readers sync.WaitGroup
	for _, look := range []func(offset int64) ([]byte, error){
		func(offset int64) ([]byte, error) {
			return read(l, Read{Offset: offset, Limit: l.Durable(), MaxBytes: 1 << 20})
		},
		func(offset int64) ([]byte, error) { c := l.Cursor(offset); return next(&c, 50_000) },
		func(offset int64) ([]byte, error) {
			l.Suspect(offset)
			_, _, err := l.FindLatestTime(offset)
			return nil, err
		},
	} {
		readers.Go(func() {
			for lag := int64(0); !done.Load(); lag = (lag + 7) % 150 {
				got, err := look(max(l.Durable()-lag, 0))
				if err != nil && !errors.Is(err, ErrOutOfRange) && !errors.Is(err, errCut) {
					t.Error(err)
					return
				}
				for b := batch.Batch(got); len(b) > 0; b = b[b.Size():] {
					if err := b.CheckCRC(); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	defer readers.Wait()
	defer done.Store(true)
	for range 40 {
		r.epoch++
		r.clock.Add(10)
		for range 40 {
			r.append(0, 200<<r.rand.IntN(8))
		}
		if r.settle(); r.rand.IntN(2) == 0 {
			r.checkpoint()
			r.engine.housekeep()
		}
		if n := len(r.model(0).batches); !r.truncate(0, n-1-r.rand.IntN(min(n, 70))) {
			t.Fatal(l.Err())
		}
	}
	r.verify()
}

// A reader is held just before it opens a file. Meanwhile the segment is cut, and its name goes to another.
func TestAReaderNeverTakesALaterSegmentOfTheSameNameForItsOwn(t *testing.T) {
	r := started(t, asReplica)
	r.produce(0, repeat(9000, 4)...)
	r.stop()
	r.start()
	l := r.log(0)
	s, old := l.segments[0].retain(), slices.Clone(r.model(0).batches[0])
	defer s.release()
	var opens atomic.Int64
	reached, resume := newSignal(), make(chan struct{})
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Open" && strings.HasSuffix(c.Path, logSuffix) && opens.Add(1) == 1 {
			reached.raise()
			<-resume
		}
		return nil
	})
	got, result := make([]byte, len(old)), make(chan error)
	go func() { result <- s.readAt(got, 0, true) }()
	<-reached
	r.truncate(0, 0)
	r.produce(0, 2*testRun)
	for range 2 { // The cut itself opened the old file.
		r.engine.files.closeUnused()
	}
	close(resume)
	if err := <-result; !errors.Is(err, errCut) && !bytes.Equal(got, old) {
		t.Errorf("read other bytes, with error %v", err)
	}
}

func TestAScrubThatACutOvertakesFindsNoDamage(t *testing.T) {
	r := started(t, asReplica)
	r.produce(0, repeat(100, 10)...)
	l := r.log(0)
	s := l.segments[0].retain()
	defer s.release()
	r.truncate(0, 5)
	// As if it had read this batch's header before the cut, and now finds another epoch at its offset.
	if err := s.corrupt(s.size(), errors.New("wrong epoch")); !errors.Is(err, errCut) {
		t.Errorf("beyond the cut: %v", err)
	}
	if _, damage := errors.AsType[*CorruptError](s.corrupt(s.size()-1, errors.New("wrong epoch"))); !damage {
		t.Error("damage before the cut is excused")
	}
}

func TestAFileThatWaitsForItsLastReaderIsNotMistakenForItsSuccessor(t *testing.T) {
	r := withHistory(t, 1)
	var stalled Span
	if err := r.log(0).Read(&stalled, Read{Limit: r.log(0).End(), MaxBytes: 1 << 20, MayBlock: true}); err != nil {
		t.Fatal(err)
	}
	old := r.model(0).between(0, 1000)[:stalled.Len()]
	r.advanceStart(0, r.offsetOf(11))
	r.truncate(0, 0)
	r.produce(0, 2*testRun)
	r.checkpoint()
	if got, err := drain(&stalled); err == nil && !bytes.Equal(got, old) {
		t.Error("the stalled reader got other bytes")
	}
	stalled.Release()
	r.stop()
	r.recoverAndVerify()
}

func TestACutAtAnyOffsetLeavesWholeBatches(t *testing.T) {
	r := started(t, asReplica)
	l := r.log(0)
	var copies []byte
	for _, base := range []int64{0, 10, 20} { // Each has three records, and then a gap.
		var builder batch.Builder
		for range 3 {
			builder.Add(batch.Record{Timestamp: epoch0 + base, Value: make([]byte, 2000)})
		}
		b := builder.Build(batch.Options{})
		b.SetBaseOffset(base)
		b.SetLeaderEpoch(int32(base / 10))
		copies = append(copies, b...)
	}
	for offset, want := range map[int64]struct {
		end     int64
		batches int
	}{1: {0, 0}, 3: {3, 1}, 7: {7, 1}, 10: {10, 1}, 12: {10, 1}, 20: {20, 2}, 22: {20, 2}, 23: {23, 3}, 99: {23, 3}} {
		r.cut(0, func(l *Log, done func()) { l.Truncate(0, done) })
		if err := l.Replicate(copies, 2, epoch0); err != nil {
			t.Fatal(err)
		}
		r.cut(0, func(l *Log, done func()) { l.Truncate(offset, done) })
		got, err := read(l, Read{Limit: l.End(), MaxBytes: 1 << 20})
		if err != nil || l.End() != want.end || !bytes.Equal(got, copies[:len(copies)/3*want.batches]) || int(l.LastEpoch()) != want.batches-1 {
			t.Errorf("a cut at %d left %d bytes to offset %d, in epoch %d, %v; want %+v", offset, len(got), l.End(), l.LastEpoch(), err, want)
		}
		for _, s := range l.segments {
			if err := s.scrub(index.Entry{Offset: s.base}, s.durableMark(), s.size()); err != nil {
				t.Errorf("a cut at %d: %v", offset, err)
			}
		}
	}
}

func TestLookupsAgreeWithAWalkAfterCutsAndStarts(t *testing.T) {
	t.Parallel()
	r := started(t, asReplica, func(r *rig) { r.config.SegmentBytes = 400 << 10 })
	m := r.model(0)
	for _, end := range []func(){r.stop, r.kill, r.cutPower} {
		for range 150 {
			r.clock.Add(-5) // So the latest records are those that get deleted.
			r.append(0, []int{10, 300, 4000, 9000}[r.rand.IntN(4)])
		}
		r.settle()
		r.checkpoint()
		r.truncate(0, len(m.batches)-30)
		r.produce(0, 100, 5000)
		r.checkLookups(0)
		i := len(m.batches) - 80
		i += slices.IndexFunc(m.batches[i:], func(b batch.Batch) bool { return b.Count() == 3 })
		start := m.batches[i].LastOffset()
		r.advanceStart(0, start)
		r.checkLookups(0)
		end()
		r.start()
		if _, err := read(r.log(0), Read{Offset: start - 1, Limit: m.end()}); !errors.Is(err, ErrOutOfRange) || r.log(0).Start() != start {
			t.Fatalf("the log starts at %d and not %d; a read before that gave %v", r.log(0).Start(), start, err)
		}
		r.checkLookups(0)
	}
}

func TestACutIsAnsweredWhenItsDirectoryHasFailed(t *testing.T) {
	r := withHistory(t, 1)
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Sync" {
			return syscall.EIO
		}
		return nil
	})
	r.append(0, 100)
	for _, keep := range []int{10, 5} { // The first waits for the append, and the second comes after the failure.
		if r.truncate(0, keep) {
			t.Error("the log has not failed")
		}
	}
}

func TestACutThatFindsTheDiskFullLetsADeletionMakeRoom(t *testing.T) {
	r := withHistory(t, 1)
	r.produce(1, 2*testRun)
	doomed := r.log(1)
	refused := newSignal()
	var room atomic.Bool
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Remove" && c.Path == doomed.dir() {
			room.Store(true)
		}
		if c.Op == "WriteAt" && strings.HasSuffix(c.Path, logSuffix) && !room.Load() {
			refused.raise()
			return syscall.ENOSPC
		}
		return nil
	})
	delete(r.models, 1)
	go func() { <-refused; doomed.Delete() }()
	if !r.truncate(0, 13) {
		t.Fatal(r.log(0).Err())
	}
	r.verify()
}

// holdCut leaves a cut waiting, as if its log's last round were slow.
func (r *rig) holdCut() *store {
	s := r.engine.stores[0]
	l := &Log{store: s}
	l.end.Store(1)
	s.request(&cut{log: l})
	return s
}

func TestACheckpointThatGivesWayForgetsNoDeletion(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	r.produce(1, 100)
	r.log(1).Delete()
	delete(r.models, 1)
	s := r.engine.stores[0]
	r.eventually("its files are gone", func() bool { return len(s.reaper.goneLogs()) == 1 })
	r.holdCut()
	if err := s.checkpoint(); err != nil { // The checkpointer itself gives way, and so is not writing.
		t.Fatal(err)
	}
	r.cutPower()
	if r.start(); len(r.engine.Logs()) != 1 {
		t.Error("the deleted log is back")
	}
}

func TestCutsDoNotPutOffACheckpointForEver(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	s := r.holdCut()
	s.checkpointDue.Store(true)
	r.eventually("it has given way", func() bool { return s.givesWayUntil.Load() > 0 })
	r.engine.seconds.Add(maxGiveWaySeconds)
	r.checkpoint()
}

func TestARestartedEmptyLogOutlastsTheRewritingOfTheManifest(t *testing.T) {
	r := started(t, asReplica)
	r.restart(0, 500)
	for offset := int64(1); slices.Contains(r.fs.Paths(), "/data/manifest/values-1"); offset++ {
		if r.restart(1, offset); offset > 5000 {
			t.Fatal("the manifest grows without bound")
		}
	}
	r.cutPower()
	r.recoverAndVerify()
	r.produce(0, 100)
}

func TestALogMadeAgainElsewherePrevailsOverOneWhoseDirectoryFailed(t *testing.T) {
	r := withHistory(t, 1, twoDirs)
	old := r.log(0)
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Mutates && strings.HasPrefix(c.Path, old.Dir()) {
			return syscall.EIO
		}
		return nil
	})
	r.append(0, 100)
	r.settle()
	for range 2 { // The last one must prevail over a log that it never met.
		if !r.refill(0) {
			t.Fatal(r.log(0).Err())
		}
	}
	r.cutPower()
	r.recoverAndVerify()
	r.stop()
	if !slices.ContainsFunc(r.files(logSuffix), func(path string) bool { return strings.HasPrefix(path, old.dir()+asideSuffix) }) {
		t.Errorf("the old log is not set aside: %v", r.fs.Paths())
	}
}

func TestUnrelatedLogsOfOnePartitionStopTheStart(t *testing.T) {
	r := newRig(t, 1, twoDirs)
	both := r.opts.Dirs
	for i := range both {
		r.opts.Dirs, r.models = both[i:i+1], map[int32]*model{}
		r.start()
		r.produce(int32(5+i), repeat(100, i)...) // The serials then differ.
		r.produce(0, 100)
		r.stop()
	}
	r.opts.Dirs = both
	if err := r.open(); err == nil || !strings.Contains(err.Error(), "hold the same partition") {
		t.Errorf("got %v", err)
	}
}
