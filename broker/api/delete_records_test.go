package api

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

func deleteBefore(offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}
}

func deleted(resp kmsg.Response) kmsg.DeleteRecordsResponseTopicPartition {
	return resp.(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
}

func TestDeleteRecordsWaitsForTheFollowersDisks(t *testing.T) {
	for _, deposed := range []bool{false, true} {
		r := newRig(t, "", "")
		leader, follower := r.start(1, 0), r.start(2, 0)
		r.create(nil, []int32{1, 2})
		leader.store(acksAll, 0)
		resume := follower.stallSyncs()
		req := deleteBefore(-1)
		leader.send(req)
		r.eventually("the leader's deletion", func() bool { return leader.partition().Log().Start() == 1 })
		leader.expectSilence()
		if deposed {
			r.set(metadata.Fenced, 1)
			wantCode(t, deleted(leader.read(req.ResponseKind())).ErrorCode, kerr.NotLeaderForPartition)
			continue
		}
		resume(nil)
		got := deleted(leader.read(req.ResponseKind()))
		if start := follower.partition().Log().Start(); got.ErrorCode != 0 || got.LowWatermark != 1 || start != 1 {
			t.Errorf("got %+v, and the follower starts at %d", got, start)
		}
	}
}

func TestNewLeaderDeletesNothingThatItCannotJudge(t *testing.T) {
	n := newUnsureLeader(t)
	for _, offset := range []int64{-1, 1} {
		wantCode(t, deleted(n.do(deleteBefore(offset))).ErrorCode, kerr.LeaderNotAvailable)
	}
}
