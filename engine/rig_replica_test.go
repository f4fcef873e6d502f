package engine

import (
	"slices"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
)

// This file has the rig do what a replica does to its log. Each step reports false if the log has failed.

func asReplica(r *rig) { r.replica = true }

// doubt is called before the model takes a change that a crash may undo.
func (r *rig) doubt(p int32, undone func(*Log) bool) {
	m, l := r.model(p), r.log(p)
	m.acked, m.start = max(m.acked, l.Durable()), max(m.start, l.Start())
	before := *m
	before.batches = slices.Clone(m.batches)
	m.before, m.undone = &before, undone
}

// cut waits for a truncation or a restart.
func (r *rig) cut(p int32, begin func(l *Log, done func())) bool {
	r.t.Helper()
	l, done := r.log(p), make(chan struct{})
	begin(l, func() { close(done) })
	select {
	case <-done:
	case <-time.After(patience):
		r.t.Fatal("the cut was never answered")
	}
	if l.Err() == nil {
		r.model(p).before = nil
	}
	return l.Err() == nil
}

// truncate keeps the model's first batches.
func (r *rig) truncate(p int32, keep int) bool {
	r.t.Helper()
	m := r.model(p)
	offset := m.batches[keep].BaseOffset()
	r.doubt(p, func(l *Log) bool { return l.End() != offset })
	if m.resends = max(m.resends, m.batches[max(len(m.batches)-5, 0)].BaseOffset()); m.resends >= offset {
		if m.resends = offset; offset > r.log(p).Start() {
			m.resends = m.batches[keep-1].BaseOffset() // It must be found in the log.
		}
	}
	m.batches, m.acked, m.start = m.batches[:keep], offset, min(m.start, offset)
	return r.cut(p, func(l *Log, done func()) { l.Truncate(offset, done) })
}

// restart begins again at an offset, with a snapshot that knows one batch before it.
func (r *rig) restart(p int32, offset int64) bool {
	r.t.Helper()
	var builder batch.Builder
	builder.Add(batch.Record{Timestamp: epoch0})
	last := builder.Build(batch.Options{ProducerID: 7, BaseSequence: int32(offset - 1)})
	last.SetBaseOffset(offset - 1)
	var table producer.Table
	table.Record(last, producer.NewBudget(1), r.clock.Load())

	r.doubt(p, func(l *Log) bool { return l.Start() != offset || l.End() != offset })
	m := r.model(p)
	m.batches, m.acked, m.start, m.resends = []batch.Batch{last}, offset, offset, 0
	return r.cut(p, func(l *Log, done func()) { l.Restart(offset, table.AppendTo(nil), done) })
}

func (r *rig) advanceStart(p int32, offset int64) bool {
	r.t.Helper()
	l := r.log(p)
	l.SetCommitted(l.Durable())
	l.AdvanceStart(offset)
	r.eventually("the start has moved", func() bool { return l.Start() >= offset || l.Err() != nil })
	r.model(p).start = l.Start()
	return l.Err() == nil
}

// refill sets a log aside, and has its successor acknowledge a batch.
func (r *rig) refill(p int32) bool {
	r.t.Helper()
	old, m := r.log(p), r.model(p)
	r.doubt(p, func(l *Log) bool { return l.dir() == old.dir() })
	m.batches, m.acked, m.start, m.resends = nil, 0, 0, 0
	old.SetAside()
	if r.tryAppend(p, 100) != nil {
		return false
	}
	l := r.log(p)
	r.eventually("it is durable", func() bool { return l.Durable() > 0 || l.Err() != nil })
	if l.Durable() > 0 {
		m.before = nil
	}
	return l.Err() == nil
}
