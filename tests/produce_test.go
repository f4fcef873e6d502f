package tests

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

func TestProduceAtEveryVersion(t *testing.T) {
	b := harness.Start(t)
	topic, id := b.CreateTopic(2)
	c := b.Dial()
	for version := int16(3); version <= 13; version++ {
		req := produceOf(version, topic, freshBatch(1), freshBatch(3), freshBatch(1))
		req.Topics[0].TopicID = id
		req.Acks = []int16{-1, 1}[version%2]
		got := produceResults(c.Do(req))

		sent := int64(version - 3)
		wantStoredAt(t, got[0], sent)
		wantStoredAt(t, got[1], 3*sent)
		wantRefused(t, got[2], kerr.UnknownTopicOrPartition)
		if got[0].LogAppendTime != -1 || version >= 5 && got[0].LogStartOffset != 0 {
			t.Errorf("version %d: %+v", version, got[0])
		}
	}
}

func TestProduceRefusesABadBatchAndStoresItsNeighbour(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(2, "max.message.bytes=2000")
	good := freshBatch(2)
	damaged := slices.Clone(good)
	damaged[len(damaged)-2] ^= 1
	tomorrow := time.Now().Add(24 * time.Hour).UnixMilli()

	cases := []struct {
		name    string
		version int16
		records []byte
		want    *kerr.Error
	}{
		{"null", 9, nil, kerr.InvalidRecord},
		{"empty", 9, []byte{}, kerr.InvalidRecord},
		{"two batches", 9, slices.Concat(good, good), kerr.InvalidRecord},
		{"cut short", 9, good[:len(good)-1], kerr.InvalidRecord},
		{"old magic", 9, forged(good, 16, 1), kerr.InvalidRecord},
		{"base offset", 9, forged(good, 7, 5), kerr.InvalidRecord},
		{"control batch", 9, forged(good, 22, 0x20), kerr.InvalidRecord},
		{"unknown codec", 9, forged(good, 22, 6), kerr.InvalidRecord},
		{"not gzip", 9, forged(good, 22, 1), kerr.InvalidRecord},
		{"count against last delta", 9, forged(good, 60, 3), kerr.InvalidRecord},
		{"more records declared", 9, forged(forged(good, 60, 3), 26, 2), kerr.InvalidRecord},
		{"fewer records declared", 9, forged(forged(good, 60, 1), 26, 0), kerr.InvalidRecord},
		{"offset deltas out of order", 9, forged(good, 64, 2), kerr.InvalidRecord},
		{"negative sequence", 9, buildBatch(batch.Options{ProducerID: 1, BaseSequence: -2}, freshRecords(1)...), kerr.InvalidRecord},
		{"checksum", 9, damaged, kerr.CorruptMessage},
		{"too large", 9, freshBatch(300), kerr.MessageTooLarge},
		{"far future", 9, buildBatch(batch.Options{}, batch.Record{Timestamp: tomorrow}), kerr.InvalidTimestamp},
		{"zstd too early", 6, buildBatch(batch.Options{Codec: batch.Zstd}, freshRecords(1)...), kerr.UnsupportedCompressionType},
	}
	c := b.Dial()
	for i, tc := range cases {
		got := produceResults(c.Do(produceOf(tc.version, topic, tc.records, freshBatch(1))))
		t.Run(tc.name, func(t *testing.T) {
			wantRefused(t, got[0], tc.want)
			wantStoredAt(t, got[1], int64(i))
		})
	}
	wantOffsetRange(t, c, topic, 0, 0)
}

func TestProduceRefusesARequestThatCannotBeHonoured(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	c := b.Dial()
	refused := func(req *kmsg.ProduceRequest, want *kerr.Error) {
		t.Helper()
		wantRefused(t, produceResults(c.Do(req))[0], want)
	}

	refused(produceOf(12, "no-such-topic", freshBatch(1)), kerr.UnknownTopicOrPartition)
	byID := produceOf(13, "", freshBatch(1))
	byID.Topics[0].TopicID = [16]byte{9, 9}
	refused(byID, kerr.UnknownTopicID)

	twoAcks := produceOf(12, topic, freshBatch(1))
	twoAcks.Acks = 2
	refused(twoAcks, kerr.InvalidRequiredAcks)

	transactional := produceOf(11, topic, buildBatch(batch.Options{ProducerID: 1, Transactional: true}, freshRecords(1)...))
	refused(transactional, kerr.TransactionalIDAuthorizationFailed)
	transactional.TransactionID = new("txn")
	refused(transactional, kerr.InvalidTxnState)

	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "__consumer_offsets", NumPartitions: 1, ReplicationFactor: 1}}
	c.Do(create)
	refused(produceOf(12, "__consumer_offsets", freshBatch(1)), kerr.InvalidTopicException)

	wantOffsetRange(t, c, topic, 0, 0)
}

