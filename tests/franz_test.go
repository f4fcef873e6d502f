package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// writeNumbered produces the records numbered from to to-1, spread over the partitions in turn.
func writeNumbered(t *testing.T, client *kgo.Client, topic string, partitions, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: numberedValue(i)})
	}
	if err := client.ProduceSync(patientContext(t), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func numberedValue(i int) []byte { return fmt.Appendf(nil, "%0100d", i) }

// readNumbered polls n records, and checks that each is where writeNumbered put it.
func readNumbered(t *testing.T, client *kgo.Client, partitions, n int) (records []*kgo.Record) {
	t.Helper()
	for ctx := patientContext(t); len(records) < n; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), n, err)
		}
		records = append(records, fetches.Records()...)
	}
	for _, r := range records {
		if want := numberedValue(int(r.Offset)*partitions + int(r.Partition)); string(r.Value) != string(want) {
			t.Fatalf("partition %d has %s at offset %d", r.Partition, r.Value, r.Offset)
		}
	}
	if len(records) != n {
		t.Fatalf("read %d records; want %d", len(records), n)
	}
	return records
}

var manualPartitions = kgo.RecordPartitioner(kgo.ManualPartitioner())

func TestFranzGoWithEveryAckAndCodec(t *testing.T) {
	b := harness.Start(t)
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	for _, acks := range [][]kgo.Opt{
		{kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
		{kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
		{kgo.RequiredAcks(kgo.AllISRAcks())},
	} {
		for number, codec := range codecs {
			topic, _ := b.CreateTopic(3)
			client := b.Client(append(acks, manualPartitions, kgo.ProducerBatchCompression(codec), kgo.ConsumeTopics(topic))...)
			writeNumbered(t, client, topic, 3, 0, 3000)

			used := false // The client sends a batch as it is if compressing does not shrink it.
			for _, r := range readNumbered(t, client, 3, 3000) {
				used = used || int(r.Attrs.CompressionType()) == number
			}
			if !used {
				t.Errorf("no record came back with codec %d", number)
			}
			client.Close()
		}
	}
}

func TestFranzGoCarriesOnThroughARestart(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(3)
	client := b.Client(manualPartitions, kgo.ConsumeTopics(topic), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.FetchMaxWait(100*time.Millisecond))
	writeNumbered(t, client, topic, 3, 0, 300)
	readNumbered(t, client, 3, 300)

	b.Restart()
	writeNumbered(t, client, topic, 3, 300, 900)
	readNumbered(t, client, 3, 600)
	readNumbered(t, b.Client(kgo.ConsumeTopics(topic)), 3, 900)
}

func TestFranzGoStartsAtATime(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	start := time.Now().Add(-time.Hour)
	var records []*kgo.Record
	for i := range 100 {
		records = append(records, &kgo.Record{Topic: topic, Value: numberedValue(i), Timestamp: start.Add(time.Duration(i) * time.Second)})
	}
	if err := b.Client().ProduceSync(patientContext(t), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	from := kgo.NewOffset().AfterMilli(start.Add(41500 * time.Millisecond).UnixMilli())
	if first := readNumbered(t, b.Client(kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(from)), 1, 58)[0]; first.Offset != 42 {
		t.Errorf("started at offset %d; want 42", first.Offset)
	}
}

func TestTopicCreatedAgainStartsEmpty(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	wantStoredAt(t, b.Produce(topic, 0, sequencedBatch(1, 0, 0, 5)), 0)

	admin, ctx := kadm.NewClient(b.Client()), patientContext(t)
	if _, err := admin.DeleteTopic(ctx, topic); err != nil {
		t.Fatal(err)
	}
	if _, err := admin.CreateTopic(ctx, 1, 1, nil, topic); err != nil {
		t.Fatal(err)
	}
	wantOffsetRange(t, b.Dial(), topic, 0, 0)
	wantStoredAt(t, b.Produce(topic, 0, sequencedBatch(1, 0, 0, 2)), 0) // The producer's history went too.
	b.Restart()
	wantOffsetRange(t, b.Dial(), topic, 0, 2)
}

func TestQuietTopicExpiresWhollyAndKeepsItsOffsets(t *testing.T) {
	b := harness.Start(t, "log.retention.check.interval.ms=20")
	quiet, _ := b.CreateTopic(1, "retention.ms=100")
	kept, _ := b.CreateTopic(1, "retention.ms=-1")
	compacted, _ := b.CreateTopic(1, "retention.ms=100", "cleanup.policy=compact")
	for _, topic := range []string{kept, compacted} {
		b.Produce(topic, 0, buildBatch(batch.Options{}, batch.Record{Timestamp: 1, Key: []byte("k")}))
	}
	writeNumbered(t, b.Client(), quiet, 1, 0, 10)

	c := b.Dial()
	harness.Eventually(t, "the topic is empty", func() bool { return offsetRange(c, quiet) == [2]int64{10, 10} })
	b.Restart()
	c = b.Dial()
	wantOffsetRange(t, c, quiet, 10, 10)
	wantOffsetRange(t, c, kept, 0, 1)
	wantOffsetRange(t, c, compacted, 0, 1)
	if got := b.Produce(quiet, 0, freshBatch(1)); got.BaseOffset != 10 || got.LogStartOffset != 10 {
		t.Errorf("after expiry and a restart: %+v", got)
	}
}

func TestRetentionBySizeLeavesAtLeastTheLimit(t *testing.T) {
	b := harness.Start(t, "log.retention.check.interval.ms=20")
	topic, _ := b.CreateTopic(1, "retention.bytes=2000000", "segment.bytes=1048576")
	value := []byte(strings.Repeat("v", 250_000)) // Four to a segment, and eight to the limit.
	for range 22 {
		b.Produce(topic, 0, buildBatch(batch.Options{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: value}))
	}

	c := b.Dial()
	harness.Eventually(t, "three segments are gone", func() bool { return offsetRange(c, topic)[0] >= 12 })
	b.Restart()
	wantOffsetRange(t, b.Dial(), topic, 12, 22)
	if first := b.Client(kgo.ConsumeTopics(topic)).PollRecords(patientContext(t), 1).Records(); len(first) != 1 || first[0].Offset != 12 {
		t.Errorf("a new consumer did not start at offset 12: %d records", len(first))
	}
}
