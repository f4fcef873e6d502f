package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
)

const (
	partitions = 6
	sendPause  = 5 * time.Millisecond
	// mostUnanswered bounds what an idempotent producer holds for a partition that has stalled.
	mostUnanswered = 200
)

var producerCount atomic.Int32

// A load is the traffic on one topic, and its history. Two idempotent producers and a consumer behave as applications
// do. Each broker is also pestered directly, whether it leads or not, which finds a deposed leader that still answers.
type load struct {
	*cluster
	topic   string
	topicID [16]byte
	stop    context.CancelFunc
	clients sync.WaitGroup

	mu      sync.Mutex
	history History
	// answered has, for each lane of an idempotent producer, the index in history.Sends of its last acknowledged send.
	answered   map[lane]int
	unanswered map[lane]int
	polled     [partitions]int64 // The consumer's next offsets.
}

// load creates a topic, and returns once traffic flows to all its replicas.
func (c *cluster) load(configs ...string) *load {
	c.t.Helper()
	l := c.loadOn("load", c.createTopic("load", c.brokers()[0], configs...))
	l.awaitInSync()
	l.advance()
	return l
}

func (c *cluster) loadOn(topic string, id [16]byte) *load {
	ctx, stop := context.WithCancel(c.t.Context())
	l := &load{cluster: c, topic: topic, topicID: id, stop: stop, answered: map[lane]int{}, unanswered: map[lane]int{}}
	for range 2 {
		producer := int(producerCount.Add(1))
		for p := range int32(partitions) {
			l.answered[lane{producer, p}] = -1
		}
		client := c.client(c.brokers(), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected())
		defer l.clients.Go(func() { l.produce(ctx, client, producer) })
	}
	consumer := c.client(c.brokers(), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(200*time.Millisecond))
	l.clients.Go(func() { l.consume(ctx, consumer) })
	for _, n := range c.brokers() {
		broker := n.direct()
		l.clients.Go(func() { l.pester(ctx, broker) })
		watcher := n.direct()
		l.clients.Go(func() { l.watchLatest(ctx, watcher, n.id) })
	}
	c.t.Cleanup(l.close)
	return l
}

// begin enters a send, whose outcome is unknown so far, and returns its index.
func (l *load) begin(producer int, partition int32) (int, Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := len(l.history.Sends)
	value := Value(fmt.Sprintf("%d-%d", producer, index))
	l.history.Sends = append(l.history.Sends, Send{Producer: producer, Partition: partition, Value: value, Outcome: Unknown, Offset: -1})
	l.unanswered[lane{producer, partition}]++
	return index, value
}

// end takes an error to leave the outcome unknown, unless it is certain.
func (l *load) end(index int, offset int64, err error, certain bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.history.Sends[index]
	key := lane{s.Producer, s.Partition}
	l.unanswered[key]--
	if err != nil {
		if s.Cause = err.Error(); certain {
			s.Outcome = Failed
		}
		return
	}
	s.Outcome, s.Offset = OK, offset
	if _, idempotent := l.answered[key]; idempotent {
		l.answered[key] = index
	}
}

func (l *load) hasRoom(key lane) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unanswered[key] < mostUnanswered
}

// produce retries for as long as it takes, so no fault may make it fail.
func (l *load) produce(ctx context.Context, client *kgo.Client, producer int) {
	defer client.Close()
	var complaint sync.Once
	for ; ctx.Err() == nil; time.Sleep(sendPause) {
		for p := range int32(partitions) {
			if !l.hasRoom(lane{producer, p}) {
				continue
			}
			index, value := l.begin(producer, p)
			client.Produce(context.Background(), &kgo.Record{Partition: p, Value: []byte(value)}, func(r *kgo.Record, err error) {
				if l.end(index, r.Offset, err, false); err != nil && ctx.Err() == nil {
					complaint.Do(func() { l.t.Errorf("an idempotent producer gave up on partition %d: %v", p, err) })
				}
			})
		}
	}
}

// pester sends each record once, with no producer id, so that the broker's answer is that record's whole story.
func (l *load) pester(ctx context.Context, broker kmsg.Requestor) {
	producer := int(producerCount.Add(1))
	for ; ctx.Err() == nil; time.Sleep(retryPause) {
		request := kmsg.NewPtrProduceRequest()
		request.Topics = []kmsg.ProduceRequestTopic{{Topic: l.topic, TopicID: l.topicID}}
		var indexes [partitions]int
		for p := range int32(partitions) {
			var value Value
			indexes[p], value = l.begin(producer, p)
			request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: batchOf(value)})
		}
		response, err := request.RequestWith(ctx, broker) // The client fills in acks=all and the timeout.
		if err != nil {
			for _, index := range indexes {
				l.end(index, -1, err, false)
			}
			continue
		}
		for _, p := range response.Topics[0].Partitions {
			err := kerr.ErrorForCode(p.ErrorCode)
			l.end(indexes[p.Partition], p.BaseOffset, err, !errors.Is(err, kerr.RequestTimedOut) && !errors.Is(err, kerr.NotEnoughReplicasAfterAppend))
		}
	}
}

func batchOf(value Value) []byte {
	var b batch.Builder
	b.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	return b.Build(batch.Options{})
}

func (l *load) consume(ctx context.Context, client *kgo.Client) {
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) {
			if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost {
				l.t.Errorf("the consumer says: %v", err)
			}
		})
		l.mu.Lock()
		for r := range fetches.RecordsAll() {
			l.history.Polls = append(l.history.Polls, Poll{Partition: r.Partition, Offset: r.Offset, Value: Value(r.Value)})
			l.polled[r.Partition] = r.Offset + 1
		}
		l.mu.Unlock()
	}
}

func (l *load) watchLatest(ctx context.Context, broker kmsg.Requestor, node int32) {
	for ; ctx.Err() == nil; time.Sleep(2 * sendPause) {
		answers := l.askLatest(ctx, broker, node)
		l.mu.Lock()
		l.history.Latest = append(l.history.Latest, answers...)
		l.mu.Unlock()
	}
}

// askLatest has an answer for each partition that the node takes itself to lead.
func (l *load) askLatest(ctx context.Context, broker kmsg.Requestor, node int32) (answers []Latest) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: l.topic}}
	for p := range int32(partitions) {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p, -1
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, asked)
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil
	}
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode == 0 {
			answers = append(answers, Latest{Node: node, Partition: p.Partition, LeaderEpoch: p.LeaderEpoch, Offset: p.Offset})
		}
	}
	return answers
}

// advance waits until, in every partition, both idempotent producers have had a new record acknowledged, and the
// consumer has got it.
func (l *load) advance() {
	l.t.Helper()
	l.mu.Lock()
	first := len(l.history.Sends)
	l.mu.Unlock()
	targets := map[lane]int64{}
	l.await("traffic flows", func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for key, index := range l.answered {
			if index < first {
				return fmt.Errorf("partition %d acknowledges nothing new to producer %d", key.partition, key.client)
			}
			if _, set := targets[key]; !set {
				targets[key] = l.history.Sends[index].Offset
			}
			if next := l.polled[key.partition]; next <= targets[key] {
				return fmt.Errorf("the consumer is stuck at offset %d of partition %d", next, key.partition)
			}
		}
		return nil
	})
}
