package tests

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/tests/harness"
)

type quorumMembers = []kmsg.DescribeQuorumResponseTopicPartitionReplicaState

func askQuorum(c *harness.Conn, version int16, topic string) *kmsg.DescribeQuorumResponse {
	return c.Do(&kmsg.DescribeQuorumRequest{Version: version, Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}).(*kmsg.DescribeQuorumResponse)
}

func quorumOf(t *testing.T, c *harness.Conn) kmsg.DescribeQuorumResponseTopicPartition {
	t.Helper()
	resp := askQuorum(c, 2, "__cluster_metadata")
	if resp.ErrorCode != 0 {
		t.Fatalf("describing the quorum: %s", *resp.ErrorMessage)
	}
	return resp.Topics[0].Partitions[0]
}

func quorumNodes(members quorumMembers) (ids []int32) {
	for _, m := range members {
		ids = append(ids, m.ReplicaID)
	}
	slices.Sort(ids)
	return ids
}

func askToAddVoter(c *harness.Conn, version int16, cluster *string, node int32, directory [16]byte, listener, address string) int16 {
	host, port, _ := config.SplitAddress(address)
	return c.Do(&kmsg.AddRaftVoterRequest{
		Version: version, ClusterID: cluster, TimeoutMillis: 60_000, VoterID: node, VoterDirectoryID: directory, AckWhenCommitted: true,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: listener, Host: host, Port: uint16(port)}},
	}).(*kmsg.AddRaftVoterResponse).ErrorCode
}

func askToRemoveVoter(c *harness.Conn, cluster *string, node int32, directory [16]byte) int16 {
	return c.Do(&kmsg.RemoveRaftVoterRequest{ClusterID: cluster, VoterID: node, VoterDirectoryID: directory}).(*kmsg.RemoveRaftVoterResponse).ErrorCode
}

func askToUnregister(c *harness.Conn, node int32) int16 {
	return c.Do(&kmsg.UnregisterBrokerRequest{BrokerID: node}).(*kmsg.UnregisterBrokerResponse).ErrorCode
}

func TestTheQuorumOfOneNodeAtEveryVersion(t *testing.T) {
	b := harness.Start(t, "node.id=7")
	c := b.Dial()
	for version := range int16(3) {
		wantAdminCode(t, "another topic", askQuorum(c, version, "t").ErrorCode, kerr.UnknownTopicOrPartition)
		got := askQuorum(c, version, "__cluster_metadata").Topics[0].Partitions[0]
		if got.LeaderID != 7 || got.LeaderEpoch < 1 || got.HighWatermark < 1 || len(got.CurrentVoters) != 1 || got.Observers != nil {
			t.Errorf("version %d: got %+v", version, got)
		}
	}

	own, other := quorumOf(t, c).CurrentVoters[0].ReplicaDirectoryID, [16]byte{1}
	for version := range int16(2) {
		wantAdminCode(t, "another cluster", askToAddVoter(c, version, new("other"), 8, other, "CONTROLLER", b.Addr), kerr.InconsistentClusterID)
		wantAdminCode(t, "another listener", askToAddVoter(c, version, nil, 8, other, "PLAINTEXT", b.Addr), kerr.InvalidRequest)
		wantAdminCode(t, "no address", askToAddVoter(c, version, nil, 8, other, "CONTROLLER", ""), kerr.InvalidRequest)
		wantAdminCode(t, "no directory", askToAddVoter(c, version, nil, 8, [16]byte{}, "CONTROLLER", b.Addr), kerr.InvalidRequest)
		wantAdminCode(t, "itself", askToAddVoter(c, version, nil, 7, own, "CONTROLLER", b.Addr), kerr.DuplicateVoter)
	}
	wantAdminCode(t, "another cluster", askToRemoveVoter(c, new("other"), 7, own), kerr.InconsistentClusterID)
	wantAdminCode(t, "another directory", askToRemoveVoter(c, nil, 7, other), kerr.VoterNotFound)
	wantAdminCode(t, "the last voter", askToRemoveVoter(c, nil, 7, own), kerr.InvalidRequest)
	wantAdminCode(t, "a running broker", askToUnregister(c, 7), kerr.InvalidRequest)
	wantAdminCode(t, "an unknown broker", askToUnregister(c, 8), kerr.BrokerIDNotRegistered)
}

func TestAVoterIsRemovedAndAddedThroughABrokerThatHasNoVote(t *testing.T) {
	cluster := harness.StartCluster(t, 4)
	c := cluster.Brokers[3].Dial()
	awaitMembers := func(want string) {
		t.Helper()
		harness.Eventually(t, "the voters and observers are "+want, func() bool {
			q := quorumOf(t, c)
			return fmt.Sprint(quorumNodes(q.CurrentVoters), quorumNodes(q.Observers)) == want
		})
	}
	awaitMembers("[1 2 3] [4]")
	for _, node := range askQuorum(c, 2, "__cluster_metadata").Nodes {
		if l := node.Listeners[0]; l.Name != "CONTROLLER" || net.JoinHostPort(l.Host, fmt.Sprint(l.Port)) != cluster.ControllerAddr(int(node.NodeID)) {
			t.Errorf("node %d has the listener %+v", node.NodeID, l)
		}
	}

	voters := quorumOf(t, c).CurrentVoters
	third := voters[slices.IndexFunc(voters, func(v kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool { return v.ReplicaID == 3 })]
	id := askMetadata(c, 12, false).ClusterID
	wantAdminCode(t, "removing", askToRemoveVoter(c, id, 3, third.ReplicaDirectoryID), nil)
	awaitMembers("[1 2] [3 4]")
	wantAdminCode(t, "adding", askToAddVoter(c, 1, id, 3, third.ReplicaDirectoryID, "CONTROLLER", cluster.ControllerAddr(3)), nil)
	awaitMembers("[1 2 3] [4]")

	cluster.Brokers[0].Stop()
	wantAdminCode(t, "a change that needs its vote", askToCreate(c, 7, false, topicOf("t", 1, 1))[0].ErrorCode, nil)
}

func TestAStoppedBrokerIsUnregistered(t *testing.T) {
	cluster := harness.StartCluster(t, 4)
	c := cluster.Brokers[1].Dial()
	wantAdminCode(t, "while it runs", askToUnregister(c, 4), kerr.InvalidRequest)
	cluster.Brokers[3].Stop()
	harness.Eventually(t, "it is fenced and unregistered", func() bool { return askToUnregister(c, 4) == 0 })
	wantAdminCode(t, "again", askToUnregister(c, 4), kerr.BrokerIDNotRegistered)
	wantAdminCode(t, "four replicas", askToCreate(c, 7, false, topicOf("t", 1, 4))[0].ErrorCode, kerr.InvalidReplicationFactor)
}

func TestWithNoControllerChangesTimeOutAndListingsGoOn(t *testing.T) {
	cluster := harness.StartCluster(t, 2)
	c := cluster.Brokers[0].Dial()
	askToCreate(c, 7, false, assignedTopic("t", -1, []int32{0, 1}))
	cluster.Brokers[1].Stop()
	harness.Eventually(t, "a change times out", func() bool {
		req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{growthOf("t", 2)}}
		return c.Do(req).(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode == kerr.RequestTimedOut.Code
	})
	wantMoving(t, c, "")
	wantConfigLines(t, configsDescribed(c, 4, false, topicConfigsAsked("t", "retention.bytes"))[0], "retention.bytes=-1/5")
	cluster.Start()
	wantAdminCode(t, "with a controller again", askToGrow(c, 3, false, growthOf("t", 3))[0].ErrorCode, nil)
}
