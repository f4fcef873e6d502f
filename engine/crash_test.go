package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"penstock/engine/disk/fakedisk"
)

// workload goes through all that changes the disk: both ways to durability, rolls, checkpoints, retention and
// deletion. It returns early, and false, once the disk has failed.
func (r *rig) workload(steps int) bool {
	for step := range steps {
		for range 1 + r.rand.IntN(3) {
			size := []int{30, 900, 5000, 20_000, 3 * testRun}[r.rand.IntN(5)]
			if err := r.tryAppend(r.rand.Int32N(3), size); errors.Is(err, ErrOffline) {
				return false
			} else if err != nil {
				r.t.Fatal(err)
			}
		}
		if step%8 == 6 {
			doomed := r.engine.Log(LogID{Topic: [16]byte{2, byte(r.epoch), byte(step)}, Partition: 9}, "doomed", r.config)
			_, _ = doomed.Append(r.batch(9, 2*testRun), r.epoch, r.clock.Load())
			r.engine.Commit()
			r.settle()
			doomed.Delete()
		}
		if !r.settle() || step%5 == 4 && !r.checkpoint() {
			return false
		}
	}
	return true
}

func withRetention(r *rig) {
	quickRetention(r)
	r.config.SegmentBytes, r.config.RetentionBytes = 120<<10, 200<<10
}

// atCall has fault decide the nth call that changes the disk, and reports later whether it came to that.
func (r *rig) atCall(n int64, fault func(fakedisk.Call) error) (reached func() bool) {
	var calls atomic.Int64
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Mutates && calls.Add(1) == n {
			return fault(c)
		}
		return nil
	})
	return func() bool { return calls.Load() >= n }
}

// liveUntil runs an engine from start to stop, and reports whether end cut it short at the nth call.
func (r *rig) liveUntil(n int64, steps int, end func(*fakedisk.FS) *fakedisk.FS) bool {
	fs := r.fs
	var after atomic.Pointer[fakedisk.FS]
	r.atCall(n, func(fakedisk.Call) error {
		after.Store(end(fs))
		return nil
	})
	if err := r.open(); err == nil {
		r.forgetLost()
		r.workload(steps)
		r.abandon()
	} else if !errors.Is(err, fakedisk.ErrCrashed) {
		r.t.Fatal(err)
	}
	if after.Load() == nil {
		fs.SetHook(nil)
		return false
	}
	r.fs = after.Load()
	return true
}

// forgetLost brings the model into line after a recovery, without the reads of verify, which a crash could fail.
func (r *rig) forgetLost() {
	for _, l := range r.engine.Logs() {
		if l.topic == "doomed" {
			l.Delete()
		}
	}
	delete(r.models, 9)
	for p, m := range r.models {
		if m.before != nil && m.undone(r.log(p)) {
			*m = *m.before
		}
		m.before = nil
		for end := max(r.log(p).End(), m.acked); m.end() > end; {
			m.batches = m.batches[:len(m.batches)-1]
		}
	}
}

func (r *rig) recoverAndVerify() {
	r.t.Helper()
	r.start()
	r.forgetLost()
	r.verify()
}

func TestCrashAtEveryCall(t *testing.T) {
	ends := map[string]func(*fakedisk.FS) *fakedisk.FS{"power cut": (*fakedisk.FS).Crash, "kill": (*fakedisk.FS).Kill}
	for name, end := range ends {
		for _, buffered := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, buffered=%t", name, buffered), func(t *testing.T) {
				t.Parallel()
				n := int64(1)
				for ; crashOnce(t, n, buffered, end); n++ {
				}
				if n < 150 {
					t.Fatalf("the workload made only %d calls", n)
				}
			})
		}
	}
}

// crashOnce ends a first life at its nth call and a second somewhere in or after its recovery.
// What a third then serves must outlast a power cut too.
func crashOnce(t *testing.T, n int64, buffered bool, end func(*fakedisk.FS) *fakedisk.FS) (crashed bool) {
	defer func() {
		if t.Failed() {
			t.Logf("the first crash was at call %d", n)
		}
	}()
	r := newRig(t, uint64(n), withRetention)
	r.opts.Buffered = buffered
	crashed = r.liveUntil(n, 16, end)
	r.liveUntil(1+r.rand.Int64N(60), 5, end)
	r.recoverAndVerify()
	r.cutPower()
	r.recoverAndVerify()
	r.stop()
	r.fs, r.models = nil, nil // The test's cleanup would keep every disk in memory.
	return crashed
}

func TestWithoutSyncsAKillLosesNothingAndAPowerCutOnlyTheEnd(t *testing.T) {
	for seed := range uint64(40) {
		r := newRig(t, seed)
		r.opts.NoSync = true
		r.liveUntil(20+r.rand.Int64N(150), 16, (*fakedisk.FS).Kill)
		r.recoverAndVerify()
		r.workload(8)
		r.cutPower()
		for _, m := range r.models {
			m.acked = 0
		}
		r.recoverAndVerify()
		r.workload(3)
		r.kill()
		r.recoverAndVerify()
		r.stop()
	}
}

