package tests

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

// deleteRecordsBelow returns the partition's new start, or -1 and the error.
func deleteRecordsBelow(c *harness.Conn, version int16, topic string, partition int32, offset int64) (int64, error) {
	resp := c.Do(&kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}},
	}})
	p := resp.(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
	return p.LowWatermark, kerr.ErrorForCode(p.ErrorCode)
}

func TestDeleteRecordsMovesTheStartForGood(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 3), b.Dial()
	for version, test := range [][2]int64{{0, 0}, {3, 3}, {1, 3}} {
		if start, err := deleteRecordsBelow(c, int16(version), topic.name, 0, test[0]); start != test[1] || err != nil {
			t.Errorf("below %d: got %d and %v; want %d", test[0], start, err, test[1])
		}
	}
	b.Restart()
	c = b.Dial()
	wantOffsetRange(t, c, topic.name, 3, 6)
	wantFetched(t, fetchOf(12, topic.at(0, 2)).do(c), "0:OFFSET_OUT_OF_RANGE")
	wantFetched(t, fetchOf(12, topic.at(0, 3)).do(c), "0:6++")
	if got := listedOffset(c.Do(listOffsetsOf(7, topic.name, 0))); got.Offset != 3 {
		t.Errorf("the first record by time is %+v; want the one at the start, inside its batch", got)
	}

	if start, err := deleteRecordsBelow(c, 2, topic.name, 0, -1); start != 6 || err != nil {
		t.Errorf("below the end: got %d and %v", start, err)
	}
	wantStoredAt(t, b.Produce(topic.name, 0, freshBatch(2)), 6)
	wantOffsetRange(t, c, topic.name, 6, 8)
}

func TestDeleteRecordsRefusals(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 1), b.Dial()
	compacted, _ := b.CreateTopic(1, "cleanup.policy=compact")
	both, _ := b.CreateTopic(1, "cleanup.policy=compact,delete")
	internal := createFetchedTopic(t, c, "__consumer_offsets")
	for _, test := range []struct {
		topic     string
		partition int32
		offset    int64
		want      error
	}{
		{topic.name, 0, 3, kerr.OffsetOutOfRange},
		{topic.name, 0, -2, kerr.OffsetOutOfRange},
		{topic.name, 1, 0, kerr.UnknownTopicOrPartition},
		{"absent", 0, 0, kerr.UnknownTopicOrPartition},
		{internal.name, 0, 0, kerr.InvalidTopicException},
		{compacted, 0, 0, kerr.PolicyViolation},
		{both, 0, 0, nil},
	} {
		start, err := deleteRecordsBelow(c, 2, test.topic, test.partition, test.offset)
		if !errors.Is(err, test.want) || (start == -1) != (err != nil) {
			t.Errorf("%+v: got %d and %v", test, start, err)
		}
	}
	wantOffsetRange(t, c, topic.name, 0, 2)
}
