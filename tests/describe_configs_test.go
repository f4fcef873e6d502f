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

type configsAsked = kmsg.DescribeConfigsRequestResource

func topicConfigsAsked(topic string, keys ...string) configsAsked {
	return configsAsked{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: keys}
}

func brokerConfigsAsked(id string, keys ...string) configsAsked {
	return configsAsked{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: id, ConfigNames: keys}
}

// configsDescribed asks for synonyms and documentation too, if inDepth.
func configsDescribed(c *harness.Conn, version int16, inDepth bool, asked ...configsAsked) []kmsg.DescribeConfigsResponseResource {
	req := &kmsg.DescribeConfigsRequest{Version: version, Resources: asked, IncludeSynonyms: inDepth, IncludeDocumentation: inDepth}
	return c.Do(req).(*kmsg.DescribeConfigsResponse).Resources
}

// configLine writes a config as name=value/source, and then its synonyms likewise.
func configLine(c kmsg.DescribeConfigsResponseResourceConfig) string {
	one := func(name string, value *string, source kmsg.ConfigSource) string {
		if value == nil {
			value = new("null")
		}
		return fmt.Sprintf("%s=%s/%d", name, *value, source)
	}
	line := one(c.Name, c.Value, c.Source)
	for _, s := range c.ConfigSynonyms {
		line += " < " + one(s.Name, s.Value, s.Source)
	}
	return line
}

func wantConfigLines(t *testing.T, got kmsg.DescribeConfigsResponseResource, want ...string) {
	t.Helper()
	var lines []string
	for _, c := range got.Configs {
		lines = append(lines, configLine(c))
	}
	if got.ErrorCode != 0 || !slices.Equal(lines, want) {
		t.Errorf("%q: got error %d and\n%s\nwant\n%s", got.ResourceName, got.ErrorCode, strings.Join(lines, "\n"), strings.Join(want, "\n"))
	}
}

func TestDescribeConfigsOfATopicAtEveryVersion(t *testing.T) {
	b := harness.Start(t, "log.segment.bytes=2097152")
	topic, _ := b.CreateTopic(1, "retention.ms=604800000", "cleanup.policy=compact, delete")
	c := b.Dial()
	asked := topicConfigsAsked(topic, "segment.bytes", "retention.ms", "no.such.key", "cleanup.policy", "retention.bytes", "min.insync.replicas")

	for _, config := range configsDescribed(c, 0, true, asked)[0].Configs {
		if config.IsDefault != (config.Name == "retention.bytes") {
			t.Errorf("version 0: %s has IsDefault %v", config.Name, config.IsDefault)
		}
	}
	for version := int16(1); version <= 4; version++ {
		deep := configsDescribed(c, version, true, asked)[0]
		wantConfigLines(t, deep,
			"cleanup.policy=compact,delete/1 < cleanup.policy=compact,delete/1 < log.cleanup.policy=delete/5",
			"min.insync.replicas=1/3 < min.insync.replicas=1/3 < min.insync.replicas=1/5",
			"retention.bytes=-1/5 < log.retention.bytes=-1/5",
			"retention.ms=604800000/1 < retention.ms=604800000/1",
			"segment.bytes=2097152/4 < log.segment.bytes=2097152/4 < log.segment.bytes=1073741824/5")
		if policy := deep.Configs[0]; version >= 3 && (policy.ConfigType != kmsg.ConfigTypeList || policy.Documentation == nil) {
			t.Errorf("version %d: cleanup.policy has type %v and documentation %v", version, policy.ConfigType, policy.Documentation)
		}

		// No list of keys and an empty one both mean all: as many as Kafka 4.4 has.
		for _, keys := range [][]string{nil, {}} {
			all := configsDescribed(c, version, false, topicConfigsAsked(topic, keys...))[0].Configs
			if len(all) != 37 {
				t.Errorf("version %d: got %d keys", version, len(all))
			}
			for _, config := range all {
				if config.Value == nil || config.Source < 1 || config.ReadOnly || config.ConfigSynonyms != nil || config.Documentation != nil {
					t.Errorf("version %d: got %+v", version, config)
				}
			}
		}
	}
}

