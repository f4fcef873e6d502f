package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// describeQuorum gives the controller's view of the metadata log, which Kafka presents as one partition of a topic.
func (s *Server) describeQuorum(c *call, req *kmsg.DescribeQuorumRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadata.ReservedTopic ||
		len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		resp.ErrorCode, resp.ErrorMessage = adminError(refusal{kerr.UnknownTopicOrPartition, "ask for partition 0 of " + metadata.ReservedTopic + ", and nothing else"})
		return resp
	}
	ctx, cancel := adminContext(c, untimed)
	defer cancel()
	status, err := s.quorum.Describe(ctx)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = adminError(err)
		return resp
	}

	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadata.ReservedTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
		LeaderID: status.Leader, LeaderEpoch: int32(status.Term), HighWatermark: status.HighWatermark,
		CurrentVoters: replicaStates(status.Voters), Observers: replicaStates(status.Observers),
	}}}}
	for _, voter := range status.Voters {
		node := kmsg.DescribeQuorumResponseNode{NodeID: voter.Node}
		if host, port, err := config.SplitAddress(voter.Address); err == nil { // A node that is alone may have none.
			node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: s.config().ControllerListenerName(), Host: host, Port: uint16(port)}}
		}
		resp.Nodes = append(resp.Nodes, node)
	}
	return resp
}

func replicaStates(peers []quorum.Peer) (states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) {
	for _, p := range peers {
		states = append(states, kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: p.Node, ReplicaDirectoryID: p.Directory, LogEndOffset: p.End,
			LastFetchTimestamp: timestampOf(p.LastHeard), LastCaughtUpTimestamp: timestampOf(p.LastCaughtUp),
		})
	}
	return states
}

// timestampOf gives -1 for never.
func timestampOf(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}
