package api

import (
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/disk/fakedisk"
	"penstock/net/loop"
	"penstock/replication"
	"penstock/replication/metadata"
)

// produceRig serves Produce from a disk whose syncs the test can stall or fail. It has one topic of two partitions.
type produceRig struct {
	t        *testing.T
	disk     *fakedisk.FS
	replicas *replication.Manager
	image    *metadata.Image
	topic    *replication.Topic
	conn     net.Conn
}

func newProduceRig(t *testing.T, maxProducers int) *produceRig {
	r := &produceRig{t: t, disk: fakedisk.New(1), image: metadata.Empty()}
	logger := slog.New(slog.DiscardHandler)
	cfg, _, err := config.Load("", nil)
	r.check(err)
	e, err := engine.Open(engine.Options{FS: r.disk, Dirs: []string{"/data"}, MaxProducers: maxProducers, Logger: logger})
	r.check(err)
	t.Cleanup(func() { _ = e.Close() }) // Some tests break its disk.

	r.replicas = replication.NewManager(1, e, func(map[string]string) replication.Settings {
		return replication.Settings{
			Log:   engine.LogConfig{SegmentBytes: 1 << 30, SegmentMs: 1 << 40, RetentionBytes: -1, RetentionMs: -1},
			Rules: batch.Rules{MaxBytes: 1 << 20, MaxBeforeMs: 1 << 60},
		}
	}, logger)
	r.apply(metadata.RegisterNode{ClusterID: "cluster", Node: metadata.Node{ID: 1}})
	r.apply(metadata.CreateTopics{MaxPartitions: 2, Topics: []metadata.NewTopic{
		{ID: metadata.TopicID{1}, Name: "t", Replicas: [][]int32{{1}, {1}}},
	}})
	r.topic = r.replicas.Topic([]byte("t"))

	loops, err := loop.Start(loop.Options{Loops: 1, Logger: logger})
	r.check(err)
	t.Cleanup(func() { _ = loops.Close() })
	address, err := loops.Listen("127.0.0.1:0", New(Options{Config: cfg, Replicas: r.replicas, Engine: e, Logger: logger}).Accept("A"))
	r.check(err)
	r.conn, err = new(net.Dialer).DialContext(t.Context(), "tcp", address.String())
	r.check(err)
	t.Cleanup(func() { _ = r.conn.Close() })
	return r
}

func (r *produceRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *produceRig) apply(c metadata.Command) {
	image, verdicts := r.image.Apply(c)
	r.check(errors.Join(verdicts...))
	r.image = image
	r.replicas.Apply(image)
}

// stallSyncs holds every sync until the function that it returns is called, and then gives them that error.
func (r *produceRig) stallSyncs() (resume func(error)) {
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
func (*produceRig) request(o batch.Options, partitions ...int32) *kmsg.ProduceRequest {
	var b batch.Builder
	b.Add(batch.Record{Timestamp: 1, Value: []byte("v")})
	records, topic := b.Build(o), kmsg.ProduceRequestTopic{Topic: "t"}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: records})
	}
	return &kmsg.ProduceRequest{Version: 4, Acks: acksAll, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{topic}}
}

func (r *produceRig) send(req *kmsg.ProduceRequest) {
	_, err := r.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 0))
	r.check(err)
}

// outcome is the error code and base offset of one partition.
type outcome [2]int64

func storedAt(offset int64) outcome       { return outcome{0, offset} }
func failedWith(code *kerr.Error) outcome { return outcome{int64(code.Code), -1} }

func (r *produceRig) receive() (got []outcome) {
	r.t.Helper()
	r.check(r.conn.SetReadDeadline(time.Now().Add(30 * time.Second)))
	var head [8]byte
	_, err := io.ReadFull(r.conn, head[:])
	r.check(err)
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err = io.ReadFull(r.conn, body)
	r.check(err)
	resp := kmsg.ProduceResponse{Version: 4} // Version 3 has the same layout.
	r.check(resp.ReadFrom(body))
	for _, p := range resp.Topics[0].Partitions {
		got = append(got, outcome{int64(p.ErrorCode), p.BaseOffset})
	}
	return got
}

func (r *produceRig) expect(want ...outcome) {
	r.t.Helper()
	if got := r.receive(); !slices.Equal(got, want) {
		r.t.Fatalf("got codes and offsets %d; want %d", got, want)
	}
}

func (r *produceRig) expectSilence() {
	r.t.Helper()
	r.check(r.conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("the broker did not wait: %v", err)
	}
}

func (r *produceRig) awaitAppended(end int64) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); r.topic.Partition(0).Log().End() < end; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("the log never reached offset %d", end)
		}
	}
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
	r.apply(metadata.DeleteTopics{IDs: []metadata.TopicID{r.topic.ID}})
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
	if end := r.topic.Partition(0).Log().End(); end > bound+partitions {
		t.Errorf("%d results wait for the disk; want about %d", end, bound)
	}
	resume(nil)
	for i := range int64(requests) {
		if got := r.receive()[0]; got != storedAt(i*partitions) {
			t.Fatalf("request %d: got %d", i, got)
		}
	}
}
