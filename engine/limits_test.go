package engine

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"penstock/engine/disk"
	"penstock/engine/disk/fakedisk"
)

// fill produces to a partition until the disk refuses.
func (r *rig) fill(p int32) {
	r.t.Helper()
	for range 2000 {
		if err := r.tryAppend(p, 1000<<r.rand.IntN(8)); errors.Is(err, ErrFull) {
			return
		} else if err != nil || !r.settle() {
			r.t.Fatal(err, r.log(p).Err())
		}
	}
	r.t.Fatal("the disk never filled")
}

func TestAFullDiskRefusesWritesAndResumesAfterADeletion(t *testing.T) {
	r := started(t)
	r.produce(1, 100)
	r.fill(0)
	if !r.checkpoint() {
		t.Fatal(r.log(0).Err())
	}
	if space, _ := r.fs.Space("/data"); space.Free < r.engine.stores[0].space.floor {
		t.Errorf("only %d bytes are free", space.Free)
	}
	r.cutPower()
	r.recoverAndVerify()
	r.log(0).Delete()
	delete(r.models, 0)
	r.eventually("writes resume", func() bool { return r.tryAppend(1, 150_000) == nil })
	r.settle()
	r.verify()
}

func TestRetentionWorksOnADiskThatSomethingElseHasFilled(t *testing.T) {
	r := started(t, quickRetention)
	r.produce(0, repeat(100_000, 100)...)
	r.checkpoint()
	r.produce(0, 9000)
	r.produce(1, 9000)
	r.eventually("there is ballast", func() bool { return len(r.files("ballast")) == 1 })
	r.confirmed()
	f, err := r.fs.Open("/stranger", disk.Write|disk.Create)
	space, _ := r.fs.Space("/")
	if err = errors.Join(err, f.Allocate(space.Free), f.Close()); err != nil {
		t.Fatal(err)
	}
	r.eventually("the ballast has gone", func() bool { return len(r.files("ballast")) == 0 })
	if err := r.tryAppend(1, 100); !errors.Is(err, ErrFull) {
		t.Fatalf("got %v", err)
	}
	r.verify()
	r.config.RetentionBytes = 1 << 20
	r.log(0)
	r.eventually("writes resume", func() bool { return r.tryAppend(1, 100) == nil })
	r.settle()
	r.cutPower()
	r.recoverAndVerify()
}

func TestManyLogsStayWithinTheirDescriptors(t *testing.T) {
	const descriptors, logs = filesPerStore + 8, 200
	r := started(t, func(r *rig) {
		r.opts.OpenFiles, r.config.SegmentBytes = descriptors, 12<<10
		r.fs.SetCapacity(1 << 30)
	})
	var most atomic.Int64
	fs := r.fs
	fs.SetHook(func(c fakedisk.Call) error {
		if open := int64(fs.OpenFiles()); c.Op == "Open" && open > most.Load() {
			most.Store(open)
		}
		return nil
	})
	stalled := make([]Span, logs)
	for round := range 3 {
		for p := range int32(logs) {
			r.append(p, 9000)
		}
		r.settle()
		r.checkpoint()
		for p := range int32(logs) {
			if round == 1 {
				if err := r.log(p).Read(&stalled[p], Read{Limit: r.log(p).Durable(), MaxBytes: 1 << 20, MayBlock: true}); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	r.verify()
	for p := range stalled {
		stalled[p].Release()
	}
	if most.Load() >= descriptors {
		t.Errorf("%d files were open before another, with a budget of %d", most.Load(), descriptors)
	}
}

func TestRunningOutOfDescriptorsPasses(t *testing.T) {
	r := started(t)
	r.produce(0, 100)
	var refused atomic.Int64
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Open" && refused.Add(1) < 3 {
			return syscall.EMFILE
		}
		return nil
	})
	r.produce(0, 2*testRun)
	r.verify()
}

func TestAnIdleLogHoldsNothingAndAnEmptyOneHasNoFiles(t *testing.T) {
	r := started(t)
	r.log(1)
	r.produce(0, repeat(5000, 100)...)
	r.checkpoint()
	r.goIdle()
	r.verify()
	r.goIdle()
	r.eventually("only the journal is open", func() bool {
		r.engine.housekeep()
		return r.fs.OpenFiles() == 1
	})
	if dirs, _ := r.engine.stores[0].listLogDirs(); len(dirs) != 1 || r.engine.memory.awake.Load() != 0 {
		t.Errorf("folders %v, and %d logs awake", dirs, r.engine.memory.awake.Load())
	}
	r.produce(0, 100)
	r.verify()
}

func TestASlowDiskHoldsProducersBackUntilItCatchesUp(t *testing.T) {
	r := started(t)
	slow := r.gate("WriteAt", logSuffix)
	eased := newSignal()
	for i := int32(0); !r.engine.Congested(eased.raise); i++ {
		if r.append(i%20, 10_000); i > 1000 {
			t.Fatal("never congested")
		}
	}
	if inUse := r.engine.memory.pool.InUse(); inUse > r.opts.TailBytes*5/4 {
		t.Errorf("%d bytes in use, with a budget of %d", inUse, r.opts.TailBytes)
	}
	close(slow.opened)
	<-eased
	r.settle()
	r.verify()
}

func TestTheJournalAndTheManifestStayBounded(t *testing.T) {
	r := started(t, withRetention, func(r *rig) { r.fs.SetCapacity(32 << 20) })
	for i := range int32(1200) {
		if r.produce(i%40, 10_000); i%40 == 0 {
			r.checkpoint()
		}
	}
	r.stop()
	for suffix, most := range map[string]int{"/journal/": 5 << 20, "/manifest/": 2 << 20} {
		size := 0
		for _, path := range r.fs.Paths() {
			if strings.Contains(path, suffix) {
				size += len(r.contents(path))
			}
		}
		if size > most {
			t.Errorf("%s holds %d bytes", suffix, size)
		}
	}
	r.recoverAndVerify()
}

func TestOneFailedDirectoryLeavesTheOtherServing(t *testing.T) {
	r := started(t, func(r *rig) {
		r.fs.SetCapacity(1 << 30)
		r.opts.Dirs, r.opts.JournalDirs = []string{"/a", "/b"}, []string{"/fast/a", "/fast/b"}
	})
	r.produce(0, 100)
	r.produce(1, 100)
	if a, b := r.log(0).store.dir, r.log(1).store.dir; a != "/a" || b != "/b" {
		t.Fatalf("the logs are in %s and %s", a, b)
	}
	r.fs.SetHook(func(c fakedisk.Call) error {
		if strings.HasPrefix(c.Path, "/fast/a/") {
			return syscall.EIO
		}
		return nil
	})
	r.append(0, 100)
	r.eventually("the first has failed", func() bool { return errors.Is(r.log(0).Err(), ErrOffline) })
	r.produceDespiteOthers(1)
	r.produceDespiteOthers(2)
	if len(r.engine.Failed()) != 0 {
		t.Error("the whole engine failed")
	}
	r.cutPower()
	r.opts.JournalDirs = []string{"/fast/b", "/fast/a"}
	if err := r.open(); err == nil || !strings.Contains(err.Error(), "penstock.journal.dirs") {
		t.Fatalf("swapped journals gave %v", err)
	}
	r.opts.Dirs = []string{"/b", "/a"}
	r.recoverAndVerify()
}
