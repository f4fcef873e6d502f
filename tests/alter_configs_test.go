package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

type configsAltered = kmsg.IncrementalAlterConfigsRequestResource

// alterationOf takes each step as "key=value", "key+=items", "key-=items", or a bare key to delete it.
func alterationOf(kind kmsg.ConfigResourceType, name string, steps ...string) configsAltered {
	r := configsAltered{ResourceType: kind, ResourceName: name}
	for _, text := range steps {
		step := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: text, Op: kmsg.IncrementalAlterConfigOpDelete}
		if key, value, ok := strings.Cut(text, "="); ok {
			step.Name, step.Value = strings.TrimRight(key, "+-"), &value
			step.Op = map[string]kmsg.IncrementalAlterConfigOp{
				"": kmsg.IncrementalAlterConfigOpSet, "+": kmsg.IncrementalAlterConfigOpAppend, "-": kmsg.IncrementalAlterConfigOpSubtract,
			}[key[len(step.Name):]]
		}
		r.Configs = append(r.Configs, step)
	}
	return r
}

func topicAltered(name string, steps ...string) configsAltered {
	return alterationOf(kmsg.ConfigResourceTypeTopic, name, steps...)
}

func brokerAltered(id string, steps ...string) configsAltered {
	return alterationOf(kmsg.ConfigResourceTypeBroker, id, steps...)
}

func askToAlter(c *harness.Conn, version int16, dryRun bool, resources ...configsAltered) []kmsg.IncrementalAlterConfigsResponseResource {
	req := &kmsg.IncrementalAlterConfigsRequest{Version: version, ValidateOnly: dryRun, Resources: resources}
	return c.Do(req).(*kmsg.IncrementalAlterConfigsResponse).Resources
}

func mustAlter(t *testing.T, c *harness.Conn, resources ...configsAltered) {
	t.Helper()
	for _, r := range askToAlter(c, 1, false, resources...) {
		if r.ErrorCode != 0 {
			t.Fatalf("altering %q: %s", r.ResourceName, *r.ErrorMessage)
		}
	}
}

// askToReplace sends the steps of r by the older API.
func askToReplace(c *harness.Conn, version int16, dryRun bool, r configsAltered) int16 {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
	for _, step := range r.Configs {
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: step.Name, Value: step.Value})
	}
	req := &kmsg.AlterConfigsRequest{Version: version, ValidateOnly: dryRun, Resources: []kmsg.AlterConfigsRequestResource{resource}}
	return c.Do(req).(*kmsg.AlterConfigsResponse).Resources[0].ErrorCode
}

func TestAlterConfigsReplacesAllAtEveryVersion(t *testing.T) {
	b := harness.Start(t)
	c := b.Dial()
	for version := range int16(3) {
		topic, _ := b.CreateTopic(1, "retention.ms=5000000", "retention.bytes=7")
		asked := topicConfigsAsked(topic, "retention.ms", "retention.bytes")
		wantAdminCode(t, "a dry run", askToReplace(c, version, true, topicAltered(topic)), nil)
		wantAdminCode(t, "a null", askToReplace(c, version, false, topicAltered(topic, "retention.ms")), kerr.InvalidRequest)
		wantConfigLines(t, configsDescribed(c, 4, false, asked)[0], "retention.bytes=7/1", "retention.ms=5000000/1")
		wantAdminCode(t, "a change", askToReplace(c, version, false, topicAltered(topic, "retention.bytes=8")), nil)
		wantConfigLines(t, configsDescribed(c, 4, false, asked)[0], "retention.bytes=8/1", "retention.ms=604800000/5")
	}
}

