package replication

import (
	"math/rand/v2"
	"testing"
)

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
