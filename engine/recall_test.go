package engine

import (
	"errors"
	"slices"
	"testing"

	"penstock/engine/batch"
	"penstock/engine/producer"
)

// client is an idempotent producer, which has at most five batches in flight.
type client struct {
	id       int64
	epoch    int16
	sequence int32
	inFlight []batch.Batch
}

func sequenced(id int64, epoch int16, sequence int32, size int) batch.Batch {
	var b batch.Builder
	b.Add(batch.Record{Timestamp: epoch0, Value: make([]byte, size)})
	return b.Build(batch.Options{Idempotent: true, ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence})
}

func TestAfterACutProducersAreJudgedAsAfterAFullReplay(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		r := newRig(t, seed, asReplica)
		r.start()
		clients := []*client{{id: 1}, {id: 2}, {id: 3}, {id: 4}, {id: 5}}
		var stored []batch.Batch
		for range 6 {
			for range 12 {
				c := clients[r.rand.IntN(1+r.rand.IntN(len(clients)))]
				if r.rand.IntN(10) == 0 {
					c.epoch, c.sequence, c.inFlight = c.epoch+1, 0, nil
				}
				for range 1 + r.rand.IntN(7) {
					b := sequenced(c.id, c.epoch, c.sequence, 10<<r.rand.IntN(11))
					if _, err := r.log(0).Append(b, r.epoch, epoch0); err != nil {
						t.Fatalf("seed %d: %v", seed, err)
					}
					c.sequence, c.inFlight, stored = c.sequence+1, append(c.inFlight[max(len(c.inFlight)-4, 0):], b), append(stored, b)
				}
			}
			stored = stored[:len(stored)-r.rand.IntN(min(len(stored), 60))]
			r.cut(0, func(l *Log, done func()) { l.Truncate(int64(len(stored)), done) })
			if r.rand.IntN(2) == 0 {
				r.cutPower()
				r.start()
			}
			for _, c := range clients {
				r.compareJudgements(c, stored)
				c.resume(stored)
			}
		}
		r.stop()
	}
}

// compareJudgements tries all that a client may still send, and new batches at every epoch and sequence near its own.
func (r *rig) compareJudgements(c *client, stored []batch.Batch) {
	r.t.Helper()
	var replayed producer.Table
	budget := producer.NewBudget(100)
	for _, b := range stored {
		replayed.Record(b, budget, epoch0)
	}
	l := r.log(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	for epoch := range c.epoch + 2 {
		for sequence := range c.sequence + 30 {
			b := sequenced(c.id, epoch, sequence, 0)
			want, wantDup, wantErr := replayed.Admit(b, budget, epoch0)
			got, dup, err := l.producers.Admit(b, budget, epoch0)
			answered := !slices.ContainsFunc(c.inFlight, func(f batch.Batch) bool { return f.ProducerEpoch() == epoch && f.BaseSequence() == sequence })
			if wantDup && answered && errors.Is(err, producer.ErrOutOfOrder) {
				continue // No client sends this again, and it is not stored twice either way.
			}
			if got != want || dup != wantDup || !errors.Is(err, wantErr) {
				r.t.Fatalf("producer %d, epoch %d, sequence %d: got %+v, %t, %v; want %+v, %t, %v",
					c.id, epoch, sequence, got, dup, err, want, wantDup, wantErr)
			}
		}
	}
}

// resume goes on after the client's last batch that was kept.
func (c *client) resume(stored []batch.Batch) {
	c.inFlight = slices.DeleteFunc(c.inFlight, func(b batch.Batch) bool { return b.BaseOffset() >= int64(len(stored)) })
	c.epoch, c.sequence = 0, 0
	for _, b := range stored {
		if b.ProducerID() == c.id {
			c.epoch, c.sequence = b.ProducerEpoch(), b.BaseSequence()+1
		}
	}
}

func TestACopyFromTheOriginEndsWithTheSameProducers(t *testing.T) {
	r := started(t, func(r *rig) { r.config.SegmentBytes = 1 << 10 })
	leader, follower := r.log(0), r.log(1)
	for sequence := range int32(8) {
		for id := int64(sequence); id < 8; id++ { // They fall silent in turn.
			if _, err := leader.Append(sequenced(id, 0, sequence, 200), 1, epoch0); err != nil {
				t.Fatal(err)
			}
		}
	}
	r.engine.Commit()
	r.settle()
	r.advanceStart(0, 22)
	origin, producers := leader.ProducersAtOrigin()
	r.cut(1, func(l *Log, done func()) { l.Restart(origin, producers, done) })
	for c := leader.Cursor(origin); follower.End() < leader.End(); {
		batches, err := next(&c, 1<<20)
		if err = errors.Join(err, follower.Replicate(batches, 1, epoch0)); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := follower.snapshot(), leader.snapshot(); origin == 0 || !slices.Equal(got, want) {
		t.Errorf("from offset %d the copy has %x, want %x", origin, got, want)
	}
}

func (l *Log) snapshot() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.AppendTo(nil)
}
