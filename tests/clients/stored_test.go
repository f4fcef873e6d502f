//go:build clients

package clients

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

var codecs = []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// store writes one batch to partition 0, with a record for each value, a second apart from the time first.
func store(t *testing.T, b *harness.Broker, topic string, codec batch.Codec, first int64, values ...string) {
	t.Helper()
	var builder batch.Builder
	for i, value := range values {
		builder.Add(batch.Record{Timestamp: first + int64(i)*1000, Value: []byte(value)})
	}
	if code := b.Produce(topic, 0, builder.Build(batch.Options{Codec: codec})).ErrorCode; code != 0 {
		t.Fatalf("producing gave error %d", code)
	}
}

// wantCodec checks that a client really used a codec. One that thinks the broker too old for it quietly sends plain batches.
func wantCodec(t *testing.T, b *harness.Broker, topic string, want batch.Codec) {
	t.Helper()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version, fetch.MaxBytes = 12, 1<<20
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	rest := batch.Batch(b.Dial().Do(fetch).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches)
	for ; rest.CheckCRC() == nil; rest = rest[rest.Size():] {
		if rest.Codec() == want { // Not all need be: librdkafka leaves a batch plain if that is smaller.
			return
		}
	}
	t.Fatalf("no stored batch uses %v", want)
}
