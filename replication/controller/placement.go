package controller

import (
	"errors"
	"fmt"

	"penstock/replication/metadata"
)

// Reasons why a topic's partitions cannot be placed.
var (
	ErrInvalidPartitions        = errors.New("invalid number of partitions")
	ErrInvalidReplicationFactor = errors.New("invalid replication factor")
)

// place deals replicas out to nodes in turn. The first partition's leader is the node at position start, counting
// round and round. Partitions with the same replicas share one slice.
func place(nodes []*metadata.Node, partitions, factor, start int) ([][]int32, error) {
	switch {
	case factor < 1:
		return nil, fmt.Errorf("%w: it is %d, and must be at least 1", ErrInvalidReplicationFactor, factor)
	case partitions < 1:
		return nil, fmt.Errorf("%w: it is %d, and must be at least 1", ErrInvalidPartitions, partitions)
	case factor > len(nodes):
		return nil, fmt.Errorf("%w: it is %d, and cannot be more than the number of brokers, %d",
			ErrInvalidReplicationFactor, factor, len(nodes))
	}
	ring := make([]int32, len(nodes)+factor)
	for i := range ring {
		ring[i] = nodes[i%len(nodes)].ID
	}
	replicas := make([][]int32, partitions)
	for p := range replicas {
		first := (start + p) % len(nodes)
		replicas[p] = ring[first : first+factor]
	}
	return replicas, nil
}
