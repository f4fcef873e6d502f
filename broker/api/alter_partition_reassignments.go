package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// requestedMove has null replicas if it is to cancel the move in progress.
type requestedMove struct {
	namedPartition
	replicas []int32
}

// alterPartitionReassignments answers once the moves have begun.
func (s *Server) alterPartitionReassignments(c *call, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	image, err := s.currentImage(ctx)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = adminError(err)
		return resp
	}

	var moves []requestedMove
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			moves = append(moves, requestedMove{namedPartition{t.Topic, p.Partition}, p.Replicas})
		}
	}
	outcomes := changeEach(moves,
		func(m requestedMove) (metadata.Move, error) { return m.check(image, req.AllowReplicationFactorChange) },
		func(moves []metadata.Move) []error { return s.controller.Reassign(ctx, moves) })

	for _, t := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			result := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			result.ErrorCode, result.ErrorMessage = adminError(outcomes[0])
			topic.Partitions, outcomes = append(topic.Partitions, result), outcomes[1:]
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (m requestedMove) check(image *metadata.Image, mayResize bool) (metadata.Move, error) {
	id, err := m.resolve(image)
	switch {
	case err != nil || m.replicas == nil:
	case len(m.replicas) == 0:
		err = fmt.Errorf("%w: it names no broker; to cancel a move, send null", metadata.ErrInvalidAssignment)
	case !mayResize && len(m.replicas) != replicationFactor(image.Partition(id)):
		err = fmt.Errorf("%w: the move would change it from %d to %d, which the request forbids",
			controller.ErrInvalidReplicationFactor, replicationFactor(image.Partition(id)), len(m.replicas))
	}
	return metadata.Move{ID: id, Replicas: m.replicas}, err
}
