package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"penstock/replication/metadata"
)

// Reasons why a topic's partitions cannot be placed.
var (
	ErrInvalidPartitions        = errors.New("invalid number of partitions")
	ErrInvalidReplicationFactor = errors.New("invalid replication factor")
)

// place deals leaderships out to the active nodes in turn, from the one at position start. Each round pairs a leader
// with other followers, so that its failure loads many nodes a little. A node that is down gets a replica only if
// there are too few without it.
func place(nodes []*metadata.Node, partitions, factor, start int) ([][]int32, error) {
	var active []*metadata.Node
	var down []int32
	for _, n := range nodes {
		if n.State == metadata.Active {
			active = append(active, n)
		} else {
			down = append(down, n.ID)
		}
	}
	switch {
	case factor < 1:
		return nil, fmt.Errorf("%w: it is %d, and must be at least 1", ErrInvalidReplicationFactor, factor)
	case partitions < 1:
		return nil, fmt.Errorf("%w: it is %d, and must be at least 1", ErrInvalidPartitions, partitions)
	case factor > len(nodes):
		return nil, fmt.Errorf("%w: it is %d, and cannot be more than the number of brokers, %d",
			ErrInvalidReplicationFactor, factor, len(nodes))
	case len(active) == 0:
		return nil, fmt.Errorf("%w: no broker is running", ErrInvalidReplicationFactor)
	}
	ring := alternateRacks(active)
	replicas := make([][]int32, partitions)
	for p := range replicas {
		chosen := choose(ring, start+p, min(factor, len(ring)))
		for i := 0; len(chosen) < factor; i++ {
			chosen = append(chosen, down[(start+p+i)%len(down)])
		}
		replicas[p] = chosen
	}
	return replicas, nil
}

// alternateRacks orders nodes so that neighbours are in different racks, as far as they can be.
func alternateRacks(nodes []*metadata.Node) []*metadata.Node {
	rank, inRack := map[int32]int{}, map[string]int{}
	for _, n := range nodes {
		rank[n.ID] = inRack[n.Rack]
		inRack[n.Rack]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *metadata.Node) int {
		return cmp.Or(cmp.Compare(rank[a.ID], rank[b.ID]), cmp.Compare(a.Rack, b.Rack))
	})
}

// choose takes each follower from a rack that has the fewest of the partition's replicas so far.
func choose(ring []*metadata.Node, turn, factor int) []int32 {
	leader, others := turn%len(ring), len(ring)-1
	chosen, inRack := append(make([]int32, 0, factor), ring[leader].ID), map[string]int{ring[leader].Rack: 1}
	for len(chosen) < factor {
		var best *metadata.Node
		for i := range others {
			n := ring[(leader+1+(turn/len(ring)+i)%others)%len(ring)]
			if !slices.Contains(chosen, n.ID) && (best == nil || inRack[n.Rack] < inRack[best.Rack]) {
				best = n
			}
		}
		chosen = append(chosen, best.ID)
		inRack[best.Rack]++
	}
	return chosen
}
