package tests

import (
	"fmt"
	"math"
	"net"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

// What Kafka reports as authorized when it has no authorizer, and when it is not asked.
const allTopicOperations, allClusterOperations, operationsNotAsked = 3576, 8096, math.MinInt32

// askMetadata asks for all topics if it is given no names.
func askMetadata(c *harness.Conn, version int16, autoCreate bool, names ...string) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: autoCreate}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return c.Do(req).(*kmsg.MetadataResponse)
}

func TestMetadataAtEveryVersion(t *testing.T) {
	b := harness.Start(t, "node.id=7", "broker.rack=east", "auto.create.topics.enable=false")
	name, id := b.CreateTopic(2)
	c := b.Dial()
	for version := range int16(14) {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			all := askMetadata(c, version, false)
			if len(all.Brokers) != 1 || len(all.Topics) != 1 {
				t.Fatalf("got %+v", all)
			}
			broker, topic := all.Brokers[0], all.Topics[0]
			if broker.NodeID != 7 || net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port)) != b.Addr ||
				version >= 1 && (all.ControllerID != 7 || *broker.Rack != "east") || version >= 2 && len(*all.ClusterID) != 22 {
				t.Errorf("the cluster is %+v", all)
			}
			if *topic.Topic != name || len(topic.Partitions) != 2 || topic.IsInternal || version >= 10 && topic.TopicID != id ||
				topic.AuthorizedOperations != operationsNotAsked || all.AuthorizedOperations != operationsNotAsked {
				t.Errorf("the topic is %+v", topic)
			}
			want := kmsg.MetadataResponseTopicPartition{Partition: 1, Leader: 7, Replicas: []int32{7}, ISR: []int32{7}}
			if version < 7 {
				want.LeaderEpoch = -1
			}
			if !reflect.DeepEqual(topic.Partitions[1], want) {
				t.Errorf("a partition is %+v", topic.Partitions[1])
			}

			named := askMetadata(c, version, true, name, "missing", name, "a/b", "missing").Topics
			if len(named) != 3 || !reflect.DeepEqual(named[0], topic) {
				t.Fatalf("three names give %+v", named)
			}
			wantAdminCode(t, "missing", named[1].ErrorCode, kerr.UnknownTopicOrPartition)
			wantAdminCode(t, "illegal", named[2].ErrorCode, kerr.InvalidTopicException)

			empty := c.Do(&kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}).(*kmsg.MetadataResponse)
			if (len(empty.Topics) == 1) != (version == 0) {
				t.Errorf("an empty list gives %+v", empty.Topics)
			}
		})
	}
}

func TestMetadataByID(t *testing.T) {
	b := harness.Start(t)
	name, id := b.CreateTopic(1)
	ask := func(version int16, topics ...kmsg.MetadataRequestTopic) []kmsg.MetadataResponseTopic {
		return b.Dial().Do(&kmsg.MetadataRequest{Version: version, Topics: topics}).(*kmsg.MetadataResponse).Topics
	}
	known, unknown := kmsg.MetadataRequestTopic{TopicID: id}, kmsg.MetadataRequestTopic{TopicID: [16]byte{9}}
	got := ask(12, known, unknown, known, kmsg.MetadataRequestTopic{Topic: new("ignored")})
	if len(got) != 2 || *got[0].Topic != name || got[1].Topic != nil || got[1].TopicID != unknown.TopicID {
		t.Fatalf("got %+v", got)
	}
	wantAdminCode(t, "an unknown id", got[1].ErrorCode, kerr.UnknownTopicID)
	wantAdminCode(t, "an id before version 12", ask(11, known)[0].ErrorCode, kerr.InvalidRequest)
	wantAdminCode(t, "neither name nor id", ask(13, kmsg.MetadataRequestTopic{})[0].ErrorCode, kerr.InvalidRequest)
}

func TestMetadataAuthorizedOperations(t *testing.T) {
	b := harness.Start(t)
	b.CreateTopic(1)
	req := &kmsg.MetadataRequest{Version: 10, IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true}
	got := b.Dial().Do(req).(*kmsg.MetadataResponse)
	if got.AuthorizedOperations != allClusterOperations || got.Topics[0].AuthorizedOperations != allTopicOperations {
		t.Errorf("got %+v", got)
	}
}

