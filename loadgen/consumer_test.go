package loadgen

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStreamFollowsSequencesAcrossTheWrap(t *testing.T) {
	s := stream{next: math.MaxInt32 - 4, read: math.MaxInt32 - 4}
	for i, step := range []struct {
		sequence int32
		want     arrival
	}{
		{math.MaxInt32 - 4, inOrder}, {25, inOrder}, {math.MaxInt32 - 4, repeated}, {15, reordered}, {15, repeated}, {5, reordered},
	} {
		if got := s.take(step.sequence, 10); got != step.want {
			t.Errorf("batch %d is %d, want %d", i, got, step.want)
		}
	}
	var v Verification
	if s.settle(&v, math.MaxInt32+36); v != (Verification{Read: math.MaxInt32 + 36}) {
		t.Errorf("%+v", v)
	}
}

// loopback encodes a request of 2,000 messages for 16 partitions, and returns a function that sends another and one
// that reads the first back.
func loopback(tb testing.TB) (encode, read func()) {
	w := Workload{Rate: 2_000_000, MessageBytes: 100, Partitions: 16, Producers: 1, Duration: time.Hour}
	r := &run{workload: w, topic: "t", template: newTemplate(100), producerIndex: map[int64]int{0: 0}, streams: make([]stream, 16)}
	p := &producer{run: r, conn: &conn{}, schedule: newSchedule(w, 0, 16), sent: make([]int64, 16), meter: newMeter(0)}
	offsets := map[int32]int64{}
	for i := range int32(16) {
		p.partitions, offsets[i] = append(p.partitions, i), 0
	}
	encode = func() {
		var f flight
		p.conn.out, f = p.encode(2000, 0)
		p.meter.arrive(f.planned, p.schedule.step, f.messages, f.planned+2*time.Millisecond)
	}
	encode()

	request := kmsg.ProduceRequest{Version: produceVersion}
	if err := request.ReadFrom(p.conn.out[14+len(clientID):]); err != nil {
		tb.Fatal(err)
	}
	var topic kmsg.FetchResponseTopic
	for _, sent := range request.Topics[0].Partitions {
		topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{Partition: sent.Partition, RecordBatches: sent.Records})
	}
	topics := (&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{topic}}).AppendTo(nil)[10:]
	c := &consumer{run: r, step: p.schedule.step, meter: newMeter(0)}
	f := newFetcher(p.conn, "t", offsets)
	f.visit = c.visit
	return encode, func() {
		clear(r.streams)
		r.read.Store(0)
		if err := f.readTopics(&kbin.Reader{Src: topics}, r.start.Add(2*time.Millisecond)); err != nil || r.read.Load() != 2000 {
			tb.Fatalf("read %d messages: %v", r.read.Load(), err)
		}
	}
}

func TestDataPathDoesNotAllocate(t *testing.T) {
	encode, read := loopback(t)
	if n := testing.AllocsPerRun(20, func() { encode(); read() }); n != 0 {
		t.Errorf("%v allocations a request", n)
	}
}

// BenchmarkDataPath is the generator's own cost for a message, sockets aside.
func BenchmarkDataPath(b *testing.B) {
	encode, read := loopback(b)
	for b.Loop() {
		encode()
		read()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/2000, "ns/message")
}
