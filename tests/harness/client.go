package harness

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicCount atomic.Int64

// Client returns a franz-go client that lasts until the test ends. It is quick to retry, unless opts say otherwise.
func (b *Broker) Client(opts ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	const pause = 20 * time.Millisecond
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr),
		kgo.RetryBackoffFn(func(int) time.Duration { return pause }),
		kgo.MetadataMinAge(pause),
	}, opts...)...)
	if err != nil {
		b.t.Fatalf("making a client: %v", err)
	}
	b.t.Cleanup(client.Close)
	return client
}

// CreateTopic makes a topic with a new name. Each config is "key=value".
func (b *Broker) CreateTopic(partitions int32, configs ...string) (name string, id [16]byte) {
	b.t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = fmt.Sprintf("topic-%d", topicCount.Add(1)), partitions, 1
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.Topics = 7, []kmsg.CreateTopicsRequestTopic{topic}
	created := b.once(req).(*kmsg.CreateTopicsResponse).Topics[0]
	if err := kerr.ErrorForCode(created.ErrorCode); err != nil {
		b.t.Fatalf("creating a topic with %v: %v", configs, err)
	}
	return topic.Topic, created.TopicID
}

// Produce sends one batch with acks=all, and returns the answer, error or not.
func (b *Broker) Produce(topic string, partition int32, batch []byte) kmsg.ProduceResponseTopicPartition {
	b.t.Helper()
	return b.ProduceWithin(Patience/2, topic, partition, batch)
}

// ProduceWithin is like [Broker.Produce], and tells the broker how long it may wait.
func (b *Broker) ProduceWithin(timeout time.Duration, topic string, partition int32, batch []byte) kmsg.ProduceResponseTopicPartition {
	b.t.Helper()
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks, req.TimeoutMillis = 12, -1, int32(timeout.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}
	return b.once(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

// once makes a request on a connection of its own, so that none is left to go stale or to count against a limit.
func (b *Broker) once(req kmsg.Request) kmsg.Response {
	b.t.Helper()
	c := b.Dial()
	defer c.Close()
	return c.Do(req)
}
