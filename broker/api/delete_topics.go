package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

// deleteDisabledFrom is the first version of DeleteTopics whose clients know TOPIC_DELETION_DISABLED.
const deleteDisabledFrom = 3

// topicRef is a topic as a request names it.
type topicRef struct {
	name    string
	hasName bool
	id      metadata.TopicID // Zero if there is none.
}

func newTopicRef(name *string, id metadata.TopicID) topicRef {
	if name == nil {
		return topicRef{id: id}
	}
	return topicRef{name: *name, hasName: true, id: id}
}

func (r topicRef) hasID() bool { return r.id != metadata.TopicID{} }

// deletion is one entry of the response. Once its topic has been found, it has both the name and the id.
type deletion struct {
	topicRef
	err error
}

// deleteTopics answers once for each topic, when those that it deleted are no longer served.
func (s *Server) deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	image, _ := s.currentImage(ctx) // With no controller, the deletion fails in its turn.
	deletions := s.planDeletions(image, req)
	var ids []metadata.TopicID
	for _, d := range deletions {
		if d.err == nil {
			ids = append(ids, d.id)
		}
	}
	verdicts := s.controller.DeleteTopics(ctx, ids)

	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, d := range deletions {
		if d.err == nil {
			d.err, verdicts = verdicts[0], verdicts[1:]
		}
		t := kmsg.DeleteTopicsResponseTopic{TopicID: d.id}
		if d.hasName {
			t.Topic = &d.name
		}
		t.ErrorCode, t.ErrorMessage = adminError(d.err)
		resp.Topics = append(resp.Topics, t)
	}
	return resp
}

func (s *Server) planDeletions(image *metadata.Image, req *kmsg.DeleteTopicsRequest) []deletion {
	var all []deletion
	for _, name := range req.TopicNames { // Up to version 5.
		all = append(all, s.planDeletion(image, topicRef{name: name, hasName: true}, req.Version))
	}
	for _, t := range req.Topics {
		all = append(all, s.planDeletion(image, newTopicRef(t.Topic, t.TopicID), req.Version))
	}
	deletions, counts := distinct(all, func(d deletion) topicRef { return d.topicRef })
	for i, d := range deletions {
		if counts[d.topicRef] > 1 && s.config().DeleteTopics {
			deletions[i].err = refusal{kerr.InvalidRequest, "the request names the topic more than once"}
		}
	}
	return deletions
}

func (s *Server) planDeletion(image *metadata.Image, ref topicRef, version int16) deletion {
	const disabled = "topics cannot be deleted while delete.topic.enable is false"
	var topic *metadata.Topic
	switch {
	case !s.config().DeleteTopics && version < deleteDisabledFrom:
		return deletion{ref, refusal{kerr.InvalidRequest, disabled}}
	case !s.config().DeleteTopics:
		return deletion{ref, refusal{kerr.TopicDeletionDisabled, disabled}}
	case ref.hasName == ref.hasID():
		return deletion{ref, refusal{kerr.InvalidRequest, "give either the topic's name or its id"}}
	case ref.hasName:
		if topic = image.Topic(ref.name); topic == nil {
			return deletion{ref, refusal{kerr.UnknownTopicOrPartition, "no topic has this name"}}
		}
	default:
		if topic = image.TopicByID(ref.id); topic == nil {
			return deletion{ref, metadata.ErrUnknownTopicID}
		}
	}
	return deletion{topicRef: newTopicRef(&topic.Name, topic.ID)}
}
