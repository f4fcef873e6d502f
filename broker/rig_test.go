package broker_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker"
	"penstock/broker/config"
	"penstock/engine/batch"
	"penstock/replication/metadata"
	"penstock/tests/harness"
)

// patientLease keeps a loaded machine from fencing nodes that a test counts on.
const patientLease = "broker.session.timeout.ms=30000"

// batchRecords is enough to fill some blocks of a segment, and so give the log a folder.
const batchRecords = 500

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startPair runs the smallest cluster: node 1 is a broker and the only voter, and node 2 a broker with the settings.
func startPair(t *testing.T, settings ...string) (c *harness.Cluster, first, second *harness.Broker) {
	t.Helper()
	c = harness.NewCluster(t, 1, patientLease)
	second = c.Add(append(settings, patientLease)...)
	c.Start()
	return c, c.Brokers[0], second
}

// tryStart runs a node that the harness does not look after, since it may be refused.
func tryStart(ctx context.Context, t *testing.T, settings ...string) (*broker.Node, error) {
	t.Helper()
	cfg, _, err := config.Load("", settings)
	must(t, err)
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	node, err := broker.Start(ctx, cfg, slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { must(t, node.Close()) })
	}
	return node, err
}

func wantRefused(t *testing.T, want string, settings ...string) {
	t.Helper()
	if _, err := tryStart(t.Context(), t, settings...); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("the start gave %v; want an error with %q", err, want)
	}
}

func imageOf(b *harness.Broker) *metadata.Image { return b.Node().Controller().Image() }

func stateOf(b *harness.Broker, topic string) metadata.Partition {
	return imageOf(b).Topic(topic).Partitions[0]
}

// createOn makes a topic of one partition.
func createOn(t *testing.T, b *harness.Broker, topic string, replicas ...int32) {
	t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.Topics = 7, []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}
	conn := b.Dial()
	defer conn.Close()
	must(t, kerr.ErrorForCode(conn.Do(req).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode))
}

func batchOf(records int) []byte {
	var b batch.Builder
	for range records {
		b.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("some thirty bytes of a payload")})
	}
	return b.Build(batch.Options{})
}

// fill commits one batch to each topic.
func fill(t *testing.T, leader *harness.Broker, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		must(t, kerr.ErrorForCode(leader.Produce(topic, 0, batchOf(batchRecords)).ErrorCode))
	}
}

// wantInSync waits for a node to be in the ISR, and checks that it then has all the batches.
func wantInSync(t *testing.T, b *harness.Broker, topic string, batches int64) {
	t.Helper()
	harness.Eventually(t, "the replica of "+topic+" is in sync", func() bool {
		return b.Node().Log(topic, 0).Err() == nil && slices.Contains(stateOf(b, topic).ISR, b.Node().Self().Node)
	})
	if end := b.Node().Log(topic, 0).Durable(); end != batches*batchRecords {
		t.Errorf("the replica of %s is in sync, and ends at %d; want %d", topic, end, batches*batchRecords)
	}
}

func wantLeaderless(t *testing.T, b *harness.Broker, topic string) {
	t.Helper()
	if p := stateOf(b, topic); p.Leader != metadata.NoLeader || len(p.ELR)+len(p.LastKnown) > 0 {
		t.Errorf("%s has lost its only copy, and is %+v", topic, p)
	}
}

// wantLed checks that a node that has just started leads a partition, and whether that election was marked as lossy.
func wantLed(t *testing.T, b *harness.Broker, topic string, lossy bool) {
	t.Helper()
	if p := stateOf(b, topic); p.Leader != b.Node().Self().Node || (p.LossyEpoch == p.LeaderEpoch) != lossy {
		t.Errorf("%s is %+v; want it led here, with lossy %v", topic, p, lossy)
	}
}
