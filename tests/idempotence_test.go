package tests

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

func sequencedBatch(producer int64, epoch int16, sequence int32, records int) []byte {
	o := batch.Options{ProducerID: producer, ProducerEpoch: epoch, BaseSequence: sequence, Idempotent: true}
	return buildBatch(o, freshRecords(records)...)
}

func TestIdempotentProducer(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	send := func(epoch int16, sequence int32, records int) []byte {
		return sequencedBatch(1, epoch, sequence, records)
	}

	wantRefused(t, b.Produce(topic, 0, send(0, 2, 2)), kerr.OutOfOrderSequenceNumber) // The first may be in flight.
	for i := range int32(6) {
		wantStoredAt(t, b.Produce(topic, 0, send(0, 2*i, 2)), int64(2*i))
	}
	for range 2 {
		for i := int32(1); i < 6; i++ {
			wantStoredAt(t, b.Produce(topic, 0, send(0, 2*i, 2)), int64(2*i))
		}
		wantRefused(t, b.Produce(topic, 0, send(0, 0, 2)), kerr.OutOfOrderSequenceNumber)  // Too old to remember.
		wantRefused(t, b.Produce(topic, 0, send(0, 10, 3)), kerr.OutOfOrderSequenceNumber) // Overlaps.
		wantRefused(t, b.Produce(topic, 0, send(0, 13, 1)), kerr.OutOfOrderSequenceNumber) // Leaves a gap.
		b.Restart()
	}

	wantRefused(t, b.Produce(topic, 0, forged(send(0, 12, 1), 60, 9)), kerr.InvalidRecord)
	wantStoredAt(t, b.Produce(topic, 0, send(0, 12, 1)), 12) // The refusal used up no sequence.

	wantRefused(t, b.Produce(topic, 0, send(1, 13, 1)), kerr.OutOfOrderSequenceNumber)
	wantStoredAt(t, b.Produce(topic, 0, send(1, 0, 1)), 13)
	wantRefused(t, b.Produce(topic, 0, send(0, 13, 1)), kerr.InvalidProducerEpoch)
	wantOffsetRange(t, b.Dial(), topic, 0, 14)
}

func TestIdempotentBatchesInFlightBehindARefusal(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	c := b.Dial()
	c.Send(produceOf(9, topic, forged(sequencedBatch(1, 0, 0, 1), 60, 9)))
	for sequence := int32(1); sequence < 5; sequence++ {
		c.Send(produceOf(9, topic, sequencedBatch(1, 0, sequence, 1)))
	}
	wantRefused(t, produceResults(c.Receive())[0], kerr.InvalidRecord)
	for range 4 {
		wantRefused(t, produceResults(c.Receive())[0], kerr.OutOfOrderSequenceNumber)
	}
}

func TestIdempotentProducerThatThePartitionHasForgotten(t *testing.T) {
	b := harness.Start(t, "producer.id.expiration.ms=1", "producer.id.expiration.check.interval.ms=20",
		"log.retention.check.interval.ms=20")
	topic, _ := b.CreateTopic(1)
	wantStoredAt(t, b.Produce(topic, 0, sequencedBatch(1, 0, 0, 1)), 0)

	wrapping := sequencedBatch(1, 0, math.MaxInt32-1, 4)
	harness.Eventually(t, "any sequence is accepted", func() bool { return b.Produce(topic, 0, wrapping).ErrorCode == 0 })
	wantStoredAt(t, b.Produce(topic, 0, sequencedBatch(1, 0, 2, 1)), 5)
}
