package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"penstock/tests/harness"
)

// inFlightBytes is how far a ledger's writes run ahead of their acknowledgements.
const inFlightBytes = 2 << 20

// ledger writes numbered records through one idempotent producer, which retries across every fault. So in the end each
// partition must hold exactly the records that it was sent, record n at offset n: a loss or a duplicate shifts the rest.
type ledger struct {
	t        *testing.T
	broker   *harness.Broker
	producer *kgo.Client
	random   *rand.Rand
	streams  []*stream

	mu      sync.Mutex // Guards failure, and acked in each stream.
	failure error
}

type partition struct {
	topic string
	index int32
}

type stream struct {
	partition
	sizes []int // Of the records sent so far.
	acked int64
}

func newLedger(t *testing.T, b *harness.Broker) *ledger {
	producer := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedBytes(inFlightBytes))
	return &ledger{t: t, broker: b, producer: producer, random: rand.New(rand.NewPCG(1, 2))}
}

func (l *ledger) addTopic(partitions int32, configs ...string) string {
	topic, _ := l.broker.CreateTopic(partitions, configs...)
	for index := range partitions {
		l.streams = append(l.streams, &stream{partition: partition{topic, index}})
	}
	return topic
}

var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// record returns the nth record of s. Its key tells it from every other.
func (s *stream) record(n int64) *kgo.Record {
	key := binary.BigEndian.AppendUint64(fmt.Appendf(nil, "%s/%d/", s.topic, s.index), uint64(n))
	from := (n*7919 + int64(s.index)*104_729) % (1 << 20)
	return &kgo.Record{Topic: s.topic, Partition: s.index, Key: key, Value: noise[from:][:s.sizes[n]]}
}

// A mix chooses the size of the next record.
type mix func(*rand.Rand) int

func small(random *rand.Rand) int { return 1 + random.IntN(1000) }

// overABlock is enough to give a partition a file.
func overABlock(random *rand.Rand) int { return 4096 + random.IntN(4096) }

// smallAndHuge sends the bytes of a partition now through the journal and now past it.
func smallAndHuge(random *rand.Rand) int {
	if random.IntN(1000) == 0 {
		return 300_000 + random.IntN(600_000)
	}
	return small(random)
}

// write sends about total bytes to random partitions. It returns with the last of them still in flight.
func (l *ledger) write(total int, sizes mix) {
	ctx := patient(l.t)
	for total > 0 {
		size := sizes(l.random)
		l.send(ctx, l.streams[l.random.IntN(len(l.streams))], size)
		total -= size
	}
}

// writeToAll sends a record to every partition.
func (l *ledger) writeToAll(sizes mix) {
	ctx := patient(l.t)
	for _, s := range l.streams {
		l.send(ctx, s, sizes(l.random))
	}
}

func (l *ledger) send(ctx context.Context, s *stream, size int) {
	n := int64(len(s.sizes))
	s.sizes = append(s.sizes, size)
	l.producer.Produce(ctx, s.record(n), func(r *kgo.Record, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if err == nil && r.Offset != n {
			err = fmt.Errorf("acknowledged at offset %d", r.Offset)
		}
		if s.acked++; err != nil && l.failure == nil {
			l.failure = fmt.Errorf("record %d of %v: %w", n, s.partition, err)
		}
	})
}

// acknowledged returns how many records of each partition have been acknowledged.
func (l *ledger) acknowledged() map[partition]int64 {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	check(l.t, l.failure)
	counts := map[partition]int64{}
	for _, s := range l.streams {
		counts[s.partition] = s.acked
	}
	return counts
}

func (l *ledger) flush() {
	l.t.Helper()
	check(l.t, l.producer.Flush(patient(l.t)))
}

// ends returns the broker's latest offsets, and fails if one is behind what was acknowledged before the call.
func (l *ledger) ends() map[partition]int64 {
	l.t.Helper()
	acked := l.acknowledged()
	client := l.broker.Client()
	defer client.Close()
	listed, err := kadm.NewClient(client).ListEndOffsets(patient(l.t))
	check(l.t, err)
	ends := map[partition]int64{}
	for p, count := range acked {
		end, _ := listed.Lookup(p.topic, p.index)
		check(l.t, end.Err)
		if ends[p] = end.Offset; end.Offset < count {
			l.t.Fatalf("%v ends at %d, though %d records were acknowledged", p, end.Offset, count)
		}
	}
	return ends
}

// audit waits for every acknowledgement, and then checks that the broker holds what was sent and nothing else.
func (l *ledger) audit() {
	l.t.Helper()
	l.flush()
	ends := l.ends()
	for _, s := range l.streams {
		if end := ends[s.partition]; end != int64(len(s.sizes)) {
			l.t.Fatalf("%v ends at %d, though %d records were sent", s.partition, end, len(s.sizes))
		}
	}
	r := l.reader()
	defer r.consumer.Close()
	r.catchUp()
}

// reader follows a ledger from the start. Its client checks the CRC of every batch.
type reader struct {
	*ledger
	consumer *kgo.Client
	byName   map[partition]*stream
	next     map[partition]int64
}

func (l *ledger) reader() *reader {
	r := &reader{ledger: l, byName: map[partition]*stream{}, next: map[partition]int64{}}
	starts := map[string]map[int32]kgo.Offset{}
	for _, s := range l.streams {
		if starts[s.topic] == nil {
			starts[s.topic] = map[int32]kgo.Offset{}
		}
		starts[s.topic][s.index], r.byName[s.partition] = kgo.NewOffset().At(0), s
	}
	r.consumer = l.broker.Client(kgo.ConsumePartitions(starts))
	return r
}

// catchUp reads and checks all that has been acknowledged.
func (r *reader) catchUp() {
	r.t.Helper()
	ctx := patient(r.t)
	for p, count := range r.acknowledged() {
		for r.next[p] < count {
			fetches := r.consumer.PollFetches(ctx)
			if errs := fetches.Errors(); len(errs) > 0 {
				r.t.Fatalf("waiting for offset %d of %v: %+v", r.next[p], p, errs[0])
			}
			fetches.EachRecord(r.verify)
		}
	}
}

func (r *reader) verify(got *kgo.Record) {
	p := partition{got.Topic, got.Partition}
	s, n := r.byName[p], r.next[p]
	if got.Offset != n || n >= int64(len(s.sizes)) {
		r.t.Fatalf("%v gave offset %d in place of %d, of %d sent", p, got.Offset, n, len(s.sizes))
	}
	if want := s.record(n); !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
		r.t.Fatalf("offset %d of %v holds the wrong record, with key %q", n, p, got.Key)
	}
	r.next[p]++
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
