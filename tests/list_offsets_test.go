package tests

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

func TestListOffsetsByTime(t *testing.T) {
	b := harness.Start(t)
	times := []int64{100, 300, 200, 150, 500, 400, 500, 450, 90, 480, 700, 700}
	for _, codec := range everyCodec {
		topic, _ := b.CreateTopic(1, "retention.ms=-1")
		for chunk := range slices.Chunk(times, 3) {
			var records []batch.Record
			for _, at := range chunk {
				records = append(records, batch.Record{Timestamp: at})
			}
			b.Produce(topic, 0, buildBatch(batch.Options{Codec: codec}, records...))
		}

		c := b.Dial()
		for asked := int64(0); asked <= 750; asked += 50 {
			want := [2]int64{-1, -1}
			if i := slices.IndexFunc(times, func(at int64) bool { return at >= asked }); i >= 0 {
				want = [2]int64{int64(i), times[i]}
			}
			got := listedOffset(c.Do(listOffsetsOf(1+int16(asked/50%11), topic, asked)))
			if got.ErrorCode != 0 || [2]int64{got.Offset, got.Timestamp} != want {
				t.Errorf("codec %v, time %d: got %+v; want offset and time %d", codec, asked, got, want)
			}
		}
		if got := listedOffset(c.Do(listOffsetsOf(7, topic, -3))); got.Offset != 10 || got.Timestamp != 700 {
			t.Errorf("codec %v: the largest timestamp is %+v; want the first at 700", codec, got)
		}
	}
}

func TestListOffsetsByPlace(t *testing.T) {
	b := harness.Start(t)
	empty, _ := b.CreateTopic(1)
	topic, _ := b.CreateTopic(1)
	b.Produce(topic, 0, freshBatch(3))
	c := b.Dial()

	type answer struct {
		code   int16
		offset int64
		epoch  int32
	}
	none, unsupported := answer{0, -1, -1}, answer{kerr.UnsupportedVersion.Code, -1, -1}
	for _, tc := range []struct {
		topic   string
		version int16
		place   int64
		want    answer
	}{
		{topic, 4, -1, answer{0, 3, 0}},
		{topic, 4, -2, answer{0, 0, 0}},
		{empty, 4, -1, answer{0, 0, 0}},
		{empty, 4, -2, answer{0, 0, 0}},
		{empty, 7, -3, none},
		{empty, 7, 0, none},
		{topic, 6, -3, unsupported},
		{topic, 7, -4, unsupported},
		{topic, 8, -4, answer{0, 0, 0}},
		{topic, 8, -5, unsupported},
		{topic, 9, -5, none},
		{topic, 10, -6, unsupported},
		{topic, 11, -6, none},
		{topic, 11, -7, unsupported},
		{"no-such-topic", 11, -1, answer{kerr.UnknownTopicOrPartition.Code, -1, -1}},
	} {
		for isolation := range int8(2) {
			req := listOffsetsOf(tc.version, tc.topic, tc.place)
			req.IsolationLevel = isolation
			got := listedOffset(c.Do(req))
			if (answer{got.ErrorCode, got.Offset, got.LeaderEpoch}) != tc.want || got.Timestamp != -1 {
				t.Errorf("%+v at isolation %d: got %+v", tc, isolation, got)
			}
		}
	}
}

func TestListOffsetsRefusesAPartitionNamedTwice(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(2)
	req := listOffsetsOf(7, topic, -1)
	req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: 1, CurrentLeaderEpoch: -1, Timestamp: -1}, {Partition: 0, CurrentLeaderEpoch: -1, Timestamp: -2},
	}})
	for _, answer := range b.Dial().Do(req).(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range answer.Partitions {
			if want := []int16{kerr.InvalidRequest.Code, 0}[p.Partition]; p.ErrorCode != want {
				t.Errorf("partition %d: got code %d, want %d", p.Partition, p.ErrorCode, want)
			}
		}
	}
}

func epochEndOf(version int16, topic string, current, asked int32) kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{Version: version, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: asked}}},
	}}
}

func epochEnd(c *harness.Conn, version int16, topic string, current, asked int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	return c.Do(epochEndOf(version, topic, current, asked)).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
}

func TestLeaderEpochsAcrossRestarts(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	b.Restart() // A restart takes two epochs, one with no leader. Epochs 2 and 6 get records, and 8 is the current one.
	b.Produce(topic, 0, freshBatch(2))
	b.Restart()
	b.Restart()
	b.Produce(topic, 0, freshBatch(3))
	b.Restart()
	c := b.Dial()

	for asked, want := range map[int32][2]int64{-1: {-1, -1}, 0: {0, 0}, 2: {2, 2}, 4: {2, 2}, 6: {6, 5}, 8: {8, 5}, 9: {-1, -1}} {
		for version := int16(2); version <= 4; version++ {
			got := epochEnd(c, version, topic, -1, asked)
			if got.ErrorCode != 0 || [2]int64{int64(got.LeaderEpoch), got.EndOffset} != want {
				t.Errorf("epoch %d at version %d: got %+v; want epoch and end %d", asked, version, got, want)
			}
		}
	}
	for place, want := range map[int64]int32{-2: 2, 0: 2, -1: 8} {
		if got := listedOffset(c.Do(listOffsetsOf(4, topic, place))); got.LeaderEpoch != want {
			t.Errorf("timestamp %d: got %+v; want epoch %d", place, got, want)
		}
	}
	for current, want := range map[int32]int16{7: kerr.FencedLeaderEpoch.Code, 8: 0, 9: kerr.UnknownLeaderEpoch.Code} {
		list := listOffsetsOf(4, topic, -1)
		list.Topics[0].Partitions[0].CurrentLeaderEpoch = current
		if listed, ended := listedOffset(c.Do(list)), epochEnd(c, 4, topic, current, 1); listed.ErrorCode != want || ended.ErrorCode != want {
			t.Errorf("current epoch %d: got codes %d and %d; want %d", current, listed.ErrorCode, ended.ErrorCode, want)
		}
	}
	if got := epochEnd(c, 4, "no-such-topic", -1, 0); got.ErrorCode != kerr.UnknownTopicOrPartition.Code || got.EndOffset != -1 {
		t.Errorf("unknown topic: %+v", got)
	}
}
