package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/controller"
)

// createPartitions answers once for each name, when this node knows of the new partitions.
func (s *Server) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	topics, counts := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	outcomes := changeEach(topics,
		func(t kmsg.CreatePartitionsRequestTopic) (controller.GrowthSpec, error) {
			if counts[t.Topic] > 1 {
				return controller.GrowthSpec{}, refusal{kerr.InvalidRequest, "the request names the topic more than once"}
			}
			return growthSpec(t), nil
		},
		func(specs []controller.GrowthSpec) []error {
			return s.controller.CreatePartitions(ctx, specs, req.ValidateOnly)
		})

	resp := kmsg.NewPtrCreatePartitionsResponse()
	for i, topic := range topics {
		result := kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic}
		result.ErrorCode, result.ErrorMessage = adminError(outcomes[i])
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// growthSpec takes an empty assignment for none, since some clients cannot send a null one.
func growthSpec(t kmsg.CreatePartitionsRequestTopic) controller.GrowthSpec {
	spec := controller.GrowthSpec{Topic: t.Topic, Count: int(t.Count)}
	for _, a := range t.Assignment {
		spec.Replicas = append(spec.Replicas, a.Replicas)
	}
	return spec
}
