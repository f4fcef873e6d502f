package api

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/controller"
	"penstock/replication/metadata"
)

// The types of election.
const preferredElection, uncleanElection = 0, 1

// electLeaders takes a null list for all partitions, and then leaves out of its answer those that needed no election.
func (s *Server) electLeaders(c *call, req *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := adminContext(c, req.TimeoutMillis)
	defer cancel()
	unclean := req.ElectionType == uncleanElection
	image, err := s.currentImage(ctx)
	if !unclean && req.ElectionType != preferredElection {
		err = refusal{kerr.InvalidRequest, fmt.Sprintf("there is no election type %d; use 0 for preferred or 1 for unclean", req.ElectionType)}
	}
	var partitions []namedPartition
	if req.Topics == nil {
		partitions = wantingElection(image, unclean)
	}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			partitions = append(partitions, namedPartition{t.Topic, index})
		}
	}
	partitions, _ = distinct(partitions, func(p namedPartition) namedPartition { return p })

	resp := kmsg.NewPtrElectLeadersResponse()
	resp.ErrorCode, _ = adminError(err)
	outcomes := slices.Repeat([]error{err}, len(partitions)) // Version 0 has no code for the whole request.
	if err == nil {
		outcomes = s.elect(ctx, image, partitions, unclean)
	}
	for i, p := range partitions {
		if req.Topics == nil && errors.Is(outcomes[i], metadata.ErrElectionNotNeeded) {
			continue
		}
		if n := len(resp.Topics); n == 0 || resp.Topics[n-1].Topic != p.topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: p.topic})
		}
		result := kmsg.ElectLeadersResponseTopicPartition{Partition: p.index}
		result.ErrorCode, result.ErrorMessage = adminError(outcomes[i])
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, result)
	}
	return resp
}

func wantingElection(image *metadata.Image, unclean bool) (partitions []namedPartition) {
	for t := range image.Topics() {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Leader == metadata.NoLeader || !unclean && p.Leader != p.Replicas[0] {
				partitions = append(partitions, namedPartition{t.Name, int32(i)})
			}
		}
	}
	return partitions
}

// elect goes in steps, since a client that asks for all partitions cannot split its request.
func (s *Server) elect(ctx context.Context, image *metadata.Image, partitions []namedPartition, unclean bool) []error {
	return changeEach(partitions,
		func(p namedPartition) (metadata.PartitionID, error) { return p.resolve(image) },
		func(ids []metadata.PartitionID) (outcomes []error) {
			for some := range slices.Chunk(ids, controller.MaxPerRequest) {
				outcomes = append(outcomes, s.controller.ElectLeaders(ctx, some, unclean)...)
			}
			return outcomes
		})
}
