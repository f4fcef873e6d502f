package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

// The versions of Metadata from which a client can refuse auto-creation, and can name a topic by its id.
const autoCreateFlagFrom, metadataByIDFrom = 4, 12

// metadata describes the brokers and the topics asked for, all from one image.
func (s *Server) metadata(c *call, req *kmsg.MetadataRequest) kmsg.Response {
	ids, names, ok := requestedTopics(req)
	if !ok {
		return refuseMetadata(req)
	}
	image := s.controller.Image()
	resp := kmsg.NewPtrMetadataResponse()
	resp.Brokers = advertisedBrokers(c, image)
	resp.ClusterID = new(image.ClusterID())
	resp.ControllerID = s.config().NodeID // Clients send admin requests there, and any broker takes them.
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations
	}

	switch {
	case req.Topics == nil || req.Version == 0 && len(req.Topics) == 0:
		for topic := range image.Topics() {
			resp.Topics = append(resp.Topics, describeTopic(topic, resp.Brokers))
		}
	case len(ids) > 0:
		resp.Topics = describeByID(image, ids, resp.Brokers)
	default:
		resp.Topics = describeByName(image, names, resp.Brokers)
		if s.config().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < autoCreateFlagFrom) {
			s.autoCreate(c, resp.Topics)
		}
	}

	for i := range resp.Topics {
		if t := &resp.Topics[i]; t.Topic != nil && req.IncludeTopicAuthorizedOperations {
			t.AuthorizedOperations = topicOperations
		}
	}
	return resp
}

// requestedTopics returns the distinct ids that a request has or, if it has none, its distinct names.
func requestedTopics(req *kmsg.MetadataRequest) (ids []metadata.TopicID, names []string, ok bool) {
	unnamed := false
	for _, t := range req.Topics {
		switch ref := newTopicRef(t.Topic, t.TopicID); {
		case ref.hasID():
			ids = append(ids, ref.id)
		case ref.hasName:
			names = append(names, ref.name)
		default:
			unnamed = true
		}
	}
	if len(ids) > 0 {
		ids, _ = distinct(ids, func(id metadata.TopicID) metadata.TopicID { return id })
		return ids, nil, req.Version >= metadataByIDFrom
	}
	names, _ = distinct(names, func(name string) string { return name })
	return nil, names, !unnamed
}

// refuseMetadata answers a request that names some topic in a way that its version does not allow.
func refuseMetadata(req *kmsg.MetadataRequest) kmsg.Response {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ErrorCode = kerr.InvalidRequest.Code
	for _, asked := range req.Topics {
		t := missingTopic(newTopicRef(asked.Topic, asked.TopicID).name, kerr.InvalidRequest)
		t.TopicID = asked.TopicID
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

func describeByID(image *metadata.Image, ids []metadata.TopicID, brokers brokerList) []kmsg.MetadataResponseTopic {
	topics := make([]kmsg.MetadataResponseTopic, len(ids))
	for i, id := range ids {
		if topic := image.TopicByID(id); topic != nil {
			topics[i] = describeTopic(topic, brokers)
		} else {
			topics[i] = kmsg.NewMetadataResponseTopic()
			topics[i].TopicID, topics[i].ErrorCode = id, kerr.UnknownTopicID.Code
		}
	}
	return topics
}

func describeByName(image *metadata.Image, names []string, brokers brokerList) []kmsg.MetadataResponseTopic {
	topics := make([]kmsg.MetadataResponseTopic, len(names))
	for i, name := range names {
		switch topic := image.Topic(name); {
		case topic != nil:
			topics[i] = describeTopic(topic, brokers)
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

// describeTopic's result shares memory with topic. It never names a leader that is not among brokers.
func describeTopic(topic *metadata.Topic, brokers brokerList) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.TopicID, t.IsInternal = &topic.Name, topic.ID, metadata.IsInternal(topic.Name)
	t.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		t.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
		}
		if !slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == p.Leader }) {
			t.Partitions[i].Leader, t.Partitions[i].ErrorCode = -1, kerr.LeaderNotAvailable.Code
		}
	}
	return t
}
