//go:build clients

package clients

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

// produceNumbers has Kafka's producer, idempotent by default, write the numbers from 0.
func produceNumbers(t *testing.T, b *harness.Broker, topic string, count int, properties ...string) {
	t.Helper()
	args := []string{"--topic", topic, "--num-records", strconv.Itoa(count), "--throughput", "-1", "--payload-monotonic"}
	for _, property := range properties {
		args = append(args, "--command-property", property)
	}
	wantMentions(t, tool(t, b, "ProducerPerformance", args...), fmt.Sprintf("%d records sent", count))
}

// consumeAssigned has Kafka's consumer read partition 0 from the start, without joining a group.
func consumeAssigned(t *testing.T, b *harness.Broker, topic string, count int) string {
	t.Helper()
	return tool(t, b, "consumer.ConsoleConsumer", "--topic", topic, "--partition", "0", "--offset", "earliest",
		"--max-messages", strconv.Itoa(count))
}

func TestProducerPerformanceIsReadBackInOrder(t *testing.T) {
	const count = 200_000
	b := harness.Spawn(t)
	topic, _ := b.CreateTopic(1, "segment.bytes=1048576")
	produceNumbers(t, b, topic, count)
	b.Restart()
	wantLines(t, consume(t, b, topic), numbered("%d", count)...)
	wantLines(t, consumeAssigned(t, b, topic, count), numbered("%d", count)...)
}

func TestJavaCodecs(t *testing.T) {
	const count = 5000
	b := harness.Spawn(t)
	for _, codec := range codecs {
		topic, _ := b.CreateTopic(1)
		produceNumbers(t, b, topic, count, "compression.type="+codec.String())
		wantCodec(t, b, topic, codec)
		wantLines(t, consume(t, b, topic), numbered("%d", count)...)
	}
}

func TestJavaReadsOurCodecs(t *testing.T) {
	b := harness.Spawn(t)
	topic, _ := b.CreateTopic(1)
	var want []string
	for _, codec := range codecs {
		values := numbered(codec.String()+"-%0200d", 1000) // More than one block of each codec.
		store(t, b, topic, codec, time.Now().Add(-time.Hour).UnixMilli(), values...)
		want = append(want, values...)
	}
	wantLines(t, consumeAssigned(t, b, topic, len(want)), want...)
}

func TestTopicCommand(t *testing.T) {
	b := harness.Spawn(t)
	topics := func(args ...string) string { return tool(t, b, "TopicCommand", args...) }
	wantLines(t, topics("--create", "--topic", "orders", "--partitions", "3", "--config", "retention.ms=60000"), "Created topic orders.")
	wantLines(t, topics("--list"), "orders")
	wantMentions(t, topics("--describe", "--topic", "orders"),
		"PartitionCount: 3", "ReplicationFactor: 1", "retention.ms=60000", "Partition: 2\tLeader: 1\tReplicas: 1\tIsr: 1")
	topics("--delete", "--topic", "orders")
	wantLines(t, topics("--list"))
}

func TestGetOffsetShell(t *testing.T) {
	b := harness.Spawn(t)
	topic, _ := b.CreateTopic(1)
	start := time.Now().Add(-time.Hour).UnixMilli()
	store(t, b, topic, batch.Zstd, start, "a", "b", "c", "d")
	store(t, b, topic, batch.None, start, "older")
	for when, offset := range map[string]int{"earliest": 0, "latest": 5, "max-timestamp": 3, fmt.Sprint(start + 1500): 2} {
		wantLines(t, tool(t, b, "GetOffsetShell", "--topic", topic, "--time", when), fmt.Sprintf("%s:0:%d", topic, offset))
	}
}

func TestDumpLogSegmentsReadsASealedSegment(t *testing.T) {
	b := harness.Spawn(t)
	topic, _ := b.CreateTopic(1, "segment.bytes=1048576")
	now := time.Now().UnixMilli()
	store(t, b, topic, batch.None, now, "plain")
	for _, codec := range codecs {
		store(t, b, topic, codec, now, codec.String())
	}
	store(t, b, topic, batch.None, now, strings.Repeat("x", 1<<20-200)) // Does not fit, so it begins the next segment.
	b.Stop()

	segments, _ := filepath.Glob(filepath.Join(b.Dir, topic+"-0*", "*.log"))
	if len(segments) != 2 {
		t.Fatalf("want two segments, got %q", segments)
	}
	dump := java(t, "org.apache.kafka.tools.DumpLogSegments", "--files", segments[0], "--print-data-log")
	wantMentions(t, dump, "Log starting offset: 0", "payload: plain")
	for _, codec := range codecs {
		wantMentions(t, dump, "compresscodec: "+codec.String(), "payload: "+codec.String())
	}
	if strings.Count(dump, "isvalid: true") != 1+len(codecs) || strings.Contains(dump, "invalid bytes") {
		t.Fatalf("the segment is not five valid batches and nothing else:\n%s", dump)
	}
}
