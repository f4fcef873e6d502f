package engine

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"penstock/engine/disk/fakedisk"
)

func TestABacklogLeavesThePageCacheUntilItIsReadAgain(t *testing.T) {
	const backlog = 12 << 20
	r := started(t, func(r *rig) { r.config.SegmentBytes = 2 * backlog })
	r.produce(0, repeat(200<<10, backlog/(200<<10))...)
	r.goIdle()
	r.fs.SetCold(true)
	var longest, coldSends atomic.Int64
	file, err := r.fs.Open(r.files(logSuffix)[0], 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Prefetch" {
			longest.Store(max(longest.Load(), c.Length))
		}
		if c.Op == "SendTo" && file.Resident(c.At, c.Length) < c.Length {
			coldSends.Add(1)
		}
		return nil
	})
	pass := func() (cached int64) {
		if _, all := r.readAll(r.log(0)); !bytes.Equal(all, r.model(0).between(0, r.model(0).end())) {
			t.Fatal("the backlog read back wrong")
		}
		for at := int64(0); at < backlog; at += readWindow {
			cached += file.Resident(at, readWindow)
		}
		return cached
	}
	if cached := pass(); cached > backlog/2 {
		t.Errorf("one pass left %d bytes cached", cached)
	}
	if cached := pass(); cached < backlog-readWindow {
		t.Errorf("a second pass left only %d bytes cached", cached)
	}
	if longest.Load() > maxReadBytes || coldSends.Load() > 0 {
		t.Errorf("the longest read was of %d bytes, and %d sends waited for the disk", longest.Load(), coldSends.Load())
	}
}

func TestEarlyLogsFlushSoonerOnceManyAreAwake(t *testing.T) {
	r := started(t, func(r *rig) { r.opts.TailBytes = 8 << 20 })
	for p := range int32(200) {
		r.append(p, 100)
	}
	first := r.log(0)
	first.mu.Lock()
	defer first.mu.Unlock()
	if threshold := first.flushThreshold(); threshold > r.opts.TailBytes/200 {
		t.Fatalf("the first log would gather %d bytes, which is above its share", threshold)
	}
}

func TestAFileThatNeverSeemsCachedIsStillSent(t *testing.T) {
	r := started(t)
	r.produce(0, repeat(50_000, 4)...)
	r.goIdle()
	r.fs.SetHook(func(c fakedisk.Call) error {
		if c.Op == "Resident" {
			return errors.ErrUnsupported
		}
		return nil
	})
	r.verify()
}
