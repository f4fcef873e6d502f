package tests

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

// The requests arrive in random pieces, and mix those served on the loop, those validated on a worker, those that get
// no reply and those that must wait for all before them.
func TestPipelinedRequestsTakeEffectInOrder(t *testing.T) {
	b := harness.Start(t)
	topic, _ := b.CreateTopic(1)
	random := rand.New(rand.NewPCG(3, 4))
	heavy := buildBatch(batch.Options{Codec: batch.LZ4}, batch.Record{Timestamp: 1, Value: make([]byte, 600_000)})

	type expectation struct {
		req    kmsg.Request
		id     int32
		offset int64
	}
	var (
		stream   []byte
		expected []expectation
		end      int64
		acked    int64 // The end of the last batch that is to be acknowledged.
	)
	for id := range int32(400) {
		var req kmsg.Request = produceOf(8, topic, freshBatch(1))
		switch kind := random.IntN(10); {
		case kind == 0 && acked == end:
			req = fetchFromStart(topic) // It sees the high watermark, which lags unless it waits for those before it.
		case kind == 9:
			req = epochEndOf(3, topic, -1, 0) // It sees the log's end, which runs ahead unless it holds back those after.
		case kind == 1:
			req = produceOf(8, topic, heavy)
		case kind < 5:
			req.(*kmsg.ProduceRequest).Acks = int16(kind % 2)
		}
		stream = append(stream, kmsg.NewRequestFormatter().AppendRequest(nil, req, id)...)
		produce, isProduce := req.(*kmsg.ProduceRequest)
		if !isProduce || produce.Acks != 0 {
			expected = append(expected, expectation{req, id, end})
		}
		if isProduce {
			if end++; produce.Acks != 0 {
				acked = end
			}
		}
	}

	conn := b.Dial().Raw()
	go func() {
		for len(stream) > 0 {
			n, err := conn.Write(stream[:min(len(stream), 1+random.IntN(700))])
			if stream = stream[n:]; err != nil {
				return // The reader fails too.
			}
		}
	}()
	for _, want := range expected {
		frame, err := receiveFrame(conn)
		if err != nil {
			t.Fatal(err)
		}
		resp := want.req.ResponseKind()
		if id := int32(binary.BigEndian.Uint32(frame)); id != want.id || resp.ReadFrom(frame[4:]) != nil {
			t.Fatalf("got the reply to request %d; want that to %d", id, want.id)
		}
		var got int64
		switch resp := resp.(type) {
		case *kmsg.ProduceResponse:
			got = resp.Topics[0].Partitions[0].BaseOffset
		case *kmsg.FetchResponse:
			got = resp.Topics[0].Partitions[0].HighWatermark
		case *kmsg.OffsetForLeaderEpochResponse:
			got = resp.Topics[0].Partitions[0].EndOffset
		}
		if got != want.offset {
			t.Fatalf("request %d saw the log end at %d; want %d", want.id, got, want.offset)
		}
	}
}

func TestSteadyProduceDoesNotAllocate(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	const inFlight, waves = 100, 50
	b := harness.Start(t)
	topic, id := b.CreateTopic(4)
	lz4 := buildBatch(batch.Options{Codec: batch.LZ4}, freshRecords(5)...)

	for _, version := range []int16{7, 13} {
		req := produceOf(version, topic, freshBatch(1), lz4, freshBatch(3))
		req.Topics[0].TopicID = id
		c := b.Dial()
		sendBytes(t, c, frameOf(req))
		reply, err := receiveFrame(c.Raw())
		if err != nil {
			t.Fatal(err)
		}
		requests, replies := slices.Repeat(frameOf(req), inFlight), make([]byte, (4+len(reply))*inFlight)
		mallocsAfterWaves := func() uint64 {
			for range waves {
				if _, err := c.Raw().Write(requests); err != nil {
					t.Fatal(err)
				}
				if _, err := io.ReadFull(c.Raw(), replies); err != nil {
					t.Fatal(err)
				}
			}
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.Mallocs
		}

		warm := mallocsAfterWaves()
		// The count is the whole process's, so it includes timers and the writing of segments.
		if mallocs := mallocsAfterWaves() - warm; mallocs > inFlight*waves/5 {
			t.Errorf("version %d: %d requests made %d allocations", version, inFlight*waves, mallocs)
		}
	}
	wantOffsetRange(t, b.Dial(), topic, 0, 2*(1+2*inFlight*waves))
}
