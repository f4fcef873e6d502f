package producer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

type write struct {
	sent
	stored Stored
	at     int64
}

// twin keeps every write of the producers it remembers, oldest first, and searches them all for each answer.
type twin struct {
	writes    []write
	forgotten int64
	capacity  int
}

func (w *twin) of(id int64) []write {
	return slices.DeleteFunc(slices.Clone(w.writes), func(x write) bool { return x.id != id })
}

// lastWrites returns the last write of each producer, oldest first.
func (w *twin) lastWrites() (last []write) {
	for _, x := range w.writes {
		last = append(slices.DeleteFunc(last, func(y write) bool { return y.id == x.id }), x)
	}
	return last
}

func (w *twin) forget(id int64) {
	w.writes = slices.DeleteFunc(w.writes, func(x write) bool { return x.id == id })
	w.forgotten = max(w.forgotten, id)
}

func (w *twin) admit(s sent, now int64) (Stored, bool, error) {
	history := w.of(s.id)
	if len(history) == 0 {
		return Stored{}, false, w.admitStranger(s, now)
	}
	last := history[len(history)-1]
	if s.epoch < last.epoch {
		return Stored{}, false, ErrStaleEpoch
	}
	for _, x := range history[max(0, len(history)-5):] {
		if x.sent == s {
			return x.stored, true, nil
		}
	}
	if s.epoch > last.epoch && s.sequence != 0 || s.epoch == last.epoch && s.sequence != last.sequence+int32(last.count) {
		return Stored{}, false, ErrOutOfOrder
	}
	return Stored{}, false, nil
}

func (w *twin) admitStranger(s sent, now int64) error {
	if s.sequence != 0 && s.id > w.forgotten {
		return ErrOutOfOrder
	}
	if last := w.lastWrites(); len(last) == w.capacity {
		if now-last[0].at < 15*60_000 {
			return ErrTooMany
		}
		w.forget(last[0].id)
	}
	return nil
}

// randomSend mostly continues a producer or repeats one of its batches, and sometimes gets that slightly wrong.
func (w *twin) randomSend(random *rand.Rand) sent {
	s := sent{id: random.Int64N(1 + random.Int64N(7)), count: 1 + random.IntN(3)}
	if history := w.of(s.id); len(history) > 0 {
		last := history[len(history)-1]
		s.epoch, s.sequence = last.epoch, last.sequence+int32(last.count)
		if random.IntN(3) == 0 {
			s = history[max(0, len(history)-1-random.IntN(7))].sent
		}
	}
	switch random.IntN(20) {
	case 0:
		s.epoch, s.sequence = s.epoch+1, random.Int32N(2)
	case 1, 2:
		s.sequence = max(0, s.sequence+random.Int32N(5)-2)
	}
	return s
}

func TestTableAgreesWithNaiveTwin(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		p, w := newPartition(t, NewBudget(4)), twin{forgotten: -1, capacity: 4}
		for step := range 300 {
			switch p.now += random.Int64N(3) * 60_000; random.IntN(20) {
			case 0:
				p.restart()
			case 1:
				before := p.now - random.Int64N(60)*60_000
				p.Expire(before, p.budget)
				for _, x := range w.lastWrites() {
					if x.at < before {
						w.forget(x.id)
					}
				}
			}
			s := w.randomSend(random)
			want, wantDup, wantErr := w.admit(s, p.now)
			got, dup, err := p.append(s.build(random.Int64()))
			if dup != wantDup || !errors.Is(err, wantErr) || dup && got != want {
				t.Fatalf("seed %d, step %d, %+v: got %+v, %v, %v; want %+v, %v, %v", seed, step, s, got, dup, err, want, wantDup, wantErr)
			}
			if !dup && err == nil {
				w.writes = append(w.writes, write{s, got, p.now})
			}
			if free := int(p.budget.free.Load()); free != w.capacity-len(w.lastWrites()) {
				t.Fatalf("seed %d, step %d: %d entries are free beside %d producers", seed, step, free, len(w.lastWrites()))
			}
		}
	}
}