func TestIncrementalAlterConfigsAtEveryVersion(t *testing.T) {
	b := harness.Start(t, "log.cleanup.policy=compact")
	c := b.Dial()
	for version := range int16(2) {
		topic, _ := b.CreateTopic(1, "retention.bytes=7")
		for _, step := range []struct {
			step   string
			dryRun bool
			want   string
		}{
			{"cleanup.policy=delete", true, "compact/4"},
			{"cleanup.policy+=delete", false, "compact,delete/1"},
			{"cleanup.policy+=delete, compact", false, "compact,delete/1"},
			{"cleanup.policy-=compact", false, "delete/1"},
			{"cleanup.policy-=compact,delete", false, "/1"},
			{"cleanup.policy=delete", false, "delete/1"},
			{"cleanup.policy", false, "compact/4"},
		} {
			wantAdminCode(t, step.step, askToAlter(c, version, step.dryRun, topicAltered(topic, step.step))[0].ErrorCode, nil)
			wantConfigLines(t, configsDescribed(c, 4, false, topicConfigsAsked(topic, "cleanup.policy", "retention.bytes"))[0],
				"cleanup.policy="+step.want, "retention.bytes=7/1")
		}
	}
}

func TestAlteringFailsEachResourceAloneAndWhole(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "max.compaction.lag.ms=5")
	c := b.Dial()
	var many []string
	for i := range 4000 {
		many = append(many, fmt.Sprint(i, ":1"))
	}
	throttled := "leader.replication.throttled.replicas"
	mustAlter(t, c, topicAltered(topic, throttled+"="+strings.Join(many, ",")))
	unknownOperation := topicAltered(topic, "retention.ms=1")
	unknownOperation.Configs[0].Op = 4

	for i, test := range []struct {
		bad  configsAltered
		want *kerr.Error
	}{
		{topicAltered("missing", "retention.ms=1"), kerr.UnknownTopicOrPartition},
		{topicAltered("", "retention.ms=1"), kerr.InvalidTopicException},
		{topicAltered(topic, "retention.ms=1", "no.such.key=1"), kerr.InvalidConfig},
		{topicAltered(topic, "retention.ms=1", "segment.bytes=1"), kerr.InvalidConfig},
		{topicAltered(topic, "retention.ms=1", "min.compaction.lag.ms=6"), kerr.InvalidConfig},
		{topicAltered(topic, "retention.ms+=1"), kerr.InvalidConfig},
		{topicAltered(topic, throttled+"+="+strings.Join(many, "0,")), kerr.InvalidConfig},
		{topicAltered(topic, "retention.ms=1", "retention.ms"), kerr.InvalidRequest},
		{unknownOperation, kerr.InvalidRequest},
		{brokerAltered("1", "log.retention.ms=1", "log.dirs=/elsewhere"), kerr.InvalidRequest},
		{brokerAltered("1", "log.retention.ms=1", "min.insync.replicas=2"), kerr.InvalidConfig},
		{brokerAltered("2", "log.retention.ms=1"), kerr.BrokerIDNotRegistered},
		{brokerAltered("-1", "log.retention.ms=1"), kerr.InvalidRequest},
		{brokerAltered("4294967297", "log.retention.ms=1"), kerr.InvalidRequest},
		{alterationOf(kmsg.ConfigResourceTypeBrokerLogger, "1", "root=INFO"), kerr.InvalidRequest},
	} {
		got := askToAlter(c, 1, false, test.bad, brokerAltered("", fmt.Sprint("log.retention.bytes=", i)))
		wantAdminCode(t, i, got[0].ErrorCode, test.want)
		wantAdminCode(t, i, got[1].ErrorCode, nil)
		wantConfigLines(t, configsDescribed(c, 4, false, topicConfigsAsked(topic, "retention.ms", "retention.bytes"))[0],
			fmt.Sprintf("retention.bytes=%d/3", i), "retention.ms=604800000/5")
	}
	for _, r := range askToAlter(c, 1, false, slices.Repeat([]configsAltered{topicAltered(topic, "retention.ms=1")}, 2)...) {
		wantAdminCode(t, "a resource named twice", r.ErrorCode, kerr.InvalidRequest)
	}
}

