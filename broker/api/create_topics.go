package api

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// useDefault, as a count of partitions or replicas, leaves it to the broker or to the assignment.
const useDefault = -1

// createTopics answers once for each name, when the topics that it created can be used.
func (s *Server) createTopics(c *call, req *kmsg.CreateTopicsRequest) kmsg.Response {
	topics, counts := distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	refusals := make([]error, len(topics))
	var specs []controller.TopicSpec
	for i, topic := range topics {
		if counts[topic.Topic] > 1 {
			refusals[i] = refusal{kerr.InvalidRequest, "the request names the topic more than once"}
		} else if spec, err := s.topicSpec(topic); err != nil {
			// What is wrong with the name comes first, so that "create unless it exists" works whatever else is asked.
			refusals[i] = cmp.Or(s.controller.Image().CheckNewName(topic.Topic), err)
		} else {
			specs = append(specs, spec)
		}
	}

	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	creations := s.controller.CreateTopics(ctx, specs, req.ValidateOnly)

	resp := kmsg.NewPtrCreateTopicsResponse()
	defaults := createdDefaults{}
	for i, topic := range topics {
		outcome := controller.Creation{Err: refusals[i]}
		if outcome.Err == nil {
			outcome, creations = creations[0], creations[1:]
		}
		resp.Topics = append(resp.Topics, s.createdTopic(topic.Topic, outcome, defaults))
	}
	return resp
}

func (s *Server) topicSpec(t kmsg.CreateTopicsRequestTopic) (spec controller.TopicSpec, err error) {
	spec.Name = t.Topic
	if spec.Configs, err = requestedConfigs(t.Configs); err != nil {
		return spec, err
	}
	if len(t.ReplicaAssignment) > 0 {
		if t.NumPartitions != useDefault || t.ReplicationFactor != useDefault {
			return spec, refusal{kerr.InvalidRequest, "with an assignment, the partitions and the replication factor must be -1"}
		}
		spec.Replicas, err = requestedReplicas(t.ReplicaAssignment)
		return spec, err
	}
	spec.Partitions, spec.ReplicationFactor = int(t.NumPartitions), int(t.ReplicationFactor)
	if spec.Partitions == useDefault {
		spec.Partitions = int(s.config().NumPartitions)
	}
	if spec.ReplicationFactor == useDefault {
		spec.ReplicationFactor = int(s.config().DefaultReplicationFactor)
	}
	return spec, nil
}

// requestedConfigs checks a topic's configs. Of two values for a key, the later one counts.
func requestedConfigs(entries []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	configs := make(map[string]string, len(entries))
	for _, entry := range entries {
		if entry.Value == nil {
			return nil, refusal{kerr.InvalidConfig, fmt.Sprintf("%s is null; give it a value or leave it out", entry.Name)}
		}
		configs[entry.Name] = *entry.Value
	}
	if err := config.CheckTopic(configs); err != nil {
		return nil, refusal{kerr.InvalidConfig, err.Error()}
	}
	return configs, nil
}

// requestedReplicas puts an assignment in order of partition.
func requestedReplicas(assignment []kmsg.CreateTopicsRequestTopicReplicaAssignment) ([][]int32, error) {
	replicas := make([][]int32, len(assignment))
	for _, a := range assignment {
		if a.Partition < 0 || int(a.Partition) >= len(replicas) || replicas[a.Partition] != nil {
			return nil, fmt.Errorf("%w: it must name each partition from 0 to %d once",
				metadata.ErrInvalidAssignment, len(replicas)-1)
		}
		replicas[a.Partition] = a.Replicas
	}
	return replicas, nil
}

// createdDefaults are shared by the topics of one request that have no configs of their own, by replication factor.
type createdDefaults map[int16][]kmsg.CreateTopicsResponseTopicConfig

// createdTopic reports on one topic.
func (s *Server) createdTopic(
	name string, outcome controller.Creation, defaults createdDefaults,
) kmsg.CreateTopicsResponseTopic {
	t := kmsg.NewCreateTopicsResponseTopic()
	t.Topic = name
	if outcome.Err != nil {
		t.ErrorCode, t.ErrorMessage = adminError(outcome.Err)
		t.Configs = []kmsg.CreateTopicsResponseTopicConfig{} // Java's client fails on null.
		return t
	}
	created := outcome.Topic
	t.TopicID = created.ID
	t.NumPartitions, t.ReplicationFactor = int32(len(created.Replicas)), int16(len(created.Replicas[0]))
	if len(created.Configs) > 0 {
		t.Configs = s.createdConfigs(created)
	} else if t.Configs = defaults[t.ReplicationFactor]; t.Configs == nil {
		t.Configs = s.createdConfigs(created)
		defaults[t.ReplicationFactor] = t.Configs
	}
	return t
}

func (s *Server) createdConfigs(topic metadata.NewTopic) []kmsg.CreateTopicsResponseTopicConfig {
	entries := s.config().DescribeTopic(topicPolicy(s.controller.Image(), len(topic.Replicas[0])), topic.Configs)
	configs := make([]kmsg.CreateTopicsResponseTopicConfig, len(entries))
	for i, e := range entries {
		configs[i] = kmsg.CreateTopicsResponseTopicConfig{
			Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: int8(e.Source), IsSensitive: e.Sensitive,
		}
	}
	return configs
}
