package tests

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"penstock/engine/batch"
	"penstock/net/wire"
	"penstock/tests/harness"
)

func TestFetchAtEveryVersion(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 3, 0, 3, 3, 3), b.Dial()
	zstd := buildBatch(batch.Options{Codec: batch.Zstd}, freshRecords(50)...)
	compressed := filledTopic(b, 0)
	b.Produce(compressed.name, 0, slices.Clone(zstd))

	for version := int16(4); version <= 18; version++ {
		unknown := "UNKNOWN_TOPIC_OR_PARTITION"
		if version >= 13 {
			unknown = "UNKNOWN_TOPIC_ID"
		}
		for isolation := range int8(2) {
			req := fetchOf(version, topic.at(0, 3), topic.at(1, 0), absentTopic.at(0, 0),
				topic.at(2, 6), topic.at(3, 7), topic.at(4, -1), topic.at(5, 0))
			req.IsolationLevel = isolation
			resp := req.do(c)
			wantFetched(t, resp, "0:6++ 1:0 0:"+unknown+
				" 2:6 3:OFFSET_OUT_OF_RANGE 4:OFFSET_OUT_OF_RANGE 5:UNKNOWN_TOPIC_OR_PARTITION")

			got := resp.Topics[0]
			if (got.Topic == topic.name) != (version < 13) || (got.TopicID == topic.id) != (version >= 13) {
				t.Errorf("v%d: the topic is called %q and %x", version, got.Topic, got.TopicID)
			}
			p := got.Partitions[0]
			if base := batch.Batch(p.RecordBatches).BaseOffset(); base != 2 {
				t.Errorf("v%d: offset 3 gave the batch at %d", version, base)
			}
			if (p.AbortedTransactions != nil) != (isolation == 1) || (p.LogStartOffset == 0) != (version >= 5) {
				t.Errorf("v%d, isolation %d: aborted %#v, log start %d", version, isolation, p.AbortedTransactions, p.LogStartOffset)
			}
		}
		// Kafka 4 sends zstd even to versions that are older than the codec.
		if got := fetchedPartitions(fetchOf(version, compressed.at(0, 0)).do(c))[0]; !sameBatch(got.RecordBatches, zstd) {
			t.Errorf("v%d: zstd came back as %+v", version, got)
		}
	}
}

// sameBatch compares all but the offset and epoch, which the broker sets.
func sameBatch(got, sent []byte) bool {
	return len(got) == len(sent) && bytes.Equal(got[16:], sent[16:])
}

func TestFetchByteLimits(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 0, 3, 3, 3), b.Dial()
	all := topic.starts(4)

	for _, tiny := range []int{-1, 0, 1} { // Only the first batch of the first partition with any is exempt.
		wantFetched(t, fetchOf(12, all...).upTo(tiny).do(c), "0:0 1:6+ 2:6 3:6")
		wantFetched(t, fetchOf(12, all[0].upTo(tiny), all[1].upTo(tiny), all[2].upTo(tiny), all[3]).do(c), "0:0 1:6+ 2:6 3:6+++")
	}
	wantFetched(t, fetchOf(12, all...).upTo(4*pairLen-1).do(c), "0:0 1:6+++ 2:6 3:6")
	wantFetched(t, fetchOf(12, all...).upTo(4*pairLen).do(c), "0:0 1:6+++ 2:6+ 3:6")
	wantFetched(t, fetchOf(12, all...).upTo(4*pairLen+9).do(c), "0:0 1:6+++ 2:6+- 3:6")
	wantFetched(t, fetchOf(12, all[3].upTo(2*pairLen), all[1].upTo(pairLen+9)).do(c), "3:6++ 1:6+-")
}

func TestFetchObeysTheBrokersCap(t *testing.T) {
	b := harness.Start(t, "fetch.max.bytes=1024")
	topic := filledTopic(b, 10, 10)
	total := 0
	for _, p := range fetchedPartitions(fetchOf(12, topic.starts(2)...).atLeast(math.MaxInt32).do(b.Dial())) {
		total += len(p.RecordBatches)
	}
	if total != 1024 {
		t.Errorf("got %d bytes", total)
	}
}

func TestFetchReadsARepeatedPartitionOnce(t *testing.T) {
	b := harness.Start(t)
	topic := filledTopic(b, 3, 3)
	places := append(slices.Repeat(topic.starts(2), 10_000), topic.at(0, 4))
	wantFetched(t, fetchOf(12, places...).do(b.Dial()), "0:6+ 1:6+++")
}

