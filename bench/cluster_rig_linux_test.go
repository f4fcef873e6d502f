package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/loadgen"
)

const (
	clientPause   = 20 * time.Millisecond // A client's backoff, and the least age of its metadata.
	pulseInterval = 10 * time.Millisecond
	mostPulsed    = 48 // Partitions.
)

// startReplicated starts so many nodes, unless -nodes says otherwise, and gives the workload its replicas. The cluster
// has room for bytes in each replica, or if that is 0, for all of the workload.
func (r *rig) startReplicated(nodes int, w *loadgen.Workload, bytes float64, overrides ...string) time.Duration {
	nodes = cmp.Or(*nodesFlag, nodes)
	w.Replicas = min(nodes, mostCopies)
	return r.startCluster(nodes, cmp.Or(bytes*float64(w.Replicas), logBytes(*w)), nil, overrides...)
}

// client is quick to retry, so that the cluster is what is timed.
func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.servers...), kgo.MetadataMinAge(clientPause),
		kgo.RetryBackoffFn(func(int) time.Duration { return clientPause }))...)
	must(r, err)
	r.Cleanup(client.Close)
	return client
}

// await repeats attempt until it succeeds.
func (r *rig) await(attempt func(context.Context) error) {
	r.Helper()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(2 * clientPause) {
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
		err := attempt(ctx)
		if cancel(); err == nil || r.ctx.Err() != nil || time.Now().After(deadline) {
			r.check(cmp.Or(r.ctx.Err(), err))
			return
		}
	}
}

// awaitPartitions returns the topic's partitions once ok holds for each.
func (r *rig) awaitPartitions(client *kgo.Client, topic string, ok func(kadm.PartitionDetail) bool) (found kadm.PartitionDetails) {
	r.Helper()
	r.await(func(ctx context.Context) error {
		topics, err := kadm.NewClient(client).ListTopics(ctx, topic)
		found = topics[topic].Partitions
		for _, p := range found {
			if !ok(p) {
				return fmt.Errorf("partition %d has the leader %d and the ISR %v", p.Partition, p.Leader, p.ISR)
			}
		}
		return errors.Join(err, topics.Error())
	})
	return found
}

// awaitDeposed asks one of the other nodes, and no other, until they lead all of the topic's partitions.
func (r *rig) awaitDeposed(client *kgo.Client, topic string, victim *broker) {
	r.Helper()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	r.await(func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, client.Broker(int(r.after(victim).id)))
		if err != nil {
			return err
		}
		for _, p := range response.Topics[0].Partitions {
			if p.Leader < 0 || p.Leader == victim.id {
				return fmt.Errorf("partition %d has the leader %d", p.Partition, p.Leader)
			}
		}
		return kerr.ErrorForCode(response.Topics[0].ErrorCode)
	})
}

// after returns the next node, or after the last the first.
func (r *rig) after(b *broker) *broker { return r.cluster.brokers[int(b.id)%len(r.cluster.brokers)] }

// controller returns the leader of the metadata quorum, and its term.
func (r *rig) controller(client *kgo.Client) (leader *broker, term int32) {
	r.Helper()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	r.await(func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		quorum := response.Topics[0].Partitions[0]
		if quorum.ErrorCode != 0 || quorum.LeaderID < 1 {
			return fmt.Errorf("there is no controller: %w", cmp.Or(kerr.ErrorForCode(quorum.ErrorCode), error(kerr.NotController)))
		}
		leader, term = r.cluster.brokers[quorum.LeaderID-1], quorum.LeaderEpoch
		return nil
	})
	return leader, term
}

// A pulse keeps writing to some partitions, spread evenly over a topic, and notes when each is acknowledged.
type pulse struct {
	partitions []int32

	mu      sync.Mutex
	last    []time.Time // In the order of partitions.
	longest time.Duration
	err     error
}

// longestGap returns the longest time that any one partition went without an acknowledgement, from just before disturb
// is called until a second after they have all recovered from it. Traffic on the others hides nothing.
func (r *rig) longestGap(topic string, partitions int, disturb func(), opts ...kgo.Opt) time.Duration {
	r.Helper()
	p := &pulse{last: make([]time.Time, min(partitions, mostPulsed))}
	for i := range p.last {
		p.partitions = append(p.partitions, int32(i*(partitions-1)/max(1, len(p.last)-1)))
	}
	client := r.client(append(opts, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(1_000_000))...)
	ctx, stop := context.WithCancel(r.ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer stop()
	interval := max(pulseInterval, time.Duration(len(r.servers))*time.Millisecond) // Many nodes leave less of the machine.
	beating.Go(func() { p.beat(ctx, client, interval) })

	// The second round outlasts whatever was on its way when the first began.
	settle := func() {
		for range 2 {
			since := time.Now()
			time.Sleep(500 * time.Millisecond)
			r.await(func(context.Context) error { return p.acknowledgedSince(since) })
		}
	}
	settle()
	p.takeLongest()
	disturb()
	settle()
	return p.takeLongest()
}

func (p *pulse) beat(ctx context.Context, client *kgo.Client, interval time.Duration) {
	value := make([]byte, Headline().MessageBytes)
	for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
		for i, partition := range p.partitions {
			client.Produce(ctx, &kgo.Record{Partition: partition, Value: value}, func(_ *kgo.Record, err error) { p.note(i, err) })
		}
	}
}

func (p *pulse) note(i int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.err = cmp.Or(p.err, err)
		return
	}
	now := time.Now()
	p.longest, p.last[i] = max(p.longest, now.Sub(p.last[i])), now
}

// acknowledgedSince also fails for good once a record has.
func (p *pulse) acknowledgedSince(t time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.last, t.After); i >= 0 && p.err == nil {
		return fmt.Errorf("partition %d acknowledges nothing", p.partitions[i])
	}
	return p.err
}

func (p *pulse) takeLongest() (longest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	longest, p.longest = p.longest, 0
	return longest
}