func TestChangedConfigsTakeEffectAtOnceAndOutlastARestart(t *testing.T) {
	b := harness.Start(t, "message.max.bytes=5000")
	topic, _ := b.CreateTopic(1)
	large := buildBatch(batch.Options{}, batch.Record{Timestamp: freshRecords(1)[0].Timestamp, Value: make([]byte, 2000)})
	c := b.Dial()
	for _, step := range []struct {
		change configsAltered
		want   *kerr.Error
	}{
		{brokerAltered("", "message.max.bytes=1000", "num.partitions=3"), kerr.MessageTooLarge},
		{brokerAltered("1", "message.max.bytes=4000", "delete.topic.enable=false"), nil},
		{topicAltered(topic, "max.message.bytes=1500"), kerr.MessageTooLarge},
	} {
		mustAlter(t, c, step.change)
		wantAdminCode(t, step.change.ResourceName, b.Produce(topic, 0, large).ErrorCode, step.want)
	}

	b.Restart()
	c = b.Dial()
	got := configsDescribed(c, 4, true, topicConfigsAsked(topic, "max.message.bytes"), brokerConfigsAsked(""))
	wantConfigLines(t, got[0], "max.message.bytes=1500/1 < max.message.bytes=1500/1 < message.max.bytes=4000/2 < "+
		"message.max.bytes=1000/3 < message.max.bytes=5000/4 < message.max.bytes=1048588/5")
	wantConfigLines(t, got[1], "message.max.bytes=1000/3 < message.max.bytes=1000/3",
		"min.insync.replicas=1/3 < min.insync.replicas=1/3", "num.partitions=3/3 < num.partitions=3/3")
	wantAdminCode(t, "a large batch", b.Produce(topic, 0, large).ErrorCode, kerr.MessageTooLarge)
	wantAdminCode(t, "deleting", askToDelete(c, 6, kmsg.DeleteTopicsRequestTopic{Topic: &topic})[0].ErrorCode, kerr.TopicDeletionDisabled)
	if got := askToCreate(c, 7, false, topicOf("later", -1, -1))[0].NumPartitions; got != 3 {
		t.Errorf("a new topic has %d partitions", got)
	}
}

func TestConfigsAcrossACluster(t *testing.T) {
	cluster := harness.StartCluster(t, 4)
	first, last := cluster.Brokers[0].Dial(), cluster.Brokers[3].Dial()
	created := askToCreate(last, 7, false, topicOf("three", 1, -1), topicOf("one", 1, 1))
	if created[0].ReplicationFactor != 3 {
		t.Fatalf("got %+v", created[0])
	}
	const key = "min.insync.replicas"
	wantMinISR := func(c *harness.Conn, three, one string) {
		t.Helper()
		got := configsDescribed(c, 4, false, topicConfigsAsked("three", key), topicConfigsAsked("one", key))
		wantConfigLines(t, got[0], key+"="+three)
		wantConfigLines(t, got[1], key+"="+one)
	}
	wantMinISR(last, "2/3", "1/3")
	mustAlter(t, first, brokerAltered("", key+"=3"))
	wantMinISR(first, "3/3", "1/3")

	// One node takes a change for another, which alone is affected.
	mustAlter(t, last, brokerAltered("1", "num.partitions=5"))
	harness.Eventually(t, "node 1 has its config", func() bool {
		return configLine(configsDescribed(first, 4, false, brokerConfigsAsked("1", "num.partitions"))[0].Configs[0]) == "num.partitions=5/2"
	})
	wantConfigLines(t, configsDescribed(last, 4, false, brokerConfigsAsked("4", "num.partitions"))[0], "num.partitions=1/5")
}

func TestTheClustersDefaultsGovernWritesAndElectionsAtOnce(t *testing.T) {
	cluster := harness.StartCluster(t, 5)
	fourth, fifth := cluster.Brokers[3], cluster.Brokers[4]
	c, leader := cluster.Brokers[0].Dial(), fourth.Dial()
	askToCreate(leader, 7, false, assignedTopic("t", -1, []int32{0, 4, 5}))
	fifth.Stop()
	awaitFirstPartition(t, leader, "4 [4 5] [4]")
	mustAlter(t, leader, brokerAltered("", "min.insync.replicas=2"))
	wantRefused(t, fourth.Produce("t", 0, freshBatch(1)), kerr.NotEnoughReplicas)
	mustAlter(t, leader, topicAltered("t", "min.insync.replicas=1"))
	wantStoredAt(t, fourth.Produce("t", 0, freshBatch(1)), 0)

	fourth.Stop()
	fifth.Restart()
	awaitFirstPartition(t, c, "-1 [4 5] []")
	mustAlter(t, c, brokerAltered("", "unclean.leader.election.enable=true"))
	awaitFirstPartition(t, c, "5 [4 5] [5]")
}