func TestDescribeConfigsOfABroker(t *testing.T) {
	const secret = "correct horse"
	b := harness.Start(t, "node.id=5", "num.io.threads=3", "min.insync.replicas=2",
		"ssl.key.password="+secret, "listener.name.a.plain.sasl.jaas.config="+secret, "unknown.token="+secret)
	got := configsDescribed(b.Dial(), 4, true,
		brokerConfigsAsked("5", "num.io.threads", "penstock.sync", "ssl.key.password", "log.retention.ms"),
		brokerConfigsAsked(""), brokerConfigsAsked("", "num.io.threads"), brokerConfigsAsked("5"))
	wantConfigLines(t, got[0],
		"log.retention.ms=null/5",
		"num.io.threads=3/4 < num.io.threads=3/4 < num.io.threads=8/5",
		"penstock.sync=true/5 < penstock.sync=true/5",
		"ssl.key.password=null/4 < ssl.key.password=null/4")
	wantConfigLines(t, got[1], "min.insync.replicas=2/3 < min.insync.replicas=2/3")
	wantConfigLines(t, got[2])
	if len(got[3].Configs) < 300 {
		t.Errorf("the broker has only %d keys", len(got[3].Configs))
	}
	for _, config := range got[3].Configs {
		if strings.Contains(configLine(config), secret) || config.IsSensitive != (config.ConfigType == kmsg.ConfigTypePassword) {
			t.Errorf("got %s, with IsSensitive %v", configLine(config), config.IsSensitive)
		}
	}
}

func TestDescribeConfigsFailsEachResourceAlone(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	asked := []configsAsked{
		topicConfigsAsked("missing"), topicConfigsAsked("a/b"), topicConfigsAsked(""),
		brokerConfigsAsked("2"), brokerConfigsAsked("one"), {ResourceType: 99, ResourceName: topic},
		topicConfigsAsked(topic),
	}
	want := []error{
		kerr.UnknownTopicOrPartition, kerr.InvalidTopicException, kerr.InvalidTopicException,
		kerr.InvalidRequest, kerr.InvalidRequest, kerr.InvalidRequest,
		nil,
	}
	got := configsDescribed(b.Dial(), 4, false, asked...)
	for i := range asked {
		err := kerr.ErrorForCode(got[i].ErrorCode)
		if err != want[i] || got[i].ResourceName != asked[i].ResourceName || (len(got[i].Configs) > 0) != (err == nil) { //nolint:errorlint // Never wrapped.
			t.Errorf("%q: got %v and %d keys; want %v", asked[i].ResourceName, err, len(got[i].Configs), want[i])
		}
	}
}

func TestDescribeConfigsAnswersARepeatedResourceOnce(t *testing.T) {
	asked := slices.Repeat([]configsAsked{brokerConfigsAsked("1")}, 10_000)
	if got := configsDescribed(harness.Start(t).Dial(), 4, true, asked...); len(got) != 1 {
		t.Errorf("got %d answers", len(got))
	}
}

func TestDescribeConfigsCapsItsResponse(t *testing.T) {
	c := harness.Start(t).Dial()
	var asked []configsAsked
	for range 2 {
		create := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 60_000}
		for range 7000 {
			name := fmt.Sprint("t", len(asked))
			create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1})
			asked = append(asked, topicConfigsAsked(name))
		}
		c.Do(create)
	}
	got := configsDescribed(c, 4, false, asked...)
	if inside, past := got[13_000].ErrorCode, got[len(asked)-1].ErrorCode; inside != 0 || past != kerr.InvalidRequest.Code {
		t.Errorf("got error %d within the cap, and %d past it", inside, past)
	}
}
