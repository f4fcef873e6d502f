package engine

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/tail"
)

// next does what a leader does to feed a follower.
func next(c *Cursor, maxBytes int) ([]byte, error) {
	var span Span
	defer span.Release()
	if err := c.Next(&span, maxBytes); err != nil {
		return nil, err
	}
	return drain(&span)
}

// copyOf makes a batch as a leader has stored it.
func (r *rig) copyOf(offset int64, epoch int32, size int) batch.Batch {
	b := r.batch(0, size)
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(epoch)
	return b
}

// replicate appends a batch to the first log, after a gap.
func (r *rig) replicate(gap int64, size int) {
	r.t.Helper()
	m := r.model(0)
	b := r.copyOf(m.end()+gap, r.epoch, size)
	if err := r.log(0).Replicate(b, r.epoch, r.clock.Load()); err != nil {
		r.t.Fatal(err)
	}
	m.batches = append(m.batches, b)
}

// follow reads a cursor, which stands at an offset, to the end of the first log, and returns that.
func (r *rig) follow(c *Cursor, offset int64) int64 {
	r.t.Helper()
	m, maxBytes := r.model(0), 1<<r.rand.IntN(19)
	want := m.between(offset, m.end())
	for more := len(want) > 0; more; {
		var span Span
		err := c.Next(&span, maxBytes)
		more = span.More()
		got, sendErr := drain(&span)
		span.Release()
		if err != nil || sendErr != nil || len(got) == 0 || !bytes.HasPrefix(want, got) || len(got) > maxBytes+batch.Batch(got).Size() {
			r.t.Fatalf("from offset %d, %d bytes at a time: got %d, %v, %v", offset, maxBytes, len(got), err, sendErr)
		}
		if err := checkCopies(got, offset, 0, r.epoch); err != nil {
			r.t.Fatal(err)
		}
		if want = want[len(got):]; more != (len(want) > 0) {
			r.t.Fatalf("more=%t with %d bytes left", more, len(want))
		}
	}
	if got, err := next(c, maxBytes); len(got) != 0 || err != nil {
		r.t.Fatalf("at the end: %d bytes, %v", len(got), err)
	}
	return m.end()
}

func TestCursorsAgreeWithAWalkWhereverTheBytesAre(t *testing.T) {
	t.Parallel()
	r := started(t, asReplica)
	m := r.model(0)
	for _, end := range []func(){r.stop, r.kill, r.cutPower} {
		l := r.log(0)
		near, far, nearAt, farAt := l.Cursor(m.end()), l.Cursor(m.end()), m.end(), m.end()
		for step := range 200 {
			r.replicate([]int64{0, 0, 0, 5}[r.rand.IntN(4)], []int{10, 10, 300, 4000, 9000, 40_000}[r.rand.IntN(6)])
			if r.rand.IntN(3) == 0 {
				nearAt = r.follow(&near, nearAt) // Before the batches are durable.
				r.engine.Commit()
			}
			if step%50 == 49 {
				r.engine.Commit()
				r.settle()
				r.goIdle()
				farAt = r.follow(&far, farAt)
			}
		}
		overtaken := l.Cursor(l.Origin())
		r.advanceStart(0, m.batches[len(m.batches)-60].LastOffset())
		if _, err := next(&overtaken, 1000); !errors.Is(err, ErrOutOfRange) {
			t.Errorf("a cursor that retention has overtaken gave %v", err)
		}
		end()
		r.fs.SetCold(true)
		r.start()
		for _, offset := range []int64{r.log(0).Origin(), m.batches[len(m.batches)-1-r.rand.IntN(60)].BaseOffset()} {
			r.follow(new(r.log(0).Cursor(offset)), offset)
		}
	}
}

