package sim

import (
	"flag"
	"fmt"
	"testing"
)

// coveringSeeds are enough to take every rare branch.
const coveringSeeds = 2000

var (
	ciSeeds uint64 = coveringSeeds

	seeds = flag.Uint64("seeds", 0, "run the seeds from 1 to this, instead of the usual set")
	seed  = flag.Uint64("seed", 0, "run this seed alone, and print its story")
)

func replay(seed uint64) string {
	return fmt.Sprintf("go test ./replication/sim -run TestPromisesHold -v -seed %d", seed)
}

func TestPromisesHold(t *testing.T) {
	if *seed != 0 {
		result := Run(*seed, t.Output())
		t.Logf("%d steps, trace hash %016x", result.Steps, result.Hash)
		if result.Err != nil {
			t.Fatal(result.Err)
		}
		return
	}
	last := ciSeeds
	if *seeds != 0 {
		last = *seeds
	}
	var seen Tally
	var steps, failures int
	for seed := uint64(1); seed <= last; seed++ {
		result := Run(seed, nil)
		if result.Err != nil {
			t.Errorf("seed %d: %v\nreplay it: %s", seed, result.Err, replay(seed))
			if failures++; failures == 5 {
				t.FailNow()
			}
		}
		seen, steps = seen.Plus(result.Seen), steps+result.Steps
	}
	t.Logf("%d seeds, %d steps", last, steps)
	for name, count := range seen.All() {
		if t.Logf("%8d  %s", count, name); count == 0 && last >= coveringSeeds {
			t.Errorf("no seed has this: %s", name)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	hashes := map[uint64]bool{}
	for seed := range uint64(10) {
		first, second := Run(seed+1, nil), Run(seed+1, nil)
		if first.Hash != second.Hash || hashes[first.Hash] {
			t.Errorf("seed %d has the trace hashes %016x and %016x; want them equal, and like no other seed's", seed+1, first.Hash, second.Hash)
		}
		hashes[first.Hash] = true
	}
}
