//go:build clients

package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

// consume reads a topic to its end with kcat, checking every CRC.
func consume(t *testing.T, b *harness.Broker, topic string, args ...string) string {
	t.Helper()
	return kcat(t, b, nil, append([]string{"-C", "-e", "-t", topic, "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"}, args...)...)
}

func TestKcatWritesAndReadsAcrossARestart(t *testing.T) {
	b := harness.Spawn(t, "num.partitions=3")
	lines := numbered("key-%[1]d:value-%[1]d", 5000)
	kcat(t, b, lines, "-P", "-t", "made-on-demand", "-K", ":", "-H", "colour=green", "-X", "enable.idempotence=true")
	b.Restart()

	got := strings.Fields(consume(t, b, "made-on-demand", "-f", `%h,%k:%s\n`))
	want := numbered("colour=green,key-%[1]d:value-%[1]d", len(lines))
	slices.Sort(got)
	slices.Sort(want)
	wantLines(t, strings.Join(got, "\n"), want...)
}

func TestKcatAcks(t *testing.T) {
	b := harness.Spawn(t)
	for _, acks := range []string{"0", "1", "all"} {
		topic, _ := b.CreateTopic(1)
		lines := numbered("%d", 1000)
		kcat(t, b, lines, "-P", "-t", topic, "-X", "acks="+acks)
		wantLines(t, kcat(t, b, nil, "-C", "-t", topic, "-c", "1000"), lines...)
	}
}

func TestKcatCodecs(t *testing.T) {
	b := harness.Spawn(t)
	for _, codec := range codecs {
		topic, _ := b.CreateTopic(1)
		lines := numbered("%080d", 5000)
		kcat(t, b, lines, "-P", "-t", topic, "-X", "compression.codec="+codec.String())
		wantCodec(t, b, topic, codec)
		wantLines(t, consume(t, b, topic), lines...)
	}
}

func TestKcatReadsWhatTheBrokerRecompressed(t *testing.T) {
	b := harness.Spawn(t)
	for _, codec := range codecs {
		topic, _ := b.CreateTopic(1, "compression.type="+codec.String())
		lines := numbered("%080d", 5000)
		kcat(t, b, lines, "-P", "-t", topic)
		wantCodec(t, b, topic, codec)
		wantLines(t, consume(t, b, topic), lines...)
	}
}

func TestKcatLooksUpByTime(t *testing.T) {
	b := harness.Spawn(t)
	topic, _ := b.CreateTopic(1)
	start := time.Now().Add(-time.Hour).UnixMilli()
	store(t, b, topic, batch.None, start, "a", "b", "c")
	store(t, b, topic, batch.LZ4, start+3000, "d", "e", "f")

	for after, offset := range map[int64]int{-1: 0, 1000: 1, 3001: 4, 5001: -1} {
		found := kcat(t, b, nil, "-Q", "-t", fmt.Sprintf("%s:0:%d", topic, start+after))
		wantLines(t, found, fmt.Sprintf("%s [0] offset %d", topic, offset))
	}
	wantLines(t, consume(t, b, topic, "-o", fmt.Sprintf("s@%d", start+1500)), "c", "d", "e", "f")
	wantLines(t, consume(t, b, topic, "-o", "-2"), "e", "f")
}

func TestKcatListsMetadata(t *testing.T) {
	b := harness.Spawn(t, "node.id=7")
	topic, _ := b.CreateTopic(2)
	wantMentions(t, kcat(t, b, nil, "-L"), "broker 7 at "+b.Addr+" (controller)",
		fmt.Sprintf("topic %q with 2 partitions", topic), "partition 1, leader 7, replicas: 7, isrs: 7")
}