func TestIOErrorAtEveryCall(t *testing.T) {
	t.Parallel()
	for n, reached := int64(1), true; reached; n++ {
		r := newRig(t, uint64(n), withRetention)
		r.opts.Buffered = n%2 == 0
		hit := r.atCall(n, func(fakedisk.Call) error { return syscall.EIO })
		if r.open() == nil {
			r.workload(10)
		}
		r.abandon()
		reached = hit()
		r.kill() // The cache is kept, with whatever a failed sync left in it.
		r.recoverAndVerify()
		r.checkpoint()
		r.cutPower()
		r.recoverAndVerify()
		r.stop()
		r.fs, r.models = nil, nil
	}
}

func TestNoSpaceAtEveryCallPasses(t *testing.T) {
	t.Parallel()
	for first := range int64(8) {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			r := started(t, withRetention)
			var calls atomic.Int64
			r.fs.SetHook(func(c fakedisk.Call) error {
				if c.Mutates && c.Op != "Sync" && calls.Add(1)%8 == first && calls.Load() < 200 {
					return syscall.ENOSPC
				}
				return nil
			})
			if !r.workload(10) {
				t.Fatal(r.log(0).Err())
			}
			r.cutPower()
			r.recoverAndVerify()
			r.stop()
		})
	}
}

func TestAFailedSyncIsNeverRetried(t *testing.T) {
	for suffix, size := range map[string]int{".journal": 100, ".log": 2 * testRun} {
		r := started(t)
		r.produce(0, 100)
		r.confirmed()
		var syncs atomic.Int64
		r.fs.SetHook(func(c fakedisk.Call) error {
			if c.Op == "Sync" && strings.HasSuffix(c.Path, suffix) && syncs.Add(1) == 1 {
				return syscall.ENOSPC // Even an error that would pass on a write.
			}
			return nil
		})
		before := r.log(0).Durable()
		r.append(0, size)
		if r.settle() {
			t.Fatalf("%s: a batch was acknowledged after a failed sync", suffix)
		}
		if err := <-r.engine.Failed(); !errors.Is(err, ErrOffline) || r.log(0).Durable() != before || syncs.Load() != 1 {
			t.Errorf("%s: %v, durable at %d and not %d, after %d syncs", suffix, err, r.log(0).Durable(), before, syncs.Load())
		}
	}
}

func TestAnAppendDuringASyncIsNotCreditedToIt(t *testing.T) {
	for suffix, size := range map[string]int{".journal": 100, ".log": 2 * testRun} {
		r := started(t)
		first := r.gate("Sync", suffix)
		r.append(0, size)
		<-first.reached
		end := r.log(0).End()
		r.append(0, size)
		if got := r.log(0).Durable(); got != 0 {
			t.Errorf("%s: durable at %d before any sync has returned", suffix, got)
		}
		second := r.gate("Sync", suffix)
		close(first.opened)
		<-second.reached
		r.eventually("the first batch is durable", func() bool { return r.log(0).Durable() > 0 })
		if got := r.log(0).Durable(); got != end {
			t.Errorf("%s: durable at %d after the first sync, want %d", suffix, got, end)
		}
		r.fs = r.fs.Crash()
		close(second.opened)
		r.abandon()
		r.recoverAndVerify()
	}
}

func TestASlowLongRunHoldsBackItsOwnLogOnly(t *testing.T) {
	r := started(t)
	slow := r.gate("Sync", ".log")
	r.append(0, 2*testRun)
	<-slow.reached
	r.append(0, 100)
	r.append(1, 100)
	r.eventually("the other log is durable", func() bool { return r.log(1).Durable() > 0 })
	if got := r.log(0).Durable(); got != 0 {
		t.Errorf("durable at %d, beyond a run that is not synced", got)
	}
	r.fs = r.fs.Crash()
	close(slow.opened)
	r.abandon()
	r.recoverAndVerify()
}

// A torn write can damage a whole block, so one that holds synced bytes must never be written.
func TestNoBlockOfASegmentIsWrittenTwice(t *testing.T) {
	r := started(t)
	var next atomic.Int64
	r.config.SegmentBytes = 1 << 30
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "WriteAt" && strings.HasSuffix(c.Path, logSuffix) {
			if want := next.Swap(c.At + c.Length); c.At != want {
				t.Errorf("wrote at %d, want %d", c.At, want)
			}
		}
		return nil
	})
	for range 10 {
		r.produce(0, 100, 5000, 2*testRun, 700)
		r.checkpoint()
	}
	if next.Load() == 0 {
		t.Error("nothing was written")
	}
	r.cutPower()
	r.recoverAndVerify()
}

// A clean stop does write the last partial block, which the next life writes again.
func TestACrashWhileRewritingTheBlockOfACleanStop(t *testing.T) {
	for n := range int64(30) {
		r := newRig(t, uint64(n))
		r.start()
		r.produce(0, 5000, 300)
		r.stop()
		r.liveUntil(n+1, 5, (*fakedisk.FS).Crash)
		r.recoverAndVerify()
		r.stop()
	}
}

func TestRecoveryWritesOutAJournalThatIsLargerThanMemory(t *testing.T) {
	r := started(t, func(r *rig) { r.fs.SetCapacity(1 << 30) })
	r.config.SegmentBytes = 1 << 30
	for i := range int32(400) {
		r.produce(i%7, 20_000)
	}
	for p := range int32(7) {
		r.produce(p, 2*testRun) // Writing out must not trim these from the files.
	}
	r.cutPower()
	r.start()
	if inUse := r.engine.memory.pool.InUse(); inUse > 2*r.opts.TailBytes {
		t.Errorf("%d bytes of tail after recovery, with a budget of %d", inUse, r.opts.TailBytes)
	}
	r.verify()
}
