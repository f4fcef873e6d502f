package engine

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"
)

const hour = int64(time.Hour / time.Millisecond)

func TestAQuietLogExpiresWhollyAndKeepsItsEnd(t *testing.T) {
	r := started(t, quickRetention, func(r *rig) { r.config.RetentionMs = hour })
	r.produce(0, 100, 9000)
	end := r.model(0).end()
	r.clock.Add(hour + 1)
	r.eventually("it has expired", func() bool { return r.log(0).Start() == end && len(r.files(logSuffix)) == 0 })
	r.cutPower()
	r.recoverAndVerify()
	r.produce(0, 100) // The rig checks the offset, and the producer's sequence goes on.
	if _, err := read(r.log(0), Read{Offset: end - 1}); !errors.Is(err, ErrOutOfRange) {
		t.Errorf("an expired offset gave %v", err)
	}
}

func TestATrickleDoesNotKeepOldRecordsAlive(t *testing.T) {
	r := started(t, quickRetention, func(r *rig) { r.config.RetentionMs = hour })
	for range 30 {
		r.produce(0, 100)
		r.clock.Add(hour / 10)
	}
	m, now := r.model(0), r.clock.Load()
	overdue, _ := m.findTime(now-hour-hour/4-hour/10, m.end())
	r.eventually("old records are gone", func() bool { return r.log(0).Start() >= overdue.Offset })
	if kept, _ := m.findTime(now-hour, m.end()); r.log(0).Start() > kept.Offset {
		t.Errorf("the log starts at %d, and lost records from %d on too early", r.log(0).Start(), kept.Offset)
	}
}

func TestRecordsWithoutATimestampExpireByWhenTheyCame(t *testing.T) {
	r := started(t, func(r *rig) { r.config.RetentionMs = hour })
	l := r.log(0)
	if _, err := l.Append(new(plain).batch(), 0, epoch0); err != nil {
		t.Fatal(err)
	}
	r.engine.Commit()
	r.settle()
	for now, want := range map[int64]bool{epoch0 + hour: false, epoch0 + hour + 1: true} {
		if _, expired := l.expire(now); expired != want {
			t.Errorf("after %d ms: expired=%t", now-epoch0, expired)
		}
	}
}

func TestRetentionBySizeKeepsAtLeastTheLimit(t *testing.T) {
	const limit = 1 << 20
	r := started(t, quickRetention, func(r *rig) { r.config.SegmentBytes, r.config.RetentionBytes = 1<<30, limit })
	r.produce(0, repeat(100_000, 45)...)
	kept := func() int { return len(r.model(0).between(r.log(0).Start(), r.model(0).end())) }
	r.eventually("it is within a segment of the limit", func() bool { return kept() < 2*limit })
	if kept() < limit {
		t.Errorf("only %d bytes are kept", kept())
	}
	r.verify()
}

func TestALogThatNobodyAsksForIsKept(t *testing.T) {
	r := started(t, quickRetention, func(r *rig) { r.config.RetentionMs = hour })
	r.produce(0, 100)
	r.produce(1, 100)
	r.stop()
	r.clock.Add(1000 * hour)
	r.start()
	r.eventually("the other log has expired", func() bool { return r.log(1).Start() > 0 })
	for _, l := range r.engine.Logs() {
		if l.id.Partition == 0 && l.Start() != 0 {
			t.Error("it lost records")
		}
	}
}

func TestProducersExpire(t *testing.T) {
	r := started(t, quickRetention)
	r.produce(0, 100)
	r.clock.Add(25 * hour)
	r.eventually("a resend counts as new", func() bool {
		stored, err := r.log(0).Append(slices.Clone(r.model(0).batches[0]), r.epoch, epoch0)
		return err == nil && stored.BaseOffset > 0
	})
}

func TestADeletedLogLeavesNothing(t *testing.T) {
	r := started(t)
	r.produce(0, repeat(20_000, 30)...)
	r.checkpoint()
	r.append(0, 100, 2*testRun)
	l := r.log(0)
	l.Delete()
	if _, err := l.Append(r.batch(0, 100), r.epoch, epoch0); !errors.Is(err, ErrDeleted) {
		t.Errorf("an append gave %v", err)
	}
	r.stop()
	r.start()
	dirs, _ := r.engine.stores[0].listLogDirs()
	if logs := r.engine.stores[0].allLogs(); len(dirs)+len(logs) != 0 {
		t.Errorf("left folders %v and %d logs", dirs, len(logs))
	}
}

func TestALogMadeAgainStartsEmpty(t *testing.T) {
	r := started(t)
	r.produce(0, 100, 2*testRun)
	r.log(0).Delete()
	delete(r.models, 0)
	r.produce(0, 200)
	r.cutPower()
	r.recoverAndVerify()
}

func TestAfterACleanStopTheFilesHoldTheBatchesAndNothingElse(t *testing.T) {
	r := started(t)
	for range 3 {
		r.produce(0, repeat(9001, 30)...)
		r.stop()
		var all []byte
		for _, path := range r.files(logSuffix) {
			all = append(all, r.contents(path)...)
		}
		if want := r.model(0).between(0, r.model(0).end()); !bytes.Equal(all, want) {
			t.Errorf("the files hold %d bytes, want %d", len(all), len(want))
		}
		r.start()
	}
}

func TestABatchAboveTheSegmentSizeIsRefused(t *testing.T) {
	r := started(t)
	if err := r.tryAppend(0, int(r.config.SegmentBytes)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
