package controller

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"penstock/replication/metadata"
)

// nodesIn returns active nodes, as many in each rack as sizes says, with ids in any order across the racks.
func nodesIn(t *rapid.T, sizes []int) (nodes []*metadata.Node) {
	var racks []string
	for rack, size := range sizes {
		racks = append(racks, slices.Repeat([]string{fmt.Sprint(rack)}, size)...)
	}
	for i, rack := range rapid.Permutation(racks).Draw(t, "racks") {
		nodes = append(nodes, &metadata.Node{ID: int32(i), Rack: rack, State: metadata.Active})
	}
	return nodes
}

func placed(t *rapid.T, nodes []*metadata.Node, partitions, factor int) [][]int32 {
	replicas, err := place(nodes, partitions, factor, rapid.IntRange(0, 1000).Draw(t, "start"))
	if err != nil || len(replicas) != partitions {
		t.Fatalf("got %v, %v", replicas, err)
	}
	for _, list := range replicas {
		if len(list) != factor || len(slices.Compact(slices.Sorted(slices.Values(list)))) != factor {
			t.Fatalf("%v is not %d different nodes", list, factor)
		}
	}
	return replicas
}

// spread is how many more of the first places of the lists the busiest node has than the idlest.
func spread(nodes []*metadata.Node, replicas [][]int32, places int) int {
	counts := make([]int, len(nodes))
	for _, list := range replicas {
		for _, id := range list[:places] {
			counts[id]++
		}
	}
	return slices.Max(counts) - slices.Min(counts)
}

func TestPlacementIsEvenAcrossEqualRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 6).Draw(t, "nodes in a rack")
		nodes := nodesIn(t, slices.Repeat([]int{size}, rapid.IntRange(1, 5).Draw(t, "number of racks")))
		factor := rapid.IntRange(1, min(len(nodes), 5)).Draw(t, "factor")
		replicas := placed(t, nodes, rapid.IntRange(1, 200).Draw(t, "partitions"), factor)
		// A topic may begin and end in the middle of a round, and each such round can favour a node once for each place.
		if leaders, all := spread(nodes, replicas, 1), spread(nodes, replicas, factor); leaders > 1 || all > 2*factor-1 {
			t.Fatalf("nodes differ by %d leaderships and %d replicas: %v", leaders, all, replicas)
		}
	})
}

func TestPlacementUsesAsManyRacksAsItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 5).Draw(t, "sizes")
		nodes := nodesIn(t, sizes)
		factor := rapid.IntRange(1, len(nodes)).Draw(t, "factor")
		replicas := placed(t, nodes, rapid.IntRange(1, 50).Draw(t, "partitions"), factor)
		for _, list := range replicas {
			racks := map[string]bool{}
			for _, id := range list {
				racks[nodes[id].Rack] = true
			}
			if len(racks) != min(factor, len(sizes)) {
				t.Fatalf("%v is only in the racks %v", list, slices.Collect(maps.Keys(racks)))
			}
		}
		if leaders := spread(nodes, replicas, 1); leaders > 1 {
			t.Fatalf("nodes differ by %d leaderships: %v", leaders, replicas)
		}
	})
}

func TestANodeThatIsDownIsALastResort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := nodesIn(t, []int{rapid.IntRange(2, 8).Draw(t, "nodes")})
		up := rapid.IntRange(1, len(nodes)-1).Draw(t, "up")
		for _, n := range rapid.Permutation(nodes).Draw(t, "order")[up:] {
			n.State = rapid.SampledFrom([]metadata.NodeState{metadata.Fenced, metadata.Stopping}).Draw(t, "state")
		}
		for _, list := range placed(t, nodes, 20, rapid.IntRange(1, len(nodes)).Draw(t, "factor")) {
			for i, id := range list {
				if (nodes[id].State == metadata.Active) != (i < up) {
					t.Fatalf("with %d nodes up, place %d of %v went to one in state %d", up, i, list, nodes[id].State)
				}
			}
		}
	})
}

func TestTheLeadershipsOfANodeWouldGoToAllTheOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(2, 9).Draw(t, "nodes")
		nodes := nodesIn(t, []int{n})
		pairs := map[[2]int32]bool{}
		for _, list := range placed(t, nodes, n*(n-1), 2) {
			pairs[[2]int32(list)] = true
		}
		if len(pairs) != n*(n-1) {
			t.Fatalf("only %d pairs of leader and successor are used", len(pairs))
		}
	})
}

func TestSmallTopicsTakeTurns(t *testing.T) {
	c, _ := threeNodes(t, Options{})
	led := map[int32]int{}
	for i := range 6 {
		led[create(t, c, fmt.Sprint(i)).Topic.Replicas[0][0]]++
	}
	if !maps.Equal(led, map[int32]int{1: 2, 2: 2, 3: 2}) {
		t.Errorf("the nodes lead %v", led)
	}
}
