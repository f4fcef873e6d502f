package producer

import (
	"errors"
	"math"
	"testing"
	"unsafe"

	"penstock/engine/batch"
)

// sent describes a batch: count records from a sequence.
type sent struct {
	id       int64
	epoch    int16
	sequence int32
	count    int
}

func (s sent) build(timestamp int64) batch.Batch {
	var b batch.Builder
	for range s.count {
		b.Add(batch.Record{Timestamp: timestamp})
	}
	return b.Build(batch.Options{Idempotent: true, ProducerID: s.id, ProducerEpoch: s.epoch, BaseSequence: s.sequence})[:batch.HeaderSize]
}

// partition drives a table as a log does.
type partition struct {
	Table
	t        *testing.T
	budget   *Budget
	now, end int64
}

func newPartition(t *testing.T, budget *Budget) *partition {
	return &partition{t: t, budget: budget, now: 1_800_000_000_000}
}

func (p *partition) append(b batch.Batch) (stored Stored, dup bool, err error) {
	if stored, dup, err = p.Admit(b, p.budget, p.now); dup || err != nil {
		return stored, dup, err
	}
	b.SetBaseOffset(p.end)
	p.Record(b, p.budget, p.now)
	p.end = b.LastOffset() + 1
	return Stored{b.BaseOffset(), b.LastOffset(), b.MaxTimestamp()}, false, nil
}

func (p *partition) stores(s sent) Stored {
	p.t.Helper()
	stored, dup, err := p.append(s.build(-1 - p.end)) // Times long past must not hasten expiry.
	if dup || err != nil {
		p.t.Fatalf("%+v: dup %v, %v; want it stored", s, dup, err)
	}
	return stored
}

func (p *partition) recognises(s sent, want Stored) {
	p.t.Helper()
	if got, dup, err := p.append(s.build(p.now)); got != want || !dup || err != nil {
		p.t.Fatalf("%+v: %+v, dup %v, %v; want a duplicate of %+v", s, got, dup, err, want)
	}
}

func (p *partition) refuses(s sent, want error) {
	p.t.Helper()
	if _, dup, err := p.append(s.build(p.now)); dup || !errors.Is(err, want) {
		p.t.Fatalf("%+v: dup %v, %v; want %v", s, dup, err, want)
	}
}

func (p *partition) restart() {
	p.t.Helper()
	snapshot := p.AppendTo(nil)
	p.Clear(p.budget)
	if err := p.Load(snapshot, p.budget); err != nil {
		p.t.Fatal(err)
	}
}

func TestResendOfLastFiveBatchesGetsTheOriginal(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	var originals []Stored
	for i := range int32(7) {
		originals = append(originals, p.stores(sent{0, 0, 3 * i, 3}))
		p.stores(sent{1, 0, i, 1})
	}
	for range 2 {
		p.refuses(sent{0, 0, 3, 3}, ErrOutOfOrder)
		for i := int32(2); i < 7; i++ {
			p.recognises(sent{0, 0, 3 * i, 3}, originals[i])
		}
		p.restart()
	}
}

func TestGapsAndOverlapsUseUpNoSequence(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	p.stores(sent{1, 0, 0, 3})
	p.stores(sent{1, 0, 3, 3})
	for _, s := range []sent{{1, 0, 7, 1}, {1, 0, 5, 1}, {1, 0, 5, 2}, {1, 0, 3, 2}, {1, 0, 3, 4}, {1, 0, 0, 6}} {
		p.refuses(s, ErrOutOfOrder)
	}
	p.stores(sent{1, 0, 6, 1})
}

func TestEpochs(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	p.stores(sent{1, 3, 0, 2})
	p.refuses(sent{1, 4, 2, 1}, ErrOutOfOrder)
	p.stores(sent{1, 3, 2, 1})
	bumped := p.stores(sent{1, 5, 0, 2})
	p.recognises(sent{1, 5, 0, 2}, bumped)
	p.refuses(sent{1, 3, 0, 2}, ErrStaleEpoch)
	p.refuses(sent{1, 4, 2, 1}, ErrStaleEpoch)
	p.refuses(sent{1, 5, math.MaxInt32, 1}, ErrOutOfOrder) // Where the old epoch's last batch would seem to be.
}

func TestSequencesWrap(t *testing.T) {
	for before := range int32(3) { // The wrap falls after a batch, then inside one.
		p := newPartition(t, NewBudget(10))
		p.Record(sent{1, 0, math.MaxInt32 - 3 - before, 1}.build(0), p.budget, p.now)
		first, second := sent{1, 0, math.MaxInt32 - 2 - before, 3}, sent{1, 0, wrap(-before), 3}
		a, b := p.stores(first), p.stores(second)
		p.stores(sent{1, 0, 3 - before, 1})
		p.recognises(first, a)
		p.recognises(second, b)
	}
}

func TestPlainBatchesLeaveNoState(t *testing.T) {
	p := newPartition(t, NewBudget(0))
	p.stores(sent{-1, 0, 0, 1})
	p.stores(sent{-1, 0, 0, 1})
	p.stores(sent{-1, -1, -1, 1})
	if snapshot := p.AppendTo(nil); len(snapshot) > 0 {
		t.Errorf("the snapshot is %x", snapshot)
	}
}

func TestNewProducerCannotSkipItsFirstBatch(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	for id := range int64(2) { // On an empty partition, then on one with records.
		for sequence := int32(1); sequence < 5; sequence++ {
			p.refuses(sent{id, 0, sequence, 1}, ErrOutOfOrder)
		}
		for sequence := range int32(5) {
			p.stores(sent{id, 0, sequence, 1})
		}
	}
}

