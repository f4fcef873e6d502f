package tests

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

// moveOf cancels if there are no replicas.
func moveOf(version int16, topic string, partition int32, replicas ...int32) *kmsg.AlterPartitionAssignmentsRequest {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Version, req.Topics = version, []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
	}}
	return req
}

func wantMove(t *testing.T, c *harness.Conn, req *kmsg.AlterPartitionAssignmentsRequest, want *kerr.Error) {
	t.Helper()
	resp := c.Do(req).(*kmsg.AlterPartitionAssignmentsResponse)
	wantAdminCode(t, req.Topics, resp.ErrorCode, nil)
	wantAdminCode(t, req.Topics, resp.Topics[0].Partitions[0].ErrorCode, want)
}

func wantMoving(t *testing.T, c *harness.Conn, want string, topics ...kmsg.ListPartitionReassignmentsRequestTopic) {
	t.Helper()
	resp := c.Do(&kmsg.ListPartitionReassignmentsRequest{Topics: topics}).(*kmsg.ListPartitionReassignmentsResponse)
	got := ""
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			got += fmt.Sprintf("%s-%d %v +%v -%v", topic.Topic, p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas)
		}
	}
	if resp.ErrorCode != 0 || got != want {
		t.Errorf("got error %d and the moves %q, want %q", resp.ErrorCode, got, want)
	}
}

// elected returns "topic-partition:code" for each answer. With no partitions it asks for all.
func elected(c *harness.Conn, version int16, kind int8, topic string, partitions ...int32) (answers []string) {
	req := &kmsg.ElectLeadersRequest{Version: version, ElectionType: kind, TimeoutMillis: 60_000}
	if partitions != nil {
		req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: partitions}}
	}
	for _, t := range c.Do(req).(*kmsg.ElectLeadersResponse).Topics {
		for _, p := range t.Partitions {
			answers = append(answers, fmt.Sprintf("%s-%d:%d", t.Topic, p.Partition, p.ErrorCode))
		}
	}
	return answers
}

func wantElected(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("the elections gave %v, want %v", got, want)
	}
}

// awaitFirstPartition waits until the first partition of topic t reads as "leader [replicas] [sorted ISR]".
func awaitFirstPartition(t *testing.T, c *harness.Conn, want string) {
	t.Helper()
	harness.Eventually(t, "the partition is "+want, func() bool {
		topic := askMetadata(c, 12, false, "t").Topics[0]
		return len(topic.Partitions) > 0 &&
			fmt.Sprint(topic.Partitions[0].Leader, topic.Partitions[0].Replicas, slices.Sorted(slices.Values(topic.Partitions[0].ISR))) == want
	})
}

func TestMovesAndElectionsOnOneNodeAtEveryVersion(t *testing.T) {
	c := harness.Start(t).Dial()
	askToCreate(c, 7, false, topicOf("t", 1, 1))
	for version := range int16(2) {
		wantMove(t, c, moveOf(version, "t", 0, 1), nil)
		wantMove(t, c, moveOf(version, "t", 0), kerr.NoReassignmentInProgress)
		wantMove(t, c, moveOf(version, "t", 0, []int32{}...), kerr.InvalidReplicaAssignment)
		wantMove(t, c, moveOf(version, "t", 0, 1, 1), kerr.InvalidReplicaAssignment)
		wantMove(t, c, moveOf(version, "t", 0, 2), kerr.InvalidReplicaAssignment)
		wantMove(t, c, moveOf(version, "t", -1, 1), kerr.UnknownTopicOrPartition)
		wantMove(t, c, moveOf(version, "missing", 0, 1), kerr.UnknownTopicOrPartition)
	}
	wantMoving(t, c, "")
	for version := range int16(3) {
		wantElected(t, elected(c, version, 0, "t", 0, 0, 1), "t-0:84", "t-1:3")
		wantElected(t, elected(c, version, 1, "missing", 0), "missing-0:3")
		wantElected(t, elected(c, version, 0, ""))
	}
	wantElected(t, elected(c, 2, 2, "t", 0), "t-0:42")
}

func TestAMoveIsListedUntilItIsCancelledOrDone(t *testing.T) {
	cluster := harness.StartCluster(t, 4)
	c, other, fourth := cluster.Brokers[0].Dial(), cluster.Brokers[1].Dial(), cluster.Brokers[3]
	askToCreate(c, 7, false, assignedTopic("t", -1, []int32{0, 1, 2}, []int32{1, 1, 2}))
	wantStoredAt(t, cluster.Brokers[0].Produce("t", 0, freshBatch(5)), 0)
	fourth.Stop()

	strict := moveOf(1, "t", 0, 4, 3, 2)
	strict.AllowReplicationFactorChange = false
	wantMove(t, other, strict, kerr.InvalidReplicationFactor)
	wantMove(t, other, moveOf(0, "t", 0, 4, 2), nil)
	const moving = "t-0 [4 2 1] +[4] -[1]"
	wantMoving(t, c, moving)
	wantMoving(t, c, moving, kmsg.ListPartitionReassignmentsRequestTopic{Topic: "t", Partitions: []int32{0, 0, 1, 9}})
	wantMoving(t, c, "", kmsg.ListPartitionReassignmentsRequestTopic{Topic: "t", Partitions: []int32{1}})
	wantMove(t, c, moveOf(1, "t", 0), nil)
	wantMoving(t, other, "")

	wantMove(t, c, moveOf(1, "t", 0, 4, 3), nil)
	fourth.Restart()
	c = fourth.Dial()
	awaitFirstPartition(t, c, "4 [4 3] [3 4]")
	wantMoving(t, c, "")
	wantStoredAt(t, fourth.Produce("t", 0, freshBatch(1)), 5)
}

func TestPreferredAndUncleanElections(t *testing.T) {
	cluster := harness.StartCluster(t, 5)
	c, fourth, fifth := cluster.Brokers[0].Dial(), cluster.Brokers[3], cluster.Brokers[4]
	askToCreate(c, 7, false, assignedTopic("t", -1, []int32{0, 4, 5}, []int32{1, 1, 2}))
	fourth.Stop()
	awaitFirstPartition(t, c, "5 [4 5] [5]")
	wantElected(t, elected(c, 2, 0, ""), "t-0:80")
	fourth.Restart()
	awaitFirstPartition(t, c, "5 [4 5] [4 5]")
	wantElected(t, elected(c, 0, 0, ""), "t-0:0")
	awaitFirstPartition(t, c, "4 [4 5] [4 5]")

	fifth.Stop()
	awaitFirstPartition(t, c, "4 [4 5] [4]")
	fourth.Stop()
	awaitFirstPartition(t, c, "-1 [4 5] []")
	wantElected(t, elected(c, 2, 1, ""), "t-0:83")
	fifth.Restart()
	wantElected(t, elected(c, 2, 0, "t", 0), "t-0:80")
	wantElected(t, elected(c, 1, 1, "t", 0, 1), "t-0:0", "t-1:84")
	awaitFirstPartition(t, c, "5 [4 5] [5]")
}
