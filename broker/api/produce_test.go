package api

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
	"penstock/replication/metadata"
)

// newProduceRig starts a node alone, with a topic of two partitions.
func newProduceRig(t *testing.T, maxProducers int) *rigNode {
	r := newRig(t, "")
	n := r.start(1, maxProducers)
	r.create(nil, []int32{1}, []int32{1})
	return n
}

// stallSyncs holds every sync until the function that it returns is called, and then gives them that error.
func (r *rigNode) stallSyncs() (resume func(error)) {
	var (
		once    sync.Once
		verdict error
		resumed = make(chan struct{})
	)
	r.disk.SetHook(func(c fakedisk.Call) error {
		if c.Op != "Sync" {
			return nil
		}
		<-resumed
		return verdict
	})
	resume = func(err error) { once.Do(func() { verdict = err; close(resumed) }) }
	r.t.Cleanup(func() { resume(nil) })
	return resume
}

// request makes a Produce with one record for each of the partitions.
func (*rigNode) request(o batch.Options, partitions ...int32) *kmsg.ProduceRequest {
	var b batch.Builder
	b.Add(batch.Record{Timestamp: 1, Value: []byte("v")})
	records, topic := b.Build(o), kmsg.ProduceRequestTopic{Topic: "t", TopicID: rigTopicID}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: records})
	}
	return &kmsg.ProduceRequest{Version: 4, Acks: acksAll, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{topic}}
}

// outcome is the error code and base offset of one partition.
type outcome [2]int64

func storedAt(offset int64) outcome       { return outcome{0, offset} }
func failedWith(code *kerr.Error) outcome { return outcome{int64(code.Code), -1} }

func (r *rigNode) receive() (got []outcome) {
	r.t.Helper()
	resp := kmsg.ProduceResponse{Version: 4} // Version 3 has the same layout.
	r.read(&resp)
	for _, p := range resp.Topics[0].Partitions {
		got = append(got, outcome{int64(p.ErrorCode), p.BaseOffset})
	}
	return got
}

func (r *rigNode) expect(want ...outcome) {
	r.t.Helper()
	if got := r.receive(); !slices.Equal(got, want) {
		r.t.Fatalf("got codes and offsets %d; want %d", got, want)
	}
}

// store produces one record to partition 0, which must get that offset.
func (r *rigNode) store(acks int16, offset int64) {
	r.t.Helper()
	req := r.request(batch.Options{}, 0)
	req.Acks = acks
	r.send(req)
	r.expect(storedAt(offset))
}

func (r *rigNode) expectSilence() {
	r.t.Helper()
	r.check(r.conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("the broker did not wait: %v", err)
	}
}

func (r *rigNode) awaitAppended(end int64) {
	r.t.Helper()
	r.eventually("the append", func() bool { return r.partition().Log().End() >= end })
}

func TestProducesOverlapButNoneIsAnsweredBeforeTheSync(t *testing.T) {
	for _, acks := range []int16{acksLeader, acksAll} {
		r := newProduceRig(t, 0)
		resume := r.stallSyncs()
		req := r.request(batch.Options{}, 0, 1)
		req.Acks = acks
		for range 3 {
			r.send(req)
		}
		r.awaitAppended(3)
		r.expectSilence()
		resume(nil)
		for offset := range int64(3) {
			r.expect(storedAt(offset), storedAt(offset))
		}
	}
}

func TestTimeoutLeavesTheOutcomeOpenAndAResendWaitsLikeTheOriginal(t *testing.T) {
	r := newProduceRig(t, 0)
	resume := r.stallSyncs()
	req := r.request(batch.Options{ProducerID: 5}, 0, 9)
	req.TimeoutMillis = 1
	r.send(req)
	r.expect(failedWith(kerr.RequestTimedOut), failedWith(kerr.UnknownTopicOrPartition))

	r.send(r.request(batch.Options{ProducerID: 5}, 0))
	r.expectSilence()
	resume(nil)
	r.expect(storedAt(0))
}

func TestFailedSyncIsIndefiniteAndLaterProducesAreRefused(t *testing.T) {
	r := newProduceRig(t, 0)
	resume := r.stallSyncs()
	req := r.request(batch.Options{}, 0)
	r.send(req)
	r.awaitAppended(1)
	resume(syscall.EIO)
	r.expect(failedWith(kerr.RequestTimedOut))

	r.send(req)
	r.expect(failedWith(kerr.KafkaStorageError))
	req.Version = 3
	r.send(req)
	r.expect(failedWith(kerr.NotLeaderForPartition))
}

func TestDeletingTheTopicEndsTheWaitOfAProduce(t *testing.T) {
	r := newProduceRig(t, 0)
	r.stallSyncs()
	r.send(r.request(batch.Options{}, 0))
	r.awaitAppended(1)
	r.apply(metadata.DeleteTopics{IDs: []metadata.TopicID{rigTopicID}})
	r.expect(failedWith(kerr.RequestTimedOut))
}

