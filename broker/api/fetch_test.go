package api

import (
	"math"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/replication/metadata"
)

// fetchAt reads partition 0, and will wait for longer than the test does.
func fetchAt(version int16, offset int64) *kmsg.FetchRequest {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, req.MinBytes, req.MaxWaitMillis = version, 1, math.MaxInt32
	p.FetchOffset, p.PartitionMaxBytes = offset, 1<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "t", TopicID: rigTopicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func fetched(resp kmsg.Response) kmsg.FetchResponseTopicPartition {
	return resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

func wantRecords(t *testing.T, resp kmsg.Response, high int64) {
	t.Helper()
	if p := fetched(resp); p.ErrorCode != 0 || len(p.RecordBatches) == 0 || p.HighWatermark != high || p.PreferredReadReplica != -1 {
		t.Errorf("v%d: got %+v; want records below %d", resp.GetVersion(), p, high)
	}
}

func wantCode(t *testing.T, got int16, want *kerr.Error) {
	t.Helper()
	if got != want.Code {
		t.Errorf("got %v; want %s", kerr.ErrorForCode(got), want.Message)
	}
}

func TestFetchAboveTheHighWatermarkWaits(t *testing.T) {
	r := newRig(t, "", "", "")
	leader, follower := r.start(1, 0), r.start(2, 0)
	r.create(nil, []int32{1, 2, 3})
	leader.store(acksLeader, 0)
	leader.store(acksLeader, 1)
	follower.awaitAppended(2)
	for _, n := range r.nodes {
		wantCode(t, fetched(n.do(fetchAt(12, 3))).ErrorCode, kerr.OffsetOutOfRange)
		n.send(fetchAt(12, 1))
		n.expectSilence()
	}
	r.set(metadata.Fenced, 3)
	for _, n := range r.nodes {
		wantRecords(t, n.read(&kmsg.FetchResponse{Version: 12}), 2)
	}
}

func TestFollowerServesFromVersion11WhileItIsInSync(t *testing.T) {
	r := newRig(t, "", "")
	leader, follower := r.start(1, 0), r.start(2, 0)
	r.create(nil, []int32{1, 2})
	leader.store(acksAll, 0)
	wantCode(t, fetched(follower.do(fetchAt(10, 0))).ErrorCode, kerr.NotLeaderForPartition)
	wantRecords(t, follower.do(fetchAt(11, 0)), 1)

	follower.send(fetchAt(11, 1))
	follower.expectSilence()
	r.set(metadata.Fenced, 2)
	wantCode(t, fetched(follower.read(&kmsg.FetchResponse{Version: 11})).ErrorCode, kerr.NotLeaderForPartition)
}

func TestLeaderSendsAClientToItsRack(t *testing.T) {
	r := newRig(t, "east", "west", "east")
	r.config.FetchFromFollowers = true
	leader := r.start(1, 0)
	r.config.FetchFromFollowers = false
	r.start(2, 0)
	plain := r.start(3, 0)
	r.create(nil, []int32{1, 2, 3}, []int32{3, 2, 1})
	leader.store(acksAll, 0)
	from := func(rack string, offset int64) *kmsg.FetchRequest {
		req := fetchAt(11, offset)
		req.Rack = rack
		return req
	}
	for _, rack := range []string{"", "east", "north"} {
		wantRecords(t, leader.do(from(rack, 0)), 1)
	}
	for offset := range int64(2) { // At the end of the log too, the answer comes at once.
		if p := fetched(leader.do(from("west", offset))); p.PreferredReadReplica != 2 || len(p.RecordBatches) > 0 || p.HighWatermark != 1 {
			t.Errorf("offset %d: got %+v; want to be sent to node 2", offset, p)
		}
	}

	req := from("west", 1)
	req.SessionEpoch = 0
	req.SessionID, req.SessionEpoch, req.Topics = leader.do(req).(*kmsg.FetchResponse).SessionID, 1, nil
	if p := fetched(leader.do(req)); p.PreferredReadReplica != 2 {
		t.Errorf("within a session: got %+v", p)
	}

	produce := plain.request(batch.Options{}, 1)
	plain.do(produce)
	req = from("west", 0)
	req.Topics[0].Partitions[0].Partition = 1
	wantRecords(t, plain.do(req), 1)

	r.set(metadata.Fenced, 2)
	wantRecords(t, leader.do(from("west", 0)), 1)
}

func TestFetchNamesTheLeaderFromVersion16(t *testing.T) {
	r := newRig(t, "", "", "")
	former, stranger := r.start(1, 0), r.start(3, 0)
	r.create(nil, []int32{1, 2})
	stale := former.partition().LeaderEpoch()
	r.set(metadata.Fenced, 1)
	for n, code := range map[*rigNode]*kerr.Error{former: kerr.FencedLeaderEpoch, stranger: kerr.NotLeaderForPartition} {
		for version := int16(9); version <= 18; version++ {
			req := fetchAt(version, 0)
			req.Topics[0].Partitions[0].CurrentLeaderEpoch = stale
			resp := n.do(req).(*kmsg.FetchResponse)
			hint, brokers := kmsg.NewFetchResponseTopicPartitionCurrentLeader(), []kmsg.FetchResponseBroker(nil)
			if version >= 16 {
				hint.LeaderID, hint.LeaderEpoch = 2, stale+1
				brokers = append(brokers, kmsg.FetchResponseBroker{NodeID: 2, Host: "node2", Port: 9092})
			}
			p := fetched(resp)
			if wantCode(t, p.ErrorCode, code); !reflect.DeepEqual(p.CurrentLeader, hint) || !reflect.DeepEqual(resp.Brokers, brokers) {
				t.Errorf("v%d: got leader %+v and brokers %+v", version, p.CurrentLeader, resp.Brokers)
			}
		}
	}

	r.set(metadata.Fenced, 2)
	if resp := stranger.do(fetchAt(16, 0)).(*kmsg.FetchResponse); fetched(resp).CurrentLeader.LeaderID != -1 || resp.Brokers != nil {
		t.Errorf("a partition with no leader has a hint: %+v", resp)
	}
}

func TestSessionFollowsAReplicaThatArrives(t *testing.T) {
	r := newRig(t, "", "")
	leader, newcomer := r.start(1, 0), r.start(2, 0)
	r.create(nil, []int32{1})
	leader.store(acksAll, 0)
	req := fetchAt(12, 0)
	req.SessionEpoch = 0
	resp := newcomer.do(req).(*kmsg.FetchResponse)
	wantCode(t, fetched(resp).ErrorCode, kerr.NotLeaderForPartition)

	id := metadata.PartitionID{Topic: rigTopicID}
	r.apply(metadata.Reassign{Moves: []metadata.Move{{ID: id, Replicas: []int32{1, 2}}}})
	newcomer.awaitAppended(1)
	r.apply(r.awaitProposal())
	req.SessionID, req.SessionEpoch, req.Topics = resp.SessionID, 1, nil
	wantRecords(t, newcomer.do(req), 1)
}
