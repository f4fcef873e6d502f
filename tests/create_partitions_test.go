package tests

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

func growthOf(topic string, count int32, replicas ...[]int32) kmsg.CreatePartitionsRequestTopic {
	g := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, list := range replicas {
		g.Assignment = append(g.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: list})
	}
	return g
}

func askToGrow(c *harness.Conn, version int16, dryRun bool, topics ...kmsg.CreatePartitionsRequestTopic) []kmsg.CreatePartitionsResponseTopic {
	req := &kmsg.CreatePartitionsRequest{Version: version, ValidateOnly: dryRun, Topics: topics, TimeoutMillis: 60_000}
	return c.Do(req).(*kmsg.CreatePartitionsResponse).Topics
}

func TestCreatePartitionsAtEveryVersion(t *testing.T) {
	b := harness.Start(t)
	c := b.Dial()
	for version := range int16(4) {
		topic, _ := b.CreateTopic(1)
		wantStoredAt(t, b.Produce(topic, 0, freshBatch(1)), 0)
		wantAdminCode(t, "a dry run", askToGrow(c, version, true, growthOf(topic, 9))[0].ErrorCode, nil)
		wantAdminCode(t, "placed", askToGrow(c, version, false, growthOf(topic, 2))[0].ErrorCode, nil)
		wantAdminCode(t, "assigned", askToGrow(c, version, false, growthOf(topic, 3, []int32{1}))[0].ErrorCode, nil)
		wantStoredAt(t, b.Produce(topic, 0, freshBatch(1)), 1)
		wantStoredAt(t, b.Produce(topic, 2, freshBatch(1)), 0)
		wantRefused(t, b.Produce(topic, 3, freshBatch(1)), kerr.UnknownTopicOrPartition)
	}
}

func TestCreatePartitionsRefusals(t *testing.T) {
	b := harness.Start(t, "penstock.max.partitions=10")
	topic, _ := b.CreateTopic(2)
	c := b.Dial()
	for _, test := range []struct {
		asked kmsg.CreatePartitionsRequestTopic
		want  *kerr.Error
	}{
		{growthOf("missing", 3), kerr.UnknownTopicOrPartition},
		{growthOf(topic, 2), kerr.InvalidPartitions},
		{growthOf(topic, math.MinInt32), kerr.InvalidPartitions},
		{growthOf(topic, math.MaxInt32), kerr.PolicyViolation},
		{growthOf(topic, 11), kerr.PolicyViolation},
		{growthOf(topic, 4, []int32{1}), kerr.InvalidReplicaAssignment},
		{growthOf(topic, 3, []int32{2}), kerr.InvalidReplicaAssignment},
		{growthOf(topic, 3, []int32{1, 1}), kerr.InvalidReplicaAssignment},
		{growthOf(topic, 4, []int32{1}, []int32{}), kerr.InvalidReplicaAssignment},
	} {
		wantAdminCode(t, test.asked, askToGrow(c, 3, false, test.asked)[0].ErrorCode, test.want)
	}
	twice := askToGrow(c, 3, false, growthOf(topic, 3), growthOf(topic, 4))
	wantAdminCode(t, "a topic named twice", twice[0].ErrorCode, kerr.InvalidRequest)
	wantRefused(t, b.Produce(topic, 2, freshBatch(1)), kerr.UnknownTopicOrPartition)
}
