package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

type topicToCreate = kmsg.CreateTopicsRequestTopic

// topicOf takes configs as "key=value", or as a bare key for a null value.
func topicOf(name string, partitions int32, replicas int16, configs ...string) topicToCreate {
	t := topicToCreate{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		entry := kmsg.CreateTopicsRequestTopicConfig{Name: config}
		if key, value, ok := strings.Cut(config, "="); ok {
			entry.Name, entry.Value = key, &value
		}
		t.Configs = append(t.Configs, entry)
	}
	return t
}

// assignedTopic takes each partition as its index followed by its replicas.
func assignedTopic(name string, count int32, partitions ...[]int32) topicToCreate {
	t := topicOf(name, count, -1)
	for _, p := range partitions {
		t.ReplicaAssignment = append(t.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p[0], Replicas: p[1:]})
	}
	return t
}

func askToCreate(c *harness.Conn, version int16, dryRun bool, topics ...topicToCreate) []kmsg.CreateTopicsResponseTopic {
	req := &kmsg.CreateTopicsRequest{Version: version, ValidateOnly: dryRun, Topics: topics, TimeoutMillis: 60_000}
	return c.Do(req).(*kmsg.CreateTopicsResponse).Topics
}

func askToDelete(c *harness.Conn, version int16, topics ...kmsg.DeleteTopicsRequestTopic) []kmsg.DeleteTopicsResponseTopic {
	req := &kmsg.DeleteTopicsRequest{Version: version, Topics: topics, TimeoutMillis: 60_000}
	for _, t := range topics {
		if t.Topic != nil {
			req.TopicNames = append(req.TopicNames, *t.Topic)
		}
	}
	return c.Do(req).(*kmsg.DeleteTopicsResponse).Topics
}

// wantAdminCode takes nil for success.
func wantAdminCode(t *testing.T, what any, got int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(got); got != want {
		t.Errorf("%v: got %v, want %v", what, got, want)
	}
}

func TestCreateTopicsAtEveryVersion(t *testing.T) {
	b := harness.Start(t, "num.partitions=3")
	c := b.Dial()
	for version := range int16(8) {
		name := fmt.Sprint("v", version)
		got := askToCreate(c, version, false, topicOf(name, -1, -1, "retention.ms=x", "retention.ms=77000"))[0]
		wantAdminCode(t, name, got.ErrorCode, nil)
		wantStoredAt(t, b.Produce(name, 2, freshBatch(1)), 0)

		set := slices.ContainsFunc(got.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool {
			return c.Name == "retention.ms" && *c.Value == "77000" && c.Source == 1
		})
		if version >= 5 && (got.NumPartitions != 3 || got.ReplicationFactor != 1 || !set || len(got.Configs) < 30) {
			t.Errorf("version %d reports %+v", version, got)
		}
		if version >= 7 && got.TopicID != askMetadata(c, 13, false, name).Topics[0].TopicID {
			t.Errorf("version %d reports the id %v", version, got.TopicID)
		}

		again := askToCreate(c, version, false, topicOf(name, 1, 1))[0]
		wantAdminCode(t, name, again.ErrorCode, kerr.TopicAlreadyExists)
		if version >= 1 && again.ErrorMessage == nil || version >= 5 && (again.Configs == nil || again.NumPartitions != -1) {
			t.Errorf("version %d refuses with %+v", version, again)
		}
	}
}

