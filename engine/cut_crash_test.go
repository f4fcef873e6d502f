package engine

import (
	"bytes"
	"sync/atomic"
	"syscall"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
)

// withHistory starts a replica whose first log has 15 batches: in checkpointed segments, a long run and the journal.
func withHistory(t testing.TB, seed uint64, change ...func(*rig)) *rig {
	r := newRig(t, seed, append(change, asReplica)...)
	r.config.SegmentBytes = 80 << 10
	r.start()
	r.append(0, repeat(15_000, 9)...)
	r.produce(1, 100)
	r.checkpoint()
	r.produce(0, 100, 2*testRun, 300, 15_000, 700, 100)
	return r
}

func twoDirs(r *rig) {
	r.fs.SetCapacity(48 << 20)
	r.opts.Dirs = []string{"/a", "/b"}
}

func (r *rig) offsetOf(batch int) int64 { return r.model(0).batches[batch].BaseOffset() }

// changes are done to the log of withHistory.
var changes = map[string]func(*rig) bool{
	"truncate in the journal":    func(r *rig) bool { return r.tryAppend(0, 5000) == nil && r.truncate(0, 13) },
	"truncate across segments":   func(r *rig) bool { return r.truncate(0, 2) },
	"truncate all":               func(r *rig) bool { return r.truncate(0, 0) },
	"truncate committed records": func(r *rig) bool { r.log(0).SetCommitted(r.offsetOf(14)); return r.truncate(0, 7) },
	"truncate below the start":   func(r *rig) bool { return r.advanceStart(0, r.offsetOf(7)) && r.truncate(0, 3) },
	"restart beyond the end":     func(r *rig) bool { return r.restart(0, 1000) },
	"restart below the start":    func(r *rig) bool { return r.advanceStart(0, r.offsetOf(11)) && r.restart(0, 2) },
	"advance into the journal":   func(r *rig) bool { return r.advanceStart(0, r.offsetOf(13)+1) },
	"advance to the end":         func(r *rig) bool { return r.advanceStart(0, r.model(0).end()) },
	"set aside and make again":   func(r *rig) bool { return r.refill(0) && r.checkpoint() },
}

func TestAFaultAtEveryCallOfAChange(t *testing.T) {
	for name, change := range changes {
		for fault, end := range map[string]func(*fakedisk.FS) *fakedisk.FS{
			"power cut": (*fakedisk.FS).Crash, "kill": (*fakedisk.FS).Kill, "EIO": nil,
		} {
			t.Run(name+", "+fault, func(t *testing.T) {
				t.Parallel()
				n := int64(1)
				for ; faultOnce(t, n, change, end); n++ {
				}
				if n < 10 {
					t.Fatalf("the change made only %d calls", n)
				}
			})
		}
	}
}

// faultOnce ends the disk's life at the nth call of a change and the appends after it, or with no end fails that call.
// The recovered log then takes appends, which reuse the names of dropped files, and must outlast a power cut.
func faultOnce(t *testing.T, n int64, change func(*rig) bool, end func(*fakedisk.FS) *fakedisk.FS) (reached bool) {
	defer func() {
		if t.Failed() {
			t.Logf("the fault was at call %d", n)
		}
	}()
	r := withHistory(t, uint64(n), twoDirs, func(r *rig) { r.opts.Buffered = n%2 == 0 })
	fs := r.fs
	var after atomic.Pointer[fakedisk.FS]
	hit := r.atCall(n, func(fakedisk.Call) error {
		if end == nil {
			return syscall.EIO
		}
		after.Store(end(fs))
		return nil
	})
	if change(r) && r.tryAppend(0, 2*testRun) == nil {
		r.settle()
	}
	reached = hit()
	next := fs.Kill()
	r.abandon()
	if r.fs = after.Load(); r.fs == nil {
		r.fs = next
	}
	r.recoverAndVerify()
	r.produce(0, 15_000, 2*testRun, 100)
	r.cutPower()
	r.recoverAndVerify()
	r.stop()
	r.fs, r.models = nil, nil
	return reached
}

func TestNoSpaceDuringAChangePasses(t *testing.T) {
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for first := range int64(6) {
				r := withHistory(t, uint64(first))
				var calls atomic.Int64
				r.fs.SetHook(func(c fakedisk.Call) error {
					if c.Mutates && c.Op != "Sync" && calls.Add(1)%6 == first && calls.Load() < 40 {
						return syscall.ENOSPC
					}
					return nil
				})
				if !change(r) {
					t.Fatal(r.log(0).Err())
				}
				r.produce(0, 2*testRun)
				r.cutPower()
				r.recoverAndVerify()
				r.stop()
			}
		})
	}
}

func TestWithoutSyncsAChangeOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	for name, change := range changes {
		for seed := range uint64(5) {
			r := withHistory(t, seed, func(r *rig) { r.opts.NoSync = true })
			if !change(r) {
				t.Fatal(name, r.log(0).Err())
			}
			r.produce(0, 100, 9000)
			r.log(0).SetCommitted(r.log(0).End())
			r.cutPower()
			r.model(0).acked, r.model(1).acked = r.model(0).start, 0
			r.recoverAndVerify()
			r.produce(0, 100)
			r.stop()
		}
	}
}

func TestALossyCutKeepsItsBytesAsideThroughAnyCrash(t *testing.T) {
	t.Parallel()
	for n, reached := int64(1), true; reached; n++ {
		r := withHistory(t, uint64(n))
		fs, doomed := r.fs, r.model(0).batches[2:]
		r.log(0).SetCommitted(r.log(0).End())
		var after atomic.Pointer[fakedisk.FS]
		hit := r.atCall(n, func(fakedisk.Call) error { after.Store(fs.Crash()); return nil })
		r.truncate(0, 2)
		r.cutPower()
		if reached = hit(); after.Load() != nil {
			r.fs = after.Load()
		}
		if r.recoverAndVerify(); len(r.model(0).batches) == 2 {
			r.checkKeptAside(doomed)
		}
		r.stop()
	}
}

func TestASecondLossyCutKeepsWhatTheFirstSetAside(t *testing.T) {
	r := withHistory(t, 1)
	var doomed []batch.Batch
	for range 2 {
		doomed = append(doomed, r.model(0).batches...)
		r.log(0).SetCommitted(r.log(0).End())
		r.truncate(0, 0)
		r.produce(0, 100, 9000)
	}
	r.checkKeptAside(doomed)
}

func (r *rig) checkKeptAside(batches []batch.Batch) {
	r.t.Helper()
	var aside []byte
	for _, path := range r.files(asideSuffix) {
		aside = append(aside, r.contents(path)...)
	}
	for _, b := range batches {
		if !bytes.Contains(aside, b) {
			r.t.Fatalf("the batch at offset %d is not in %v", b.BaseOffset(), r.files(asideSuffix))
		}
	}
}