func TestMetadataCreatesTopics(t *testing.T) {
	b := harness.Start(t, "num.partitions=2")
	c := b.Dial()
	for _, each := range []struct {
		name       string
		version    int16
		allow      bool
		partitions int
		internal   bool
	}{
		{name: "no.flag", version: 3, partitions: 2},
		{name: "allowed", version: 4, allow: true, partitions: 2},
		{name: "refused", version: 4},
		{name: "no_flag", version: 13, allow: true},
		{name: "__cluster_metadata", version: 13, allow: true},
		{name: "__consumer_offsets", version: 13, allow: true, partitions: 50, internal: true},
		{name: "__transaction_state", version: 13, internal: true},
	} {
		first := askMetadata(c, each.version, each.allow, each.name).Topics[0]
		wantAdminCode(t, each.name, first.ErrorCode, kerr.UnknownTopicOrPartition)
		next := askMetadata(c, 13, false, each.name).Topics[0]
		if len(next.Partitions) != each.partitions || next.IsInternal != each.internal {
			t.Errorf("%s: the next request finds %+v", each.name, next)
		}
	}
	wantStoredAt(t, b.Produce("allowed", 1, freshBatch(1)), 0)
}

func TestMetadataSaysWhyItCannotCreate(t *testing.T) {
	got := askMetadata(harness.Start(t, "default.replication.factor=3").Dial(), 13, true, "t").Topics[0]
	wantAdminCode(t, "three replicas on one node", got.ErrorCode, kerr.InvalidReplicationFactor)
}

func TestMetadataCreatesALargeListInTurns(t *testing.T) {
	c := harness.Start(t, "num.partitions=5001").Dial()
	for want := range 2 {
		askMetadata(c, 13, true, "a", "b")
		if got := len(askMetadata(c, 13, false).Topics); got != want+1 {
			t.Fatalf("%d topics after %d requests", got, want+1)
		}
	}
}

func TestMetadataGivesTheAdvertisedAddress(t *testing.T) {
	b := harness.Start(t, "advertised.listeners=PLAINTEXT://broker.invalid:1234")
	if got := askMetadata(b.Dial(), 13, false).Brokers[0]; got.Host != "broker.invalid" || got.Port != 1234 || got.Rack != nil {
		t.Errorf("got %+v", got)
	}
}

func TestIDsSurviveAKillAndEpochsRise(t *testing.T) {
	b := harness.Spawn(t)
	_, id := b.CreateTopic(1)
	cluster := *askMetadata(b.Dial(), 13, false).ClusterID
	lastProducer, lastEpoch := int64(-1), int32(-1)
	for start := range int32(3) {
		c := b.Dial()
		got := askMetadata(c, 13, false)
		epoch := got.Topics[0].Partitions[0].LeaderEpoch
		if *got.ClusterID != cluster || got.Topics[0].TopicID != id || epoch <= lastEpoch {
			t.Errorf("start %d reports %+v", start, got)
		}
		producer := askProducerID(c, 5, nil, -1, -1).ProducerID
		if producer <= lastProducer {
			t.Errorf("producer id %d follows %d", producer, lastProducer)
		}
		lastProducer, lastEpoch = producer, epoch
		b.Kill()
		b.Restart()
	}
}

func TestDescribeCluster(t *testing.T) {
	c := harness.Start(t, "broker.rack=east").Dial()
	ask := func(version int16, endpoints int8, operations bool) *kmsg.DescribeClusterResponse {
		req := &kmsg.DescribeClusterRequest{Version: version, EndpointType: endpoints, IncludeClusterAuthorizedOperations: operations}
		return c.Do(req).(*kmsg.DescribeClusterResponse)
	}
	m := askMetadata(c, 13, false)
	broker := m.Brokers[0]
	want := []kmsg.DescribeClusterResponseBroker{{NodeID: broker.NodeID, Host: broker.Host, Port: broker.Port, Rack: new("east")}}
	for version := range int16(3) {
		got := ask(version, 1, false)
		if got.ErrorCode != 0 || got.ClusterID != *m.ClusterID || got.ControllerID != broker.NodeID || got.EndpointType != 1 ||
			!reflect.DeepEqual(got.Brokers, want) || got.ClusterAuthorizedOperations != operationsNotAsked {
			t.Errorf("version %d reports %+v", version, got)
		}
	}
	if got := ask(2, 1, true).ClusterAuthorizedOperations; got != allClusterOperations {
		t.Errorf("the operations are %d", got)
	}
	wantAdminCode(t, "controllers", ask(1, 2, false).ErrorCode, kerr.MismatchedEndpointType)
	wantAdminCode(t, "no such type", ask(1, 3, false).ErrorCode, kerr.UnsupportedEndpointType)
}
