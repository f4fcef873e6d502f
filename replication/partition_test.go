package replication

import (
	"errors"
	"math/rand/v2"
	"testing"

	"penstock/engine/batch"
	"penstock/replication/metadata"
)

func TestEpochs(t *testing.T) {
	n := startNode(t)
	n.do(creation("t", 1, 1))
	p := n.first("t")
	n.write(p) // Offset 0, in epoch 0.
	n.register()
	n.register()
	n.write(p) // Offsets 1 and 2, in epoch 2.
	n.write(p)
	_, told := watch(p)
	n.register()
	told.await(t)

	for asked, want := range map[int32][2]int64{-1: {-1, -1}, 0: {0, 1}, 1: {0, 1}, 2: {2, 3}, 3: {3, 3}, 4: {-1, -1}} {
		if epoch, end := p.EpochEnd(asked); [2]int64{int64(epoch), end} != want {
			t.Errorf("EpochEnd(%d) = %d, %d; want %d", asked, epoch, end, want)
		}
	}
	for offset, want := range []int32{0, 2, 2, 3} {
		if got := p.EpochAt(int64(offset)); got != want {
			t.Errorf("EpochAt(%d) = %d; want %d", offset, got, want)
		}
	}
	for current, want := range map[int32]error{NoEpoch: nil, 2: ErrFencedEpoch, 3: nil, 4: ErrUnknownEpoch} {
		if err := p.CheckEpoch(current); !errors.Is(err, want) {
			t.Errorf("CheckEpoch(%d) = %v; want %v", current, err, want)
		}
	}
}

func TestAppendNeedsLeadershipAndEnoughReplicas(t *testing.T) {
	n := startNode(t)
	create := creation("t", 1, 1)
	create.Topics[0].Configs = map[string]string{"min.insync.replicas": "2"}
	n.do(create)
	p := n.first("t")

	for name, c := range map[string]struct {
		state metadata.Partition
		toAll bool
		want  error
	}{
		"minimum above the replicas": {metadata.Partition{Leader: self, Replicas: []int32{1}, ISR: []int32{1}}, true, nil},
		"too few in sync":            {metadata.Partition{Leader: self, Replicas: []int32{1, 2}, ISR: []int32{1}}, true, ErrNotEnoughReplicas},
		"too few, for the leader":    {metadata.Partition{Leader: self, Replicas: []int32{1, 2}, ISR: []int32{1}}, false, nil},
		"led elsewhere":              {metadata.Partition{Leader: 2, Replicas: []int32{1, 2}, ISR: []int32{1, 2}}, false, ErrNotLeader},
	} {
		p.update(&c.state)
		var b batch.Builder
		b.Add(batch.Record{Timestamp: 1})
		end := p.Log().End()
		_, err := p.Append(b.Build(batch.Options{}), c.toAll, 1)
		if !errors.Is(err, c.want) || (p.Log().End() > end) != (err == nil) {
			t.Errorf("%s: got %v, and the end went from %d to %d; want %v", name, err, end, p.Log().End(), c.want)
		}
	}
}

type counter int

func (c *counter) Changed() { *c++ }

func TestWatchersAreToldExactlyWhileTheyWatch(t *testing.T) {
	var (
		list     watchers
		watches  [6]Watch
		told     [6]counter
		want     [6]counter
		watching [6]bool
	)
	for i := range watches {
		watches[i].Watcher = &told[i]
	}
	random := rand.New(rand.NewPCG(1, 2))
	allocs := testing.AllocsPerRun(2000, func() {
		i := random.IntN(len(watches))
		if watching[i] = random.IntN(2) == 0; watching[i] {
			list.add(&watches[i])
		} else {
			list.remove(&watches[i])
		}
		list.tell()
		for i := range want {
			if watching[i] {
				want[i]++
			}
		}
	})
	if told != want || allocs != 0 {
		t.Errorf("told %v times, want %v; %v allocations a step", told, want, allocs)
	}
}