func TestCreateTopicsRules(t *testing.T) {
	c := harness.Start(t).Dial()
	askToCreate(c, 7, false, topicOf("taken.name", 1, 1))
	node := askMetadata(c, 13, false).Brokers[0].NodeID
	cases := []struct {
		topic topicToCreate
		want  *kerr.Error
	}{
		{topicOf("", 1, 1), kerr.InvalidTopicException},
		{topicOf("..", 1, 1), kerr.InvalidTopicException},
		{topicOf("../escape", 1, 1, "unknown=1"), kerr.InvalidTopicException},
		{topicOf(strings.Repeat("x", 249), 1, 1), nil},
		{topicOf(strings.Repeat("x", 250), 1, 1), kerr.InvalidTopicException},
		{topicOf("taken_name", 1, 1), kerr.InvalidTopicException},
		{topicOf("taken.name", 0, 0, "unknown=1"), kerr.TopicAlreadyExists},
		{topicOf("__cluster_metadata", 1, 1), kerr.InvalidRequest},
		{topicOf("__consumer_offsets", 1, 1), nil},
		{topicOf("no-partitions", 0, 5), kerr.InvalidPartitions},
		{topicOf("negative-partitions", -2, 1), kerr.InvalidPartitions},
		{topicOf("no-replicas", 0, 0), kerr.InvalidReplicationFactor},
		{topicOf("two-replicas", 1, 2), kerr.InvalidReplicationFactor},
		{topicOf("unknown-config", 0, 0, "unknown=1"), kerr.InvalidConfig},
		{topicOf("long-config", 1, 1, strings.Repeat("k", 32767)), kerr.InvalidConfig},
		{topicOf("null-config", 1, 1, "retention.ms"), kerr.InvalidConfig},
		{topicOf("bad-config", 1, 1, "segment.bytes=1000"), kerr.InvalidConfig},
		{topicOf("empty-policy", 1, 1, "cleanup.policy="), nil},
		{assignedTopic("assigned", -1, []int32{1, node}, []int32{0, node}), nil},
		{assignedTopic("assigned-and-counted", 1, []int32{0, node}), kerr.InvalidRequest},
		{assignedTopic("gap", -1, []int32{1, node}), kerr.InvalidReplicaAssignment},
		{assignedTopic("negative", -1, []int32{-1, node}), kerr.InvalidReplicaAssignment},
		{assignedTopic("partition-twice", -1, []int32{0, node}, []int32{0, node}), kerr.InvalidReplicaAssignment},
		{assignedTopic("nowhere", -1, []int32{0}), kerr.InvalidReplicaAssignment},
		{assignedTopic("broker-twice", -1, []int32{0, node, node}), kerr.InvalidReplicaAssignment},
		{assignedTopic("unknown-broker", -1, []int32{0, node + 1}), kerr.InvalidReplicaAssignment},
		{topicOf("twice", 1, 1), kerr.InvalidRequest},
	}
	var topics []topicToCreate
	for _, each := range cases {
		topics = append(topics, each.topic)
	}
	topics = append(topics, topicOf("twice", 2, 1))

	for _, dryRun := range []bool{true, false} {
		got := askToCreate(c, 4, dryRun, topics...)
		if len(got) != len(cases) {
			t.Fatalf("%d answers for %d names", len(got), len(cases))
		}
		want := 1
		for i, each := range cases {
			wantAdminCode(t, each.topic.Topic, got[i].ErrorCode, each.want)
			if each.want == nil && !dryRun {
				want++
			}
		}
		if n := len(askMetadata(c, 13, false).Topics); n != want {
			t.Errorf("with validate_only=%v there are %d topics, want %d", dryRun, n, want)
		}
	}
}

func TestCreateTopicsIsBounded(t *testing.T) {
	c := harness.Start(t, "penstock.max.partitions=10001").Dial()
	for _, got := range askToCreate(c, 7, false, topicOf("a", 10_000, 1), topicOf("b", 1, 1)) {
		wantAdminCode(t, "more than a request may create", got.ErrorCode, kerr.PolicyViolation)
	}
	wantAdminCode(t, "the most", askToCreate(c, 7, false, topicOf("a", 10_000, 1))[0].ErrorCode, nil)
	got := askToCreate(c, 7, false, topicOf("b", 2, 1), topicOf("c", 1, 1))
	wantAdminCode(t, "more than the cluster may have", got[0].ErrorCode, kerr.PolicyViolation)
	wantAdminCode(t, "the last", got[1].ErrorCode, nil)
	wantAdminCode(t, "auto-creation", askMetadata(c, 13, true, "d").Topics[0].ErrorCode, kerr.PolicyViolation)
}

