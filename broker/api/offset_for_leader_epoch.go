package api

import "github.com/twmb/franz-go/pkg/kmsg"

// offsetForLeaderEpoch says where an epoch ended, from which a consumer learns whether what it read is still in the log.
func (s *Server) offsetForLeaderEpoch(_ *call, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range req.Topics {
		answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			answer := &answers[i]
			answer.Partition, answer.LeaderEpoch, answer.EndOffset = asked.Partition, -1, -1
			if p, err := s.ledPartition(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch); err != nil {
				answer.ErrorCode = errorCode(err)
			} else {
				answer.LeaderEpoch, answer.EndOffset = p.EpochEnd(asked.LeaderEpoch)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return resp
}
