package metadata

import (
	"fmt"
	"slices"
)

// maxConfigBytes bounds the keys and values set on all topics together.
const maxConfigBytes = 64 << 20

// CreateTopics creates each of Topics that it can. Creating the same id again succeeds and changes nothing.
type CreateTopics struct {
	Topics []NewTopic
	// MaxPartitions bounds the partitions of all topics together. It travels with the command so that nodes with
	// different settings still reach the same verdict.
	MaxPartitions int64
}

// NewTopic is a topic whose replicas have been placed.
type NewTopic struct {
	ID      TopicID
	Name    string
	Configs map[string]string
	// Replicas lists each partition's nodes. Those that are active are in sync, and the first of them leads.
	Replicas [][]int32
}

func (c CreateTopics) apply(d *draft) []error {
	verdicts := make([]error, len(c.Topics))
	for i, t := range c.Topics {
		verdicts[i] = d.create(t, c.MaxPartitions)
	}
	return verdicts
}

func (d *draft) create(n NewTopic, maxPartitions int64) error {
	switch existing := d.topic(n.ID); {
	case existing != nil && existing.Name == n.Name, d.WasDeleted(n.ID):
		return nil // An earlier copy of the command has done it.
	case existing != nil || n.ID == TopicID{}:
		return fmt.Errorf("%w: the topic id %s is not free", ErrStale, FormatID(n.ID))
	}
	if err := d.checkNewName(n.Name); err != nil {
		return err
	}
	if err := d.checkReplicas(n.Replicas); err != nil {
		return err
	}
	t := &Topic{ID: n.ID, Name: n.Name, Configs: n.Configs}
	t.Partitions = d.newPartitions(n.Replicas, d.policyOf(t))
	return d.putWithinLimits(t, maxPartitions)
}

func (m *Image) newPartitions(replicas [][]int32, policy Policy) []Partition {
	partitions := make([]Partition, len(replicas))
	for i, nodes := range replicas {
		partitions[i] = Partition{Leader: NoLeader, Replicas: nodes, ISR: nodes}
		m.settle(&partitions[i], policy)
	}
	return partitions
}

func (d *draft) putWithinLimits(t *Topic, maxPartitions int64) error {
	more := t.usage()
	if old := d.topic(t.ID); old != nil {
		more = more.minus(old.usage())
	}
	switch total := d.usage.plus(more); {
	case int64(total.partitions) > maxPartitions:
		return fmt.Errorf("%w: the cluster has %d partitions and may have %d, so %d more do not fit; "+
			"delete topics or raise penstock.max.partitions", ErrLimit, d.usage.partitions, maxPartitions, more.partitions)
	case total.configBytes > maxConfigBytes:
		return fmt.Errorf("%w: the configs of all topics may take %d bytes; shorten them or delete topics",
			ErrLimit, maxConfigBytes)
	}
	d.put(t)
	return nil
}

func (m *Image) checkReplicas(partitions [][]int32) error {
	if len(partitions) == 0 {
		return fmt.Errorf("%w: it has no partitions", ErrInvalidAssignment)
	}
	for p, replicas := range partitions {
		switch {
		case len(replicas) == 0:
			return fmt.Errorf("%w: partition %d has no replicas", ErrInvalidAssignment, p)
		case len(replicas) != len(partitions[0]):
			return fmt.Errorf("%w: partition %d has %d replicas and partition 0 has %d; give each the same number",
				ErrInvalidAssignment, p, len(replicas), len(partitions[0]))
		}
		if err := m.checkNodes(p, replicas); err != nil {
			return err
		}
	}
	return nil
}

func (m *Image) checkNodes(partition int, replicas []int32) error {
	for i, id := range replicas {
		switch {
		case m.Node(id) == nil:
			return fmt.Errorf("%w: partition %d names broker %d, which is not registered", ErrInvalidAssignment, partition, id)
		case slices.Contains(replicas[:i], id):
			return fmt.Errorf("%w: partition %d names broker %d twice", ErrInvalidAssignment, partition, id)
		}
	}
	return nil
}

func (CreateTopics) kind() kind { return kindCreateTopics }

func (c CreateTopics) encode(e *encoder) {
	e.int(c.MaxPartitions)
	encodeList(e, c.Topics, func(t NewTopic) {
		e.id(t.ID)
		e.string(t.Name)
		e.configs(t.Configs)
		encodeList(e, t.Replicas, e.nodeIDs)
	})
}

func decodeCreateTopics(d *decoder) CreateTopics {
	return CreateTopics{MaxPartitions: d.int(), Topics: decodeList(d, func() NewTopic {
		return NewTopic{ID: d.id(), Name: d.string(), Configs: d.configs(), Replicas: decodeList(d, d.nodeIDs)}
	})}
}
