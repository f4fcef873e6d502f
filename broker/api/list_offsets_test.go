package api

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/replication/metadata"
)

func (r *rigNode) listOffset(version int16, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	resp := r.do(&kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}})
	return resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

// newUnsureLeader returns node 2, just elected, with one record that stays uncommitted until node 3 starts.
func newUnsureLeader(t *testing.T) *rigNode {
	r := newRig(t, "", "", "")
	former, heir := r.start(1, 0), r.start(2, 0)
	r.create(nil, []int32{1, 2, 3})
	former.store(acksLeader, 0)
	r.eventually("the copy", func() bool { return heir.partition().Log().Durable() == 1 })
	r.set(metadata.Fenced, 1)
	return heir
}

func TestNewLeaderListsNoOffsetThatCouldGoBack(t *testing.T) {
	n := newUnsureLeader(t)
	for _, timestamp := range []int64{latestOffset, largestTimestamp, 0, 5} {
		wantCode(t, n.listOffset(7, timestamp).ErrorCode, kerr.OffsetNotAvailable)
	}
	wantCode(t, n.listOffset(4, latestOffset).ErrorCode, kerr.LeaderNotAvailable)
	if got := n.listOffset(7, earliestOffset); got.ErrorCode != 0 || got.Offset != 0 {
		t.Errorf("the earliest offset is %+v", got)
	}

	n.start(3, 0)
	n.eventually("the commit", func() bool { return n.partition().HighWatermark() == 1 })
	for timestamp, want := range map[int64]int64{latestOffset: 1, largestTimestamp: 0, 0: 0, 5: -1} {
		if got := n.listOffset(7, timestamp); got.ErrorCode != 0 || got.Offset != want {
			t.Errorf("timestamp %d: got %+v; want offset %d", timestamp, got, want)
		}
	}
}

func TestOnlyTheLeaderAnswersForOffsets(t *testing.T) {
	r := newRig(t, "", "", "")
	follower, stranger := r.start(2, 0), r.start(3, 0)
	r.create(nil, []int32{1, 2})
	for _, n := range []*rigNode{follower, stranger} {
		wantCode(t, n.listOffset(7, earliestOffset).ErrorCode, kerr.NotLeaderForPartition)
		wantCode(t, deleted(n.do(deleteBefore(0))).ErrorCode, kerr.NotLeaderForPartition)
		resp := n.do(&kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}})
		wantCode(t, resp.(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0].ErrorCode, kerr.NotLeaderForPartition)
	}
}
