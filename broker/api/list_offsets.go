package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine"
	"penstock/replication"
	"penstock/replication/replica"
)

// Negative timestamps ask for a place in the log rather than a time.
const (
	latestOffset          = -1
	earliestOffset        = -2
	largestTimestamp      = -3
	earliestLocalOffset   = -4
	latestTieredOffset    = -5
	earliestPendingUpload = -6
)

// placeVersions has the version of ListOffsets that introduced each place.
var placeVersions = map[int64]int16{
	latestOffset:          0,
	earliestOffset:        0,
	largestTimestamp:      7,
	earliestLocalOffset:   8,
	latestTieredOffset:    9,
	earliestPendingUpload: 11,
}

// offsetNotAvailableFrom is the first version of ListOffsets whose clients know OFFSET_NOT_AVAILABLE.
const offsetNotAvailableFrom = 5

var noOffset = engine.Found{Offset: -1, Timestamp: -1, LeaderEpoch: replication.NoEpoch}

// listOffsets looks up offsets below the high watermark. With no transactions, that is the last stable offset too, so
// both isolation levels get the same answer.
func (s *Server) listOffsets(c *call, req *kmsg.ListOffsetsRequest) kmsg.Response {
	type named struct {
		topic     string
		partition int32
	}
	mentions := make(map[named]int)
	for _, topic := range req.Topics {
		for _, asked := range topic.Partitions {
			mentions[named{topic.Topic, asked.Partition}]++
		}
	}

	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.Topics {
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			found, err := noOffset, error(kerr.InvalidRequest)
			if mentions[named{topic.Topic, asked.Partition}] == 1 {
				found, err = s.listOffset(c, req.Version, topic.Topic, asked)
			}
			answers[i] = kmsg.ListOffsetsResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: errorCode(err),
				Offset: found.Offset, Timestamp: found.Timestamp, LeaderEpoch: found.LeaderEpoch,
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	return resp
}

func (s *Server) listOffset(
	c *call, version int16, topic string, asked kmsg.ListOffsetsRequestTopicPartition,
) (engine.Found, error) {
	if from, known := placeVersions[asked.Timestamp]; asked.Timestamp < 0 && (!known || version < from) {
		return noOffset, kerr.UnsupportedVersion
	}
	if c.ctx.Err() != nil { // Each lookup may read the disk, and a node that is stopping should not wait for thousands.
		return noOffset, replica.ErrNotLeader
	}
	p, err := s.ledPartition(topic, asked.Partition, asked.CurrentLeaderEpoch)
	if err != nil {
		return noOffset, err
	}
	found, ok, err := findOffset(p, asked.Timestamp)
	if errors.Is(err, replication.ErrNewLeader) && version < offsetNotAvailableFrom {
		err = kerr.LeaderNotAvailable
	}
	if !ok || err != nil {
		return noOffset, err
	}
	return found, nil
}

// findOffset gives no answer that depends on the high watermark while an earlier leader's may have been higher: the
// end of the log would seem to go back, or a record to be missing.
func findOffset(p *replication.Partition, timestamp int64) (engine.Found, bool, error) {
	high, unsure := p.Latest()
	switch timestamp {
	case latestOffset:
		return engine.Found{Offset: high, Timestamp: -1, LeaderEpoch: p.LeaderEpoch()}, true, unsure
	case earliestOffset, earliestLocalOffset:
		start := p.Log().Start()
		return engine.Found{Offset: start, Timestamp: -1, LeaderEpoch: p.EpochAt(start)}, true, nil
	case largestTimestamp:
		if unsure != nil {
			return noOffset, false, unsure
		}
		return p.Log().FindLatestTime(high)
	case latestTieredOffset, earliestPendingUpload:
		return noOffset, false, nil // Nothing is tiered.
	default:
		found, ok, err := p.Log().FindTime(timestamp, high)
		if !ok && err == nil {
			err = unsure
		}
		return found, ok, err
	}
}

// ledPartition finds a partition that this node can serve as the leader that the client takes it for.
func (s *Server) ledPartition(topic string, index, currentEpoch int32) (*replication.Partition, error) {
	t := s.replicas.Topic([]byte(topic))
	if t == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	p := t.Partition(index)
	if p == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	if err := p.CheckEpoch(currentEpoch); err != nil {
		return nil, err
	}
	return p, p.Err()
}