func TestFullDiskRefusesProducesUntilThereIsRoom(t *testing.T) {
	r := newProduceRig(t, 0)
	req := r.request(batch.Options{}, 0)
	next := int64(0)
	produceUntil := func(refused bool) {
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			r.send(req)
			got := r.receive()[0]
			if got == storedAt(next) {
				next++
			} else if got != failedWith(kerr.KafkaStorageError) {
				t.Fatalf("got %d at offset %d", got, next)
			}
			if (got[0] != 0) == refused {
				return
			}
		}
		t.Fatalf("refused never became %v", refused)
	}
	space, err := r.disk.Space("/data")
	r.check(err)
	r.disk.SetCapacity(space.Total - space.Free + 200<<20) // Below what the engine keeps free, with room for what it has admitted.
	produceUntil(true)
	r.disk.SetCapacity(space.Total)
	produceUntil(false)
}

func TestFloodOfProducersIsToldToRetry(t *testing.T) {
	r := newProduceRig(t, 2)
	for id, want := range []outcome{storedAt(0), storedAt(1), failedWith(kerr.NotEnoughReplicas)} {
		r.send(r.request(batch.Options{ProducerID: int64(id + 1)}, 0))
		r.expect(want)
	}
	r.send(r.request(batch.Options{ProducerID: 1, BaseSequence: 1}, 0))
	r.expect(storedAt(2))
}

func TestRepliesThatWaitAreBounded(t *testing.T) {
	const partitions, requests, replyBytesEach = 2000, 40, 22
	r := newProduceRig(t, 0)
	resume := r.stallSyncs()
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, r.request(batch.Options{}, make([]int32, partitions)...), 0)
	go func() { _, _ = r.conn.Write(slices.Repeat(frame, requests)) }()

	const bound = maxWaitingReplyBytes / replyBytesEach
	r.awaitAppended(bound - partitions)
	r.expectSilence()
	if end := r.partition().Log().End(); end > bound+partitions {
		t.Errorf("%d results wait for the disk; want about %d", end, bound)
	}
	resume(nil)
	for i := range int64(requests) {
		if got := r.receive()[0]; got != storedAt(i*partitions) {
			t.Fatalf("request %d: got %d", i, got)
		}
	}
}

func TestProduceWaitsForFollowersOnlyUnderAcksAll(t *testing.T) {
	r := newRig(t, "", "", "")
	leader := r.start(1, 0)
	r.start(2, 0)
	r.create(nil, []int32{1, 2, 3})
	leader.store(acksLeader, 0)
	leader.send(leader.request(batch.Options{}, 0))
	leader.expectSilence()
	r.start(3, 0)
	leader.expect(storedAt(1))
}

func TestTooSmallAnISRIsDefiniteOnlyBeforeTheAppend(t *testing.T) {
	r := newRig(t, "", "")
	leader := r.start(1, 0)
	r.create(map[string]string{"min.insync.replicas": "2"}, []int32{1, 2})
	req := leader.request(batch.Options{}, 0)
	leader.send(req)
	leader.awaitAppended(1)
	r.set(metadata.Fenced, 2)
	leader.expect(failedWith(kerr.NotEnoughReplicasAfterAppend))

	leader.send(req)
	leader.expect(failedWith(kerr.NotEnoughReplicas))
	leader.store(acksLeader, 1)
}

func TestWaitingProduceDoesNotOutliveItsLeadership(t *testing.T) {
	r := newRig(t, "", "")
	leader := r.start(1, 0)
	r.create(nil, []int32{1, 2})
	req := leader.request(batch.Options{}, 0)
	req.TimeoutMillis = int32(maxProduceTimeout.Milliseconds())
	leader.send(req)
	leader.awaitAppended(1)
	r.set(metadata.Fenced, 1)
	leader.expect(failedWith(kerr.RequestTimedOut))
}

func TestQuiescedProduceIsToldOfTheNewLeader(t *testing.T) {
	r := newRig(t, "", "")
	leader := r.start(1, 0)
	r.create(nil, []int32{1, 2})
	resume := leader.replicas.Quiesce(t.Context())
	leader.send(leader.request(batch.Options{}, 0))
	leader.expectSilence()
	r.set(metadata.Stopping, 1)
	resume()
	leader.expect(failedWith(kerr.NotLeaderForPartition))
}

func TestProduceNamesTheLeaderFromVersion10(t *testing.T) {
	r := newRig(t, "", "east", "")
	follower, stranger := r.start(1, 0), r.start(3, 0)
	r.create(nil, []int32{2, 1}, []int32{2, 1})
	for _, n := range []*rigNode{follower, stranger} {
		for version := int16(3); version <= 13; version++ {
			req := n.request(batch.Options{}, 0, 1)
			req.Version = version
			resp := n.do(req).(*kmsg.ProduceResponse)
			hint, brokers := kmsg.NewProduceResponseTopicPartitionCurrentLeader(), []kmsg.ProduceResponseBroker(nil)
			if version >= 10 {
				hint.LeaderID, hint.LeaderEpoch = 2, n.partition().LeaderEpoch()
				brokers = append(brokers, kmsg.ProduceResponseBroker{NodeID: 2, Host: "node2", Port: 9092, Rack: new("east")})
			}
			for _, p := range resp.Topics[0].Partitions {
				if p.ErrorCode != kerr.NotLeaderForPartition.Code || !reflect.DeepEqual(p.CurrentLeader, hint) {
					t.Errorf("v%d: got %+v", version, p)
				}
			}
			if !reflect.DeepEqual(resp.Brokers, brokers) {
				t.Errorf("v%d: got brokers %+v", version, resp.Brokers)
			}
		}
	}
}