func TestACursorAtTheEndAllocatesNothing(t *testing.T) {
	r := started(t, func(r *rig) { r.config.SegmentBytes = 1 << 30 })
	l, b := r.log(0), r.copyOf(0, 0, 10)
	c, pieces := l.Cursor(0), make([][]byte, 0, 4)
	var span Span
	allocations := testing.AllocsPerRun(1000, func() {
		b.SetBaseOffset(l.End())
		if err := errors.Join(l.Replicate(b, 0, epoch0), c.Next(&span, 1<<20)); err != nil || span.Len() != len(b) {
			t.Fatalf("%d bytes, %v", span.Len(), err)
		}
		span.Borrow(pieces)
		span.Release()
		if err := c.Next(&span, 1<<20); err != nil || span.Len() != 0 {
			t.Fatalf("at the end: %d bytes, %v", span.Len(), err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each batch", allocations)
	}
}

func TestACursorInsideABatchGivesItWholeAndHarmsNothing(t *testing.T) {
	r := started(t)
	r.produce(0, repeat(100, 20)...)
	batches := r.model(0).batches
	b := batches[slices.IndexFunc(batches, func(b batch.Batch) bool { return b.Count() > 1 })]
	if got, err := next(new(r.log(0).Cursor(b.LastOffset())), 1); err != nil || !bytes.Equal(got, b) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestBadCopiesAreRefusedWhole(t *testing.T) {
	r := started(t)
	r.epoch = 5
	r.replicate(0, 100)
	end := r.model(0).end()
	good, rotten := r.copyOf(end, 5, 100), r.copyOf(end+10, 5, 100)
	rotten[len(rotten)-1] ^= 1
	for name, bad := range map[string][]byte{
		"a flipped bit":        rotten,
		"a short batch":        r.copyOf(end+10, 5, 100)[:90],
		"a short header":       good[:20],
		"a repeated offset":    r.copyOf(good.LastOffset(), 5, 100),
		"an earlier epoch":     r.copyOf(end+10, 4, 100),
		"a later leader's":     r.copyOf(end+10, 7, 100),
		"an offset that wraps": r.copyOf(1<<63-1, 5, 100),
	} {
		if err := r.log(0).Replicate(slices.Concat([]byte(good), bad), 6, epoch0); !errors.Is(err, ErrBadCopy) || r.log(0).End() != end {
			t.Fatalf("%s: %v, and the log ends at %d", name, err, r.log(0).End())
		}
	}
}

func TestAFollowerStoresABatchAboveItsSegmentSize(t *testing.T) {
	r := started(t, func(r *rig) { r.config.SegmentBytes = 10_000 })
	for _, size := range []int{100, 25_000, 3 * testRun, 100} {
		r.replicate(0, size)
	}
	r.engine.Commit()
	r.settle()
	r.cutPower()
	r.start()
	r.follow(new(r.log(0).Cursor(0)), 0)
}

func TestFollowersAreWokenBeforeProducers(t *testing.T) {
	r := started(t)
	m := &r.engine.memory
	var held tail.Tail
	for !m.above(m.copiesLimit()) {
		held.Append(&m.pool, make([]byte, 16<<10), 16<<10)
	}
	producers, followers := newSignal(), newSignal()
	if !r.engine.Congested(producers.raise) || !r.engine.CongestedForCopies(followers.raise) {
		t.Fatal("not congested")
	}
	held.Drop(&m.pool, 64<<10)
	r.eventually("followers are woken", func() bool { return len(followers) == 1 })
	if len(producers) != 0 {
		t.Error("producers were woken above their limit")
	}
	held.Reset(&m.pool, 0, nil)
	r.eventually("producers are woken", func() bool { return len(producers) == 1 })
}

func TestRetentionStopsAtTheHighWatermark(t *testing.T) {
	r := withHistory(t, 1)
	r.checkpoint()
	r.config.RetentionBytes = 0
	l := r.log(0)
	l.SetCommitted(r.offsetOf(7))
	if start, _ := l.expire(epoch0); start != r.offsetOf(5) {
		t.Errorf("retention would go to %d, want the end of the first segment, %d", start, r.offsetOf(5))
	}
	l.AdvanceStart(l.End())
	r.eventually("the start has moved", func() bool { return l.Start() > 0 })
	r.cutPower()
	r.recoverAndVerify()
	if l = r.log(0); l.Start() != r.offsetOf(7) || l.Committed() != r.offsetOf(7) {
		t.Errorf("the log starts at %d and is committed to %d, want %d", l.Start(), l.Committed(), r.offsetOf(7))
	}
}

func TestRotInTheActiveSegmentIsFound(t *testing.T) {
	for name, find := range map[string]func(*rig){
		"by the scrub": func(r *rig) { r.clock.Add(hour) },
		"on suspicion": func(r *rig) { r.log(0).Suspect(r.offsetOf(2)) },
	} {
		r := started(t, quickRetention)
		r.produce(0, repeat(9000, 5)...)
		r.goIdle()
		r.fs.FlipBit(r.files(logSuffix)[0], 22_000)
		find(r)
		r.eventually("it is found "+name, r.log(0).Repairable)
	}
}