func TestMalformedFetchLosesItsConnection(t *testing.T) {
	b := harness.Start(t)
	topic := filledTopic(b, 1)
	isolation := fetchOf(12, topic.at(0, 0))
	isolation.IsolationLevel = 2
	whole := frameOf(fetchOf(12, topic.at(0, 0)).FetchRequest)
	for _, frame := range [][]byte{
		frameOf(isolation.FetchRequest),
		frameOf(fetchOf(4, slices.Repeat(topic.starts(1), wire.MaxFetchEntries+1)...).FetchRequest),
		frameOf(fetchOf(4, fetchedTopic{name: strings.Repeat("n", 250)}.at(0, 0)).FetchRequest),
		resized(whole[:len(whole)-5]),
	} {
		c := b.Dial()
		sendBytes(t, c, frame)
		c.ExpectClosed()
	}
	wantFetched(t, fetchOf(12, topic.at(0, 0)).do(b.Dial()), "0:2+")
}

func TestFetchRefusesReplicas(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 1), b.Dial()
	session := fetchOf(12, topic.at(0, 0)).inSession(0, 0).do(c).SessionID
	for version := int16(4); version <= 18; version++ {
		for id, want := range map[int32]string{-2: "0:2+", 0: "0:NOT_LEADER_FOR_PARTITION", 1: "0:NOT_LEADER_FOR_PARTITION"} {
			req := fetchOf(version, topic.at(0, 0))
			if req.ReplicaID = id; version >= 15 {
				req.ReplicaState.ID = id
			}
			if id >= 0 {
				req.inSession(session, 0)
			}
			resp := req.do(c)
			if wantFetched(t, resp, want); resp.SessionID != 0 {
				t.Errorf("v%d: replica %d was given a session", version, id)
			}
		}
	}
	wantFetched(t, fetchOf(12).inSession(session, 1).do(c), "0:2+")
}

func TestFetchChecksEpochs(t *testing.T) {
	b := harness.Start(t)
	topic := filledTopic(b, 2, 0)
	b.Restart() // Epoch 0 has offsets 0 to 3, epochs 1 to 3 none, and epoch 4 has 4 and 5.
	b.Restart()
	b.Produce(topic.name, 0, freshBatch(2))
	c := b.Dial()

	for current, want := range map[int32]string{
		-2: "0:6+ 1:0", -1: "0:6+ 1:0", 3: "0:FENCED_LEADER_EPOCH 1:0", 4: "0:6+ 1:0", 5: "0:UNKNOWN_LEADER_EPOCH 1:0",
	} {
		wantFetched(t, fetchOf(9, topic.at(0, 4).inEpoch(current), topic.at(1, 0)).do(c), want)
	}
	for _, s := range []struct {
		offset   int64
		fetched  int32
		want     string
		diverges [2]int64 // Epoch and end offset.
	}{
		{4, 0, "0:6+", [2]int64{-1, -1}},
		{5, 0, "0:6", [2]int64{0, 4}},
		{4, 1, "0:6", [2]int64{0, 4}},
		{5, 4, "0:6+", [2]int64{-1, -1}},
		{9, 4, "0:6", [2]int64{4, 6}},
		{4, 5, "0:OFFSET_OUT_OF_RANGE", [2]int64{-1, -1}},
		{-1, 1, "0:OFFSET_OUT_OF_RANGE", [2]int64{-1, -1}},
	} {
		resp := fetchOf(12, topic.at(0, s.offset).afterEpoch(s.fetched)).do(c)
		wantFetched(t, resp, s.want)
		if got := fetchedPartitions(resp)[0].DivergingEpoch; [2]int64{int64(got.Epoch), got.EndOffset} != s.diverges {
			t.Errorf("offset %d after epoch %d: diverges at %+v, want %d", s.offset, s.fetched, got, s.diverges)
		}
	}
}

// After a restart no segment is open, so the loop cannot read one itself.
func TestFetchReadsColdPartitionsBesideWarmOnes(t *testing.T) {
	b := harness.Start(t)
	topic := filledTopic(b, 0, 2, 2, 0)
	b.Restart()
	b.Produce(topic.name, 0, freshBatch(2))
	b.Produce(topic.name, 3, freshBatch(2))
	c := b.Dial()
	wantFetched(t, fetchOf(12, topic.at(0, 0), topic.at(1, 0), topic.at(3, 0)).noWait().do(c), "0:2+ 1:4++ 3:2+")

	fetchOf(12, topic.at(2, 0)).atLeast(3 * pairLen).park(c)
	b.Produce(topic.name, 2, freshBatch(2))
	if got := fetchedPartitions(c.Receive())[0]; len(got.RecordBatches) < 2*pairLen {
		t.Errorf("a wait that began cold ended with %+v", got)
	}
}
