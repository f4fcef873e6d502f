package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/net/wire"
	"penstock/replication/metadata"
)

// A topicView describes topics to one client.
type topicView struct {
	image   *metadata.Image
	version int16
	brokers []wire.Endpoint // Those that the response lists, ascending by id.
}

func (v *topicView) byID(ids []metadata.TopicID) []kmsg.MetadataResponseTopic {
	topics := make([]kmsg.MetadataResponseTopic, len(ids))
	for i, id := range ids {
		if topic := v.image.TopicByID(id); topic != nil {
			topics[i] = v.describe(topic)
		} else {
			topics[i] = kmsg.NewMetadataResponseTopic()
			topics[i].TopicID, topics[i].ErrorCode = id, kerr.UnknownTopicID.Code
		}
	}
	return topics
}

func (v *topicView) byName(names []string) []kmsg.MetadataResponseTopic {
	topics := make([]kmsg.MetadataResponseTopic, len(names))
	for i, name := range names {
		switch topic := v.image.Topic(name); {
		case topic != nil:
			topics[i] = v.describe(topic)
		case metadata.CheckName(name) != nil:
			topics[i] = missingTopic(name, kerr.InvalidTopicException)
		default:
			topics[i] = missingTopic(name, kerr.UnknownTopicOrPartition)
		}
	}
	return topics
}

func missingTopic(name string, why *kerr.Error) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.IsInternal, t.ErrorCode = &name, metadata.IsInternal(name), why.Code
	return t
}

// describe's result shares memory with topic.
func (v *topicView) describe(topic *metadata.Topic) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.TopicID, t.IsInternal = &topic.Name, topic.ID, metadata.IsInternal(topic.Name)
	t.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i := range topic.Partitions {
		t.Partitions[i] = v.partition(int32(i), &topic.Partitions[i])
	}
	return t
}

// partition never names a leader that is not among the brokers.
func (v *topicView) partition(index int32, p *metadata.Partition) kmsg.MetadataResponseTopicPartition {
	d := kmsg.MetadataResponseTopicPartition{
		Partition: index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
	}
	for _, id := range p.Replicas {
		if v.unlisted(id) || v.image.Node(id).State == metadata.Fenced || slices.Contains(p.Offline, id) {
			d.OfflineReplicas = append(d.OfflineReplicas, id)
		}
	}
	if v.version == 0 { // Its clients look every replica up among the brokers.
		d.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), v.unlisted)
		d.ISR = slices.DeleteFunc(slices.Clone(p.ISR), v.unlisted)
	}
	switch {
	case v.unlisted(p.Leader) && p.Leader != metadata.NoLeader && v.version >= listenerNotFoundFrom:
		d.Leader, d.ErrorCode = metadata.NoLeader, kerr.ListenerNotFound.Code
	case v.unlisted(p.Leader):
		d.Leader, d.ErrorCode = metadata.NoLeader, kerr.LeaderNotAvailable.Code
	case len(d.Replicas) < len(p.Replicas):
		d.ErrorCode = kerr.ReplicaNotAvailable.Code
	}
	return d
}

func (v *topicView) unlisted(node int32) bool {
	_, found := slices.BinarySearchFunc(v.brokers, node, func(b wire.Endpoint, id int32) int { return cmp.Compare(b.Node, id) })
	return !found
}
