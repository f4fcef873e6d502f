package tests

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

const routedTopic = "routed"

// createRouted makes a topic of one partition, and waits until every node knows of it.
func createRouted(t *testing.T, cluster *harness.Cluster, replicas ...int32) {
	t.Helper()
	resp := cluster.Brokers[0].Dial().Do(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: routedTopic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}})
	if err := kerr.ErrorForCode(resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode); err != nil {
		t.Fatal(err)
	}
	for _, b := range cluster.Brokers {
		c := b.Dial()
		harness.Eventually(t, "the topic is known", func() bool { return routeOf(c, false).Topics[0].ErrorCode == 0 })
	}
}

func routeOf(c *harness.Conn, create bool) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: create, Topics: []kmsg.MetadataRequestTopic{{Topic: new(routedTopic)}}}
	return c.Do(req).(*kmsg.MetadataResponse)
}

// patientLease keeps a loaded machine from fencing the nodes that a test means to keep.
const patientLease = "broker.session.timeout.ms=30000"

func TestClientsAreRoutedAroundAStoppedLeader(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease)
	createRouted(t, cluster, 1, 2)
	leader, heir, stranger := cluster.Brokers[0], cluster.Brokers[1], cluster.Brokers[2].Dial()
	wantHint := func(b *harness.Broker, node int32) {
		t.Helper()
		resp := stranger.Do(produceOf(12, routedTopic, freshBatch(2))).(*kmsg.ProduceResponse)
		wantRefused(t, produceResults(resp)[0], kerr.NotLeaderForPartition)
		if produceResults(resp)[0].CurrentLeader.LeaderID != node || len(resp.Brokers) != 1 ||
			net.JoinHostPort(resp.Brokers[0].Host, strconv.Itoa(int(resp.Brokers[0].Port))) != b.Addr {
			t.Errorf("got %+v; want a hint at node %d", resp, node)
		}
	}
	wantHint(leader, 1)
	wantStoredAt(t, leader.Produce(routedTopic, 0, freshBatch(4)), 0)
	if start, err := deleteRecordsBelow(leader.Dial(), 2, routedTopic, 0, 3); start != 3 || err != nil {
		t.Fatalf("deleting records: got %d and %v", start, err)
	}

	leader.Stop()
	c := heir.Dial()
	for _, c := range []*harness.Conn{c, stranger} {
		harness.Eventually(t, "the leader is fenced", func() bool { return len(routeOf(c, false).Brokers) == 2 })
	}
	if p := routeOf(stranger, false).Topics[0].Partitions[0]; p.Leader != 2 || !slices.Equal(p.OfflineReplicas, []int32{1}) {
		t.Errorf("the partition is %+v", p)
	}
	wantHint(heir, 2)
	wantOffsetRange(t, c, routedTopic, 3, 4)

	for fencedToo, want := range map[bool]int{false: 2, true: 3} {
		req := &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: fencedToo}
		brokers := c.Do(req).(*kmsg.DescribeClusterResponse).Brokers
		if len(brokers) != want || brokers[0].IsFenced != fencedToo || brokers[1].IsFenced {
			t.Errorf("with the fenced %v: got %+v", fencedToo, brokers)
		}
	}
}

// lastSource notes which node a consumer last had records from.
type lastSource struct{ node atomic.Int32 }

func (s *lastSource) OnFetchBatchRead(b kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s.node.Store(b.NodeID)
}

func TestConsumerReadsInItsOwnRack(t *testing.T) {
	cluster := harness.StartCluster(t, 3, patientLease, "broker.rack=rack{node}",
		"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector")
	createRouted(t, cluster, 1, 2, 3)
	leader := cluster.Brokers[0]
	wantStoredAt(t, leader.Produce(routedTopic, 0, freshBatch(1)), 0)

	var source lastSource
	consumer := leader.Client(kgo.ConsumeTopics(routedTopic), kgo.Rack("rack3"), kgo.WithHooks(&source))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for offset := range int64(3) {
		fetches := consumer.PollFetches(ctx)
		if records := fetches.Records(); len(records) != 1 || records[0].Offset != offset || source.node.Load() != 3 {
			t.Fatalf("at offset %d: got %d records from node %d, and %v", offset, len(records), source.node.Load(), fetches.Err())
		}
		wantStoredAt(t, leader.Produce(routedTopic, 0, freshBatch(1)), offset+1)
	}
}

func TestTopicIsCreatedOnFirstUseOnceEnoughBrokersHaveJoined(t *testing.T) {
	cluster := harness.NewCluster(t, 4, patientLease, "default.replication.factor=4")
	late := cluster.Brokers[3]
	cluster.Brokers = cluster.Brokers[:3]
	cluster.Start()
	c := cluster.Brokers[1].Dial()
	harness.Eventually(t, "the node says why it cannot", func() bool {
		if code := routeOf(c, true).Topics[0].ErrorCode; code != kerr.UnknownTopicOrPartition.Code {
			t.Fatalf("with too few brokers: got %v", kerr.ErrorForCode(code))
		}
		return strings.Contains(cluster.Brokers[1].Log(), "start more brokers")
	})
	cluster.Brokers = append(cluster.Brokers, late)
	cluster.Start()
	harness.Eventually(t, "the topic is created", func() bool { return routeOf(c, true).Topics[0].ErrorCode == 0 })
}
