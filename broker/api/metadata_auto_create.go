package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// An internal topic is created with Kafka's defaults for it, and not with those for ordinary topics.
const internalPartitions, internalSegmentBytes = 50, "104857600"

var internalConfigs = map[string]map[string]string{
	metadata.OffsetsTopic: {
		"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": internalSegmentBytes,
	},
	metadata.TransactionsTopic: {
		"cleanup.policy": "compact", "compression.type": "uncompressed", "segment.bytes": internalSegmentBytes,
		"unclean.leader.election.enable": "false",
	},
	metadata.ShareGroupsTopic: {
		"cleanup.policy": "delete", "compression.type": "producer", "segment.bytes": internalSegmentBytes,
		"retention.ms": "-1",
	},
}

// autoCreate creates the topics that a Metadata response reports as unknown. As on Kafka they stay unknown in this
// response, but the next request finds them. Where asking again cannot help, the entry gets the reason instead.
func (s *Server) autoCreate(c *call, topics []kmsg.MetadataResponseTopic) {
	var specs []controller.TopicSpec
	var entries []*kmsg.MetadataResponseTopic
	partitions := 0
	for i, t := range topics {
		if t.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			continue
		}
		spec := s.autoSpec(*t.Topic)
		if partitions += spec.Partitions; partitions > controller.MaxPerRequest && len(specs) > 0 {
			break // The client will ask again for the rest.
		}
		specs, entries = append(specs, spec), append(entries, &topics[i])
	}
	if len(specs) == 0 || s.quorum.Leaseless() { // Waiting for a controller that is gone would delay the other topics.
		return
	}

	ctx, cancel := context.WithTimeout(c.ctx, shortestAdminWait)
	defer cancel()
	for i, creation := range s.controller.CreateTopics(ctx, specs, false) {
		switch tooFew := errors.Is(creation.Err, controller.ErrInvalidReplicationFactor); {
		case tooFew && !s.config().Alone(): // More brokers may be about to join, so the client should keep asking.
			if s.autoCreateLog.due(time.Now()) {
				s.logger.Warn("cannot create a topic on first use; start more brokers, or lower its replication factor",
					"topic", specs[i].Name, "cause", creation.Err)
			}
		case tooFew, errors.Is(creation.Err, metadata.ErrLimit):
			entries[i].ErrorCode, _ = adminError(creation.Err)
		}
	}
}

func (s *Server) autoSpec(name string) controller.TopicSpec {
	spec := controller.TopicSpec{
		Name: name, Partitions: int(s.config().NumPartitions), ReplicationFactor: int(s.config().DefaultReplicationFactor),
	}
	if metadata.IsInternal(name) {
		spec.Partitions, spec.Configs = internalPartitions, internalConfigs[name]
	}
	return spec
}
