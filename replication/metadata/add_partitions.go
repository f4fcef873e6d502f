package metadata

import (
	"fmt"
	"slices"
)

// AddPartitions grows topics. Adding the same partitions again succeeds and changes nothing.
type AddPartitions struct {
	Topics        []Growth
	MaxPartitions int64 // As in [CreateTopics].
}

// Growth lists the replicas of a topic's new partitions, the first of which has the index From.
type Growth struct {
	Topic    TopicID
	From     int32
	Replicas [][]int32
}

func (c AddPartitions) apply(d *draft) []error {
	verdicts := make([]error, len(c.Topics))
	for i, g := range c.Topics {
		verdicts[i] = d.grow(g, c.MaxPartitions)
	}
	return verdicts
}

func (d *draft) grow(g Growth, maxPartitions int64) error {
	old := d.topic(g.Topic)
	if old == nil {
		return fmt.Errorf("%w: %s", ErrUnknownTopicID, FormatID(g.Topic))
	}
	if int(g.From) != len(old.Partitions) {
		same := func(p Partition, replicas []int32) bool { return slices.Equal(p.Replicas, replicas) }
		if old.partition(g.From) != nil && slices.EqualFunc(old.Partitions[g.From:], g.Replicas, same) {
			return nil
		}
		return fmt.Errorf("%w: the topic has %d partitions, not %d", ErrStale, len(old.Partitions), g.From)
	}
	if err := d.checkReplicas(g.Replicas); err != nil {
		return err
	}
	t := *old
	t.Partitions = slices.Concat(old.Partitions, d.newPartitions(g.Replicas, d.policyOf(old)))
	return d.putWithinLimits(&t, maxPartitions)
}

func (AddPartitions) kind() kind { return kindAddPartitions }

func (c AddPartitions) encode(e *encoder) {
	e.int(c.MaxPartitions)
	encodeList(e, c.Topics, func(g Growth) {
		e.id(g.Topic)
		e.int32(g.From)
		encodeList(e, g.Replicas, e.nodeIDs)
	})
}

func decodeAddPartitions(d *decoder) AddPartitions {
	return AddPartitions{MaxPartitions: d.int(), Topics: decodeList(d, func() Growth {
		return Growth{Topic: d.id(), From: d.int32(), Replicas: decodeList(d, d.nodeIDs)}
	})}
}