func TestForgottenProducerMayStartAnywhere(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	p.stores(sent{7, 2, 0, 1})
	p.stores(sent{3, 0, 0, 1})
	p.Expire(p.now+1, p.budget)
	p.restart()
	p.refuses(sent{8, 0, 40, 1}, ErrOutOfOrder)
	p.stores(sent{7, 0, 40, 1})
	p.stores(sent{3, 0, 1, 1})
}

func TestReplayAcrossAnExpiryDropsTheOldBatches(t *testing.T) {
	p := newPartition(t, NewBudget(10))
	p.stores(sent{1, 0, 0, 1})
	p.Record(sent{1, 0, 40, 1}.build(0), p.budget, p.now)
	p.refuses(sent{1, 0, 39, 1}, ErrOutOfOrder)
	p.stores(sent{1, 0, 41, 1})
}

func TestExpiryGoesByTheLastWrite(t *testing.T) {
	p := newPartition(t, NewBudget(2))
	p.stores(sent{1, 0, 0, 1})
	p.stores(sent{2, 0, 0, 1})
	p.now += 10
	live := p.stores(sent{1, 0, 1, 1})
	if p.Expire(p.now-10, p.budget) || !p.Expire(p.now, p.budget) || p.Expire(p.now, p.budget) {
		t.Fatal("want only the second call to expire a producer")
	}
	p.recognises(sent{1, 0, 1, 1}, live)
	p.stores(sent{3, 0, 0, 1})
	if p.Expire(p.now+1, p.budget); p.entries != nil {
		t.Error("an emptied table keeps its map")
	}
}

func TestFloodOfIDsEvictsOnlyTheLongSilent(t *testing.T) {
	budget := NewBudget(3)
	p, other := newPartition(t, budget), newPartition(t, budget)
	p.stores(sent{1, 0, 0, 1})
	p.stores(sent{2, 0, 0, 1})
	kept := p.stores(sent{3, 0, 0, 1})
	p.now += evictAfterMs - 1
	for id := int64(100); id < 1100; id++ {
		p.refuses(sent{id, 0, 0, 1}, ErrTooMany)
		other.refuses(sent{id, 0, 0, 1}, ErrTooMany)
	}
	p.stores(sent{1, 0, 1, 1})

	p.now++
	p.refuses(sent{100, 0, 9, 1}, ErrOutOfOrder) // It must not cost anyone their place.
	p.stores(sent{100, 0, 0, 1})                 // In place of 2.
	p.recognises(sent{3, 0, 0, 1}, kept)
	p.stores(sent{2, 0, 1, 1}) // In place of 3.
	p.refuses(sent{101, 0, 0, 1}, ErrTooMany)

	p.Clear(budget)
	other.stores(sent{101, 0, 0, 1})
}

func TestRecoveryMayOverdrawTheBudget(t *testing.T) {
	p := newPartition(t, NewBudget(1))
	for id := range int64(3) {
		p.Record(sent{id, 0, 5, 1}.build(0), p.budget, p.now)
	}
	p.restart()
	for id := range int64(3) {
		p.stores(sent{id, 0, 6, 1})
	}
	p.refuses(sent{9, 0, 0, 1}, ErrTooMany)
}

func TestStateIsSmall(t *testing.T) {
	if entry, table := unsafe.Sizeof(entry{}), unsafe.Sizeof(Table{}); entry > 144 || table > 32 {
		t.Errorf("an entry takes %d bytes and a table %d", entry, table)
	}
}

// busyTable returns a table of n producers with full histories, and a function that appends for each in turn.
func busyTable(n int) (table *Table, appendNext func()) {
	p := newPartition(nil, NewBudget(n))
	// Batches of 2^30 records bring a producer's sequence back to 0 in two steps, so a few headers serve for ever.
	var headers []batch.Batch
	for i := range 2 * n {
		b := sent{int64(i % n), 0, int32(i / n << 30), 1}.build(p.now)
		copy(b[23:], "\x3f\xff\xff\xff") // The last offset delta.
		headers = append(headers, b)
	}
	turn := 0
	appendNext = func() {
		if _, dup, err := p.append(headers[turn%len(headers)]); dup || err != nil {
			panic("the next batch was not stored")
		}
		turn++
	}
	for range remembered * n {
		appendNext()
	}
	return &p.Table, appendNext
}

func TestSteadyWorkAllocatesNothing(t *testing.T) {
	table, appendNext := busyTable(40)
	snapshot, stranger, spent := make([]byte, 0, 1<<16), sent{99, 0, 0, 1}.build(0), NewBudget(0)
	for name, work := range map[string]func(){
		"an append":  appendNext,
		"a snapshot": func() { table.AppendTo(snapshot) },
		"a refusal":  func() { _, _, _ = table.Admit(stranger, spent, 0) },
	} {
		if n := testing.AllocsPerRun(100, work); n != 0 {
			t.Errorf("%s makes %v allocations", name, n)
		}
	}
}

func BenchmarkAdmitAndRecord(b *testing.B) {
	_, appendNext := busyTable(40)
	for b.Loop() {
		appendNext()
	}
}

func BenchmarkAppendTo(b *testing.B) {
	table, _ := busyTable(40)
	for snapshot := []byte(nil); b.Loop(); {
		snapshot = table.AppendTo(snapshot[:0])
	}
}
