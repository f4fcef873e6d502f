package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

// freshnessWait is how long a listing waits for the controller before it makes do with what this node knows.
// kafka-topics --describe asks for one, and is most needed when there is no controller.
const freshnessWait = 3 * time.Second

// listPartitionReassignments takes a null list for all partitions. It leaves out those that are not moving or do not exist.
func (s *Server) listPartitionReassignments(c *call, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, freshnessWait)
	defer cancel()
	image, _ := s.currentImage(ctx)
	asked := map[namedPartition]bool{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			asked[namedPartition{t.Topic, index}] = true
		}
	}

	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	list := func(t *metadata.Topic) {
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Reassigning() && (req.Topics == nil || asked[namedPartition{t.Name, int32(i)}]) {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(i), Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if topic.Partitions != nil {
			resp.Topics = append(resp.Topics, topic)
		}
	}
	if req.Topics == nil {
		for t := range image.Topics() {
			list(t)
		}
	}
	named, _ := distinct(req.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) string { return t.Topic })
	for _, name := range named {
		if t := image.Topic(name.Topic); t != nil {
			list(t)
		}
	}
	return resp
}
