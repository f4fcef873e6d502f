package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

// The versions of Metadata from which a client can refuse auto-creation, knows LISTENER_NOT_FOUND, and can name a topic
// by its id.
const autoCreateFlagFrom, listenerNotFoundFrom, metadataByIDFrom = 4, 6, 12

// metadata describes the brokers and the topics asked for, all from one image.
func (s *Server) metadata(c *call, req *kmsg.MetadataRequest) kmsg.Response {
	ids, names, ok := requestedTopics(req)
	if !ok {
		return refuseMetadata(req)
	}
	image := s.controller.Image()
	resp := kmsg.NewPtrMetadataResponse()
	view := &topicView{image: image, version: req.Version, brokers: s.advertisedBrokers(c, image, false)}
	for _, b := range view.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.Node, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
	}
	resp.ClusterID = new(image.ClusterID())
	resp.ControllerID = s.adminBroker(image, view.brokers)
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations
	}

	switch {
	case req.Topics == nil || req.Version == 0 && len(req.Topics) == 0:
		for topic := range image.Topics() {
			resp.Topics = append(resp.Topics, view.describe(topic))
		}
	case len(ids) > 0:
		resp.Topics = view.byID(ids)
	default:
		resp.Topics = view.byName(names)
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
