package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitPartitions waits until ok holds for every partition, in the eyes of each of the brokers.
func (l *load) awaitPartitions(what string, brokers []*node, ok func(kmsg.MetadataResponseTopicPartition) bool) (last []kmsg.MetadataResponseTopicPartition) {
	l.t.Helper()
	for _, n := range brokers {
		broker := n.direct()
		l.await(fmt.Sprintf("node %d says that %s", n.id, what), func(ctx context.Context) error {
			topic, err := describe(ctx, broker, l.topic)
			last = topic.Partitions
			for _, p := range last {
				if !ok(p) {
					return fmt.Errorf("partition %d has the leader %d and the ISR %v", p.Partition, p.Leader, p.ISR)
				}
			}
			return err
		})
	}
	return last
}

// awaitInSync asks every broker that is running, since one that has just started knows that it is not in sync yet.
func (l *load) awaitInSync() []kmsg.MetadataResponseTopicPartition {
	l.t.Helper()
	running := slices.DeleteFunc(l.brokers(), func(n *node) bool { return n.process == nil })
	return l.awaitPartitions("all replicas are in sync", running, func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader > 0 && len(p.Replicas) == 3 && len(p.ISR) == 3
	})
}

// awaitDeposed waits until the others lead all partitions.
func (l *load) awaitDeposed(n *node) {
	l.t.Helper()
	l.awaitPartitions(fmt.Sprintf("node %d leads nothing", n.id), except(l.brokers(), n), func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader > 0 && p.Leader != n.id
	})
}

// leader returns that of a partition, once all replicas are in sync.
func (l *load) leader() *node { return l.node(l.awaitInSync()[0].Leader) }

// audit ends a test whose faults are mended: the cluster must recover, and the history must keep the promises.
func (l *load) audit() {
	l.t.Helper()
	l.awaitInSync()
	l.advance()
	l.halt()
	replicas := l.readReplicas()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Replicas = replicas
	for anomaly, instances := range l.history.Check() {
		l.t.Errorf("%s, %d times:\n%s", anomaly, len(instances), strings.Join(instances[:min(5, len(instances))], "\n"))
	}
	outcomes := map[Outcome]int{}
	for _, s := range l.history.Sends {
		outcomes[s.Outcome]++
	}
	l.note("checked sends %v, %d polls and %d latest offsets", outcomes, len(l.history.Polls), len(l.history.Latest))
	if outcomes[Failed] == 0 || len(l.history.Latest) == 0 {
		l.t.Error("the brokers were not reached directly, so the history proves less than it should")
	}
}

func (l *load) halt() {
	l.stop()
	l.clients.Wait()
}

func (l *load) close() {
	if l.halt(); !l.t.Failed() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	history, err := json.Marshal(&l.history)
	must(l.t, err)
	must(l.t, os.WriteFile(filepath.Join(l.dir, fmt.Sprintf("history-%x.json", l.topicID)), history, 0o600))
}

// readReplicas reads each replica up to the end that its leader gives. Sends that the clients gave up on may still
// be arriving, so what lies beyond is left out.
func (l *load) readReplicas() (replicas []Replica) {
	l.t.Helper()
	brokers, ends := map[int32]kmsg.Requestor{}, map[int32]Latest{}
	for _, n := range l.brokers() {
		brokers[n.id] = n.direct()
	}
	l.await("every partition has an end", func(ctx context.Context) error {
		for id, broker := range brokers {
			for _, answer := range l.askLatest(ctx, broker, id) {
				if answer.LeaderEpoch >= ends[answer.Partition].LeaderEpoch {
					ends[answer.Partition] = answer
				}
			}
		}
		if len(ends) < partitions {
			return fmt.Errorf("only these have: %v", ends)
		}
		return nil
	})
	for _, p := range l.awaitInSync() {
		for _, id := range p.Replicas {
			replicas = append(replicas, Replica{Node: id, Partition: p.Partition})
		}
	}
	l.await("every replica is read", func(ctx context.Context) error {
		for i := range replicas {
			r := &replicas[i]
			if err := l.readTo(ctx, brokers[r.Node], r, ends[r.Partition].Offset); err != nil {
				return fmt.Errorf("node %d, partition %d, offset %d of %d: %w", r.Node, r.Partition, len(r.Values), ends[r.Partition].Offset, err)
			}
		}
		return nil
	})
	return replicas
}

// readTo goes on from where r has got to. It checks the CRCs.
func (l *load) readTo(ctx context.Context, broker kmsg.Requestor, r *Replica, end int64) error {
	for int64(len(r.Values)) < end {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.Partition, int64(len(r.Values)), 1<<20
		request := kmsg.NewPtrFetchRequest()
		request.MinBytes, request.MaxWaitMillis = 1, 100
		request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, TopicID: l.topicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		response, err := request.RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: asked.FetchOffset},
			&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		for _, record := range fetched.Records {
			if record.Offset != int64(len(r.Values)) {
				l.t.Fatalf("node %d has offset %d of partition %d in place of %d", r.Node, record.Offset, r.Partition, len(r.Values))
			}
			if record.Offset == end {
				return nil
			}
			r.Values = append(r.Values, Value(record.Value))
		}
		if fetched.Err != nil {
			return fetched.Err
		}
	}
	return nil
}
