package controller

import (
	"context"
	"fmt"
	"slices"

	"penstock/replication/metadata"
)

// GrowthSpec asks that a topic have Count partitions. If Replicas is not nil, it lists the nodes of the new ones.
type GrowthSpec struct {
	Topic    string
	Count    int
	Replicas [][]int32
}

// CreatePartitions grows topics, and reports on each in order.
func (c *Controller) CreatePartitions(ctx context.Context, specs []GrowthSpec, dryRun bool) []error {
	room := MaxPerRequest
	plan := func(image *metadata.Image, spec GrowthSpec) (metadata.Growth, error) {
		g, err := planGrowth(image, spec, room)
		room -= len(g.Replicas)
		return g, err
	}
	return request[GrowthSpec, metadata.Growth]{specs: specs, plan: plan, dryRun: dryRun,
		command: func(topics []metadata.Growth) metadata.Command {
			room = MaxPerRequest
			return metadata.AddPartitions{Topics: topics, MaxPartitions: int64(c.options.MaxPartitions)}
		}}.commit(ctx, c)
}

func planGrowth(image *metadata.Image, spec GrowthSpec, room int) (g metadata.Growth, err error) {
	t := image.Topic(spec.Topic)
	if t == nil {
		return g, fmt.Errorf("%w: %s", ErrUnknownTopic, spec.Topic)
	}
	first := &t.Partitions[0]
	more, factor := spec.Count-len(t.Partitions), len(first.Replicas)-len(first.Adding)
	switch {
	case more <= 0:
		return g, fmt.Errorf("%w: the topic has %d, so ask for more than that", ErrInvalidPartitions, len(t.Partitions))
	case more > room:
		return g, fmt.Errorf("%w: one request may create %d partitions; split it up", metadata.ErrLimit, MaxPerRequest)
	case spec.Replicas == nil:
		spec.Replicas, err = place(image.Nodes(), more, factor, image.PartitionCount())
	case len(spec.Replicas) != more:
		return g, fmt.Errorf("%w: it lists %d partitions, and %d are to be added", metadata.ErrInvalidAssignment, len(spec.Replicas), more)
	case len(spec.Replicas[0]) != factor:
		return g, fmt.Errorf("%w: it gives a partition %d replicas, and the others have %d", metadata.ErrInvalidAssignment, len(spec.Replicas[0]), factor)
	}
	return metadata.Growth{Topic: t.ID, From: int32(len(t.Partitions)), Replicas: spec.Replicas}, err
}

// ElectLeaders holds preferred or unclean elections, and reports on each partition in order.
func (c *Controller) ElectLeaders(ctx context.Context, ids []metadata.PartitionID, unclean bool) []error {
	return request[metadata.PartitionID, metadata.Election]{specs: ids,
		plan: func(image *metadata.Image, id metadata.PartitionID) (metadata.Election, error) {
			if p := image.Partition(id); p != nil {
				return metadata.Election{ID: id, LeaderEpoch: p.LeaderEpoch}, nil
			}
			return metadata.Election{}, metadata.ErrUnknownPartition
		},
		command: func(elections []metadata.Election) metadata.Command {
			return metadata.ElectLeaders{Unclean: unclean, Partitions: elections}
		}}.commit(ctx, c)
}

// Reassign starts or cancels moves, and reports on each in order.
func (c *Controller) Reassign(ctx context.Context, moves []metadata.Move) []error {
	return request[metadata.Move, metadata.Move]{specs: moves,
		plan:    func(_ *metadata.Image, move metadata.Move) (metadata.Move, error) { return move, nil },
		command: func(moves []metadata.Move) metadata.Command { return metadata.Reassign{Moves: moves} },
	}.commit(ctx, c)
}

// Displaced returns the partitions whose preferred replica could lead them, and does not.
func Displaced(image *metadata.Image) (ids []metadata.PartitionID) {
	for t := range image.Topics() {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Leader != p.Replicas[0] && !p.Reassigning() && slices.Contains(p.ISR, p.Replicas[0]) {
				ids = append(ids, metadata.PartitionID{Topic: t.ID, Index: int32(i)})
			}
		}
	}
	return ids
}
