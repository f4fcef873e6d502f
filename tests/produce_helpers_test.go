package tests

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

var everyCodec = []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// buildBatch makes a batch as a producer would send it.
func buildBatch(o batch.Options, records ...batch.Record) []byte {
	var b batch.Builder
	for _, r := range records {
		b.Add(r)
	}
	return b.Build(o)
}

// freshRecords returns n small records that bear the present time.
func freshRecords(n int) []batch.Record {
	return slices.Repeat([]batch.Record{{Timestamp: time.Now().UnixMilli(), Key: []byte("k"), Value: []byte("v")}}, n)
}

func freshBatch(records int) []byte { return buildBatch(batch.Options{}, freshRecords(records)...) }

// forged overwrites part of a batch and makes its checksum fit again.
func forged(b []byte, at int, with ...byte) []byte {
	b = slices.Clone(b)
	copy(b[at:], with)
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// produceOf asks, with acks=all, that each batch go to the partition of the same index.
func produceOf(version int16, topic string, batches ...[]byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 60_000}
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic}}
	for i, b := range batches {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return req
}

func produceResults(resp kmsg.Response) []kmsg.ProduceResponseTopicPartition {
	return resp.(*kmsg.ProduceResponse).Topics[0].Partitions
}

func wantStoredAt(t *testing.T, got kmsg.ProduceResponseTopicPartition, offset int64) {
	t.Helper()
	if got.ErrorCode != 0 || got.BaseOffset != offset {
		t.Errorf("partition %d: got offset %d and error %v; want offset %d",
			got.Partition, got.BaseOffset, kerr.ErrorForCode(got.ErrorCode), offset)
	}
}

func wantRefused(t *testing.T, got kmsg.ProduceResponseTopicPartition, want *kerr.Error) {
	t.Helper()
	if got.ErrorCode != want.Code || got.BaseOffset != -1 {
		t.Errorf("partition %d: got offset %d and error %v; want -1 and %s",
			got.Partition, got.BaseOffset, kerr.ErrorForCode(got.ErrorCode), want.Message)
	}
}

// fetchFromStart asks, without waiting, for the first few kilobytes of partition 0.
func fetchFromStart(topic string) kmsg.Request {
	req := kmsg.NewPtrFetchRequest()
	req.Version = 11
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{
		{CurrentLeaderEpoch: -1, PartitionMaxBytes: 8 << 10},
	}}}
	return req
}

// listOffsetsOf asks about partition 0.
func listOffsetsOf(version int16, topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, TimeoutMillis: 60_000,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
			{CurrentLeaderEpoch: -1, Timestamp: timestamp},
		}}}}
}

func listedOffset(resp kmsg.Response) kmsg.ListOffsetsResponseTopicPartition {
	return resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

// offsetRange returns where partition 0 starts and ends.
func offsetRange(c *harness.Conn, topic string) [2]int64 {
	return [2]int64{
		listedOffset(c.Do(listOffsetsOf(7, topic, -2))).Offset,
		listedOffset(c.Do(listOffsetsOf(7, topic, -1))).Offset,
	}
}

func wantOffsetRange(t *testing.T, c *harness.Conn, topic string, start, end int64) {
	t.Helper()
	if got := offsetRange(c, topic); got != [2]int64{start, end} {
		t.Errorf("the log spans %d; want [%d %d]", got, start, end)
	}
}

// frameOf encodes a request with its size, for tests that bend it or send it many times.
func frameOf(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 0) }

// resized makes a frame's size fit its length again.
func resized(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func sendBytes(t *testing.T, c *harness.Conn, b []byte) {
	t.Helper()
	if _, err := c.Raw().Write(b); err != nil {
		t.Fatal(err)
	}
}
