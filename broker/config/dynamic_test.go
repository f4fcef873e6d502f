package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// pairs reads "key=value key=value".
func pairs(text string) map[string]string {
	configs := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		configs[name] = value
	}
	return configs
}

func TestANodeBeatsTheClusterWhichBeatsTheFile(t *testing.T) {
	file, _ := load(t, "num.partitions=2\nlog.retention.hours=1\nfetch.max.bytes=5000")
	c := file.With(
		pairs("num.partitions=3 log.retention.ms=7 leader.replication.throttled.rate=0 replica.selector.class="+rackAwareSelector),
		pairs("num.partitions=4 follower.replication.throttled.rate=9 node.id=8 min.insync.replicas=5 fetch.max.bytes=bad"))
	summary := func(c *Config) string {
		return fmt.Sprint(c.NumPartitions, c.Topic(nil).RetentionMs, c.FetchMaxBytes, c.LeaderThrottle, c.FollowerThrottle, c.FetchFromFollowers)
	}
	wantEqual(t, "with both", summary(c), "4 7 5000 1 9 true")
	wantEqual(t, "the original", summary(file), "2 3600000 5000 0 0 false")
	wantEqual(t, "with both removed", summary(c.With(nil, nil)), summary(file))

	policy := Policy{MinISR: 2, Unclean: true}
	var lines []string
	for _, entries := range [][]Entry{
		c.DescribeBroker(policy, "num.partitions", "node.id", "default.replication.factor"),
		c.DescribeCluster(policy, "num.partitions", "follower.replication.throttled.rate", "min.insync.replicas"),
		c.DescribeTopic(policy, nil, "retention.ms", "min.insync.replicas"),
	} {
		for _, entry := range entries {
			lines = append(lines, fmt.Sprint(flatten(entry), " ", entry.ReadOnly))
		}
	}
	wantEqual(t, "descriptions", strings.Join(lines, "\n"), `default.replication.factor=1/5 default.replication.factor=1/5 false
node.id=1/5 node.id=1/5 true
num.partitions=4/2 num.partitions=4/2 num.partitions=3/3 num.partitions=2/4 num.partitions=1/5 false
min.insync.replicas=2/3 min.insync.replicas=2/3 false
num.partitions=3/3 num.partitions=3/3 false
min.insync.replicas=2/3 min.insync.replicas=2/3 min.insync.replicas=1/5 false
retention.ms=7/3 log.retention.ms=7/3 log.retention.hours=1/4 false`)
}

func TestCheckBroker(t *testing.T) {
	for configs, want := range map[string]string{
		"log.retention.ms=1 num.io.threads=2 replica.selector.class=": "",

		"log.dirs=/a":                         "restart the node",
		"ssl.key.password=hunter2":            "restart the node",
		"listener.name.a.max.connections=1":   "restart the node",
		"log.retention.hours=1":               "set log.retention.ms instead",
		"retention.ms=1":                      "set log.retention.ms to give topics a default",
		"num.partition=1":                     "the nearest is num.partitions",
		"num.partitions=0":                    "at least 1",
		"replica.selector.class=a.B":          "use " + rackAwareSelector,
		"min.insync.replicas=2":               "cannot differ between brokers",
		"unclean.leader.election.enable=true": "cannot differ between brokers",
		"log.cleanup.policy=delete" + strings.Repeat(",delete", 200): "the limit is 1024",
	} {
		err := CheckBroker(pairs(configs), true)
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.80s: got %v; want %q", configs, err, want)
		}
		if errors.Is(err, ErrReadOnly) != (strings.Contains(want, "restart") || strings.Contains(want, "instead")) {
			t.Errorf("%.80s: %v is wrongly taken for read-only, or not", configs, err)
		}
	}
	wantEqual(t, "for the cluster", CheckBroker(pairs("min.insync.replicas=2 unclean.leader.election.enable=true"), false), nil)
}

// The metadata is readable by every client, and is stored in the clear.
func TestEveryDynamicKeyExistsAndIsNoSecret(t *testing.T) {
	for name := range reaches {
		if d := brokerKeys.must(name); d.isSecret() || d.status == refused {
			t.Errorf("%s can be set by a client", name)
		}
	}
}

func TestThrottledReplicas(t *testing.T) {
	c, _ := load(t, "")
	topic := c.Topic(pairs("leader.replication.throttled.replicas=0:1,2:3 follower.replication.throttled.replicas=*"))
	wantEqual(t, "throttled", fmt.Sprint(topic.LeaderThrottled(0, 1), topic.LeaderThrottled(2, 3), topic.LeaderThrottled(0, 3),
		topic.LeaderThrottled(1, 0), topic.FollowerThrottled(7, 7)), "true true false false true")
}