func TestCreateTopicsIsGivenTimeThoughItAsksForNone(t *testing.T) {
	resp := harness.Start(t).Dial().Do(&kmsg.CreateTopicsRequest{Topics: []topicToCreate{topicOf("t", 1, 1)}})
	wantAdminCode(t, "timeout 0", resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode, nil)
}

func TestDeleteTopicsAtEveryVersion(t *testing.T) {
	b := harness.Start(t)
	c := b.Dial()
	ids := map[[16]byte]bool{{}: true}
	for version := range int16(7) {
		id := askToCreate(c, 7, false, topicOf("t", 1, 1))[0].TopicID
		if ids[id] {
			t.Fatalf("the topic was created again with the id %v", id)
		}
		ids[id] = true
		wantStoredAt(t, b.Produce("t", 0, freshBatch(1)), 0)

		byName := kmsg.DeleteTopicsRequestTopic{Topic: new("t")}
		got := askToDelete(c, version, byName)[0]
		if got.ErrorCode != 0 || *got.Topic != "t" || version >= 6 && got.TopicID != id {
			t.Errorf("version %d reports %+v", version, got)
		}
		wantRefused(t, b.Produce("t", 0, freshBatch(1)), kerr.UnknownTopicOrPartition)
		wantAdminCode(t, version, askToDelete(c, version, byName)[0].ErrorCode, kerr.UnknownTopicOrPartition)
	}
	b.Restart()
	if topics := askMetadata(b.Dial(), 13, false).Topics; len(topics) > 0 {
		t.Errorf("a restart brought back %+v", topics)
	}
}

func TestDeleteTopicsRules(t *testing.T) {
	type ref = kmsg.DeleteTopicsRequestTopic
	b := harness.Start(t)
	c := b.Dial()
	name, id := b.CreateTopic(1)
	for what, each := range map[string]struct {
		topics []ref
		want   *kerr.Error
	}{
		"neither name nor id": {[]ref{{}}, kerr.InvalidRequest},
		"both name and id":    {[]ref{{Topic: &name, TopicID: id}}, kerr.InvalidRequest},
		"a name twice":        {[]ref{{Topic: &name}, {Topic: &name}}, kerr.InvalidRequest},
		"an id twice":         {[]ref{{TopicID: id}, {TopicID: id}}, kerr.InvalidRequest},
		"a name and its id":   {[]ref{{Topic: &name}, {TopicID: id}}, kerr.InvalidRequest},
		"an unknown id":       {[]ref{{TopicID: [16]byte{9}}}, kerr.UnknownTopicID},
		"an illegal name":     {[]ref{{Topic: new("../x")}}, kerr.UnknownTopicOrPartition},
	} {
		got := askToDelete(c, 6, each.topics...)
		if len(got) != 1 {
			t.Fatalf("%s: %d answers", what, len(got))
		}
		wantAdminCode(t, what, got[0].ErrorCode, each.want)
	}
	got := askToDelete(c, 6, ref{Topic: new("missing")}, ref{TopicID: id})
	if got[0].ErrorCode == 0 || got[1].ErrorCode != 0 || *got[1].Topic != name {
		t.Errorf("deleting by id beside a missing topic gives %+v", got)
	}
	wantAdminCode(t, "a deleted id", askToDelete(c, 6, ref{TopicID: id})[0].ErrorCode, kerr.UnknownTopicID)
}

func TestDeleteTopicsCanBeDisabled(t *testing.T) {
	b := harness.Start(t, "delete.topic.enable=false")
	name, _ := b.CreateTopic(1)
	for version, want := range map[int16]*kerr.Error{2: kerr.InvalidRequest, 3: kerr.TopicDeletionDisabled} {
		wantAdminCode(t, version, askToDelete(b.Dial(), version, kmsg.DeleteTopicsRequestTopic{Topic: &name})[0].ErrorCode, want)
	}
	wantStoredAt(t, b.Produce(name, 0, freshBatch(1)), 0)
}