func TestProduceAcceptsWhatOldClientsSend(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "min.insync.replicas=3")
	c := b.Dial()
	at := func(timestamp int64) []byte { return buildBatch(batch.Options{}, batch.Record{Timestamp: timestamp}) }
	noProducer := forged(at(7), 51, 0, 0, 0, 0, 0, 0) // Id -1, but epoch 0 and sequence 0.
	noMaxTime := forged(at(9000), 35, bytes.Repeat([]byte{0xff}, 8)...)

	for i, records := range [][]byte{at(-1), noProducer, noProducer, noMaxTime, forged(at(3), 12, 0, 0, 0, 42)} {
		req := produceOf(7, topic, records)
		req.TimeoutMillis = []int32{0, -1, math.MaxInt32}[i%3]
		wantStoredAt(t, produceResults(c.Do(req))[0], int64(i))
	}
	if got := listedOffset(c.Do(listOffsetsOf(7, topic, 8000))); got.Offset != 3 || got.Timestamp != 9000 {
		t.Errorf("the batch with no max timestamp is not found by time: %+v", got)
	}
	if got := listedOffset(c.Do(listOffsetsOf(7, topic, -3))); got.LeaderEpoch != 0 {
		t.Errorf("the client's leader epoch was stored: %+v", got)
	}
}

func TestProduceNamesRecordsWithoutKeysOnACompactedTopic(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "cleanup.policy=compact")
	records := freshRecords(4)
	records[0].Key, records[1].Key, records[3].Key = []byte{}, nil, nil

	got := b.Produce(topic, 0, buildBatch(batch.Options{}, records...))
	wantRefused(t, got, kerr.InvalidRecord)
	if len(got.ErrorRecords) != 2 || got.ErrorRecords[0].RelativeOffset != 1 || got.ErrorRecords[1].RelativeOffset != 3 ||
		got.ErrorMessage == nil {
		t.Errorf("got %+v; want records 1 and 3 blamed, and a message", got)
	}
}

func TestProduceWithLogAppendTime(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "message.timestamp.type=LogAppendTime")
	records := buildBatch(batch.Options{ProducerID: 4}, batch.Record{Timestamp: 5})

	before := time.Now().Add(-time.Minute).UnixMilli()
	first := b.Produce(topic, 0, records)
	found := listedOffset(b.Dial().Do(listOffsetsOf(7, topic, 6)))
	if first.LogAppendTime < before || found.Timestamp != first.LogAppendTime {
		t.Errorf("answered with time %d, and stored %d", first.LogAppendTime, found.Timestamp)
	}
	for time.Now().UnixMilli() <= first.LogAppendTime {
		time.Sleep(time.Millisecond)
	}
	if again := b.Produce(topic, 0, records); again.LogAppendTime != first.LogAppendTime {
		t.Errorf("the resend has time %d; want the original's, %d", again.LogAppendTime, first.LogAppendTime)
	}
}

func TestProduceWithoutAcks(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	c := b.Dial()
	unacknowledged := func(records []byte) []byte {
		req := produceOf(9, topic, records)
		req.Acks = 0
		return frameOf(req)
	}

	sendBytes(t, c, unacknowledged(freshBatch(2)))
	wantStoredAt(t, produceResults(c.Do(produceOf(9, topic, freshBatch(1))))[0], 2) // The first reply to come.

	c.Send(produceOf(9, topic, freshBatch(1)))
	sendBytes(t, c, unacknowledged(nil))
	wantStoredAt(t, produceResults(c.Receive())[0], 3) // What came before the error is still answered.
	c.ExpectClosed()
}

func TestProduceThatIsMalformedAtItsEndStoresNothing(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(2)
	frame := frameOf(produceOf(9, topic, freshBatch(1), freshBatch(1)))
	c := b.Dial()
	sendBytes(t, c, resized(frame[:len(frame)-1]))
	c.ExpectClosed()
	wantStoredAt(t, b.Produce(topic, 0, freshBatch(1)), 0)
}

func TestProduceRefusesBombs(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "max.decompressed.message.bytes=2000000")
	zeros := func(codec batch.Codec, n int) []byte {
		return buildBatch(batch.Options{Codec: codec}, batch.Record{Timestamp: 1, Value: make([]byte, n)})
	}
	for i, codec := range everyCodec[1:] {
		wantRefused(t, b.Produce(topic, 0, zeros(codec, 8<<20)), kerr.InvalidRecord)
		wantStoredAt(t, b.Produce(topic, 0, zeros(codec, 1<<20)), int64(i))
	}
}

func TestProduceRecompressesAndChecksTheSizeAgain(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(3, "compression.type=uncompressed", "max.message.bytes=10000")
	zeros := func(codec batch.Codec, n int) []byte {
		return buildBatch(batch.Options{Codec: codec}, batch.Record{Timestamp: 1, Value: make([]byte, n)})
	}
	c := b.Dial()
	got := produceResults(c.Do(produceOf(9, topic, zeros(batch.Zstd, 5000), zeros(batch.Zstd, 20_000), zeros(batch.None, 9))))
	wantStoredAt(t, got[0], 0)
	wantRefused(t, got[1], kerr.MessageTooLarge)
	wantStoredAt(t, got[2], 0)

	stored := c.Do(fetchFromStart(topic)).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
	if len(stored) < 5000 || batch.Batch(stored).Codec() != batch.None {
		t.Errorf("%d bytes were stored; want the batch uncompressed", len(stored))
	}
}

func TestProduceBoundsWhatOneRequestGrowsTo(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1, "compression.type=uncompressed")
	small := buildBatch(batch.Options{Codec: batch.Zstd}, batch.Record{Timestamp: 1, Value: make([]byte, 1_000_000)})
	req := produceOf(9, topic, small)
	req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, 100)

	got := produceResults(b.Dial().Do(req))
	wantStoredAt(t, got[0], 0)
	wantRefused(t, got[len(got)-1], kerr.RequestTimedOut)
}
