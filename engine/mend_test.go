package engine

import (
	"errors"
	"math"
	"testing"
)

func TestAnActiveSegmentThatIsPutBackKeepsWhatTheJournalHad(t *testing.T) {
	for _, lengthLeft := range []int{-1, 0, 5000} {
		r := started(t)
		r.produce(0, repeat(3000, 10)...)
		r.checkpoint()
		r.produce(0, repeat(3000, 8)...)
		r.produce(0, repeat(9000, 20)...) // Into later segments.
		r.cutPower()
		path := r.files(logSuffix)[0]
		backup := r.contents(path)[:wholeBlocks(30_000)]
		if r.remove(path); lengthLeft >= 0 {
			r.replace(path, backup[:lengthLeft])
		}
		for range 2 {
			r.start()
			if err := r.log(0).Err(); !errors.Is(err, ErrOffline) {
				t.Fatalf("got %v", err)
			}
			r.stop()
		}
		r.replace(path, backup)
		r.recoverAndVerify()
		r.produce(0, 100)
		r.stop()
		r.recoverAndVerify()
		if left := r.files(restSuffix); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	}
}

func TestRotIsRememberedUntilItsFileIsPutBack(t *testing.T) {
	r := started(t)
	r.produce(0, repeat(9000, 30)...)
	r.stop()
	path := r.files(logSuffix)[0]
	whole := r.contents(path)
	r.fs.FlipBit(path, 20_000)
	r.start()
	l := r.log(0)
	if err := l.checked(l.segments[0].scrubUnpaced()); !errors.Is(err, ErrOffline) {
		t.Fatalf("the scrub got %v", err)
	}
	r.stop()
	r.start()
	if err := r.log(0).Err(); !errors.Is(err, ErrOffline) {
		t.Fatalf("after a restart: %v", err)
	}
	r.stop()
	r.replace(path, whole)
	r.recoverAndVerify()
}

func TestSegmentsRollBeforePositionsOrOffsetsOverflow(t *testing.T) {
	r := started(t)
	l := r.log(0)
	l.config = keepEverything
	b := r.batch(0, 100)
	full := newSegment(l, 1, 0, r.engine.now())
	rolls := func(size, lastOffset int64) bool {
		full.tail.Reset(&r.engine.memory.pool, size, nil)
		b.SetBaseOffset(lastOffset - int64(b.Count()) + 1)
		return l.mustRoll(full, b, full.createdAt)
	}
	room := int64(math.MaxInt32 - len(b))
	if rolls(room, math.MaxInt32-1) || !rolls(room+1, 9) || !rolls(1, math.MaxInt32) {
		t.Error("a segment does not roll exactly where 32 bits end")
	}
}
