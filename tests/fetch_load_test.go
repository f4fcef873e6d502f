package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

// taggedBatch has one record, whose every byte depends on the topic and the offset that it is meant for.
func taggedBatch(topic fetchedTopic, offset int64, size int) []byte {
	tag := fmt.Appendf(nil, "<%s@%d>", topic.name, offset)
	return buildBatch(batch.Options{}, batch.Record{Timestamp: -1, Value: bytes.Repeat(tag, size/len(tag))})
}

func appendTagged(t *testing.T, c *harness.Conn, topic fetchedTopic, from, to int64, size int) {
	t.Helper()
	for offset := from; offset < to; offset++ {
		wantStoredAt(t, produceResults(c.Do(produceOf(9, topic.name, taggedBatch(topic, offset, size))))[0], offset)
	}
}

// checkTagged checks every byte of records, a last part of a batch included, and returns the next offset to read.
func checkTagged(t *testing.T, records []byte, topic fetchedTopic, offset int64, size int) int64 {
	t.Helper()
	for len(records) > 0 {
		want := batch.Batch(taggedBatch(topic, offset, size))
		want.SetBaseOffset(offset)
		want.SetLeaderEpoch(0)
		n := min(len(want), len(records))
		if !bytes.Equal(records[:n], want[:n]) {
			t.Errorf("%s has wrong bytes at offset %d: %.200q", topic.name, offset, records)
			break
		}
		if records = records[n:]; n == len(want) {
			offset++
		}
	}
	return offset
}

func segmentFiles(b *harness.Broker, topic fetchedTopic) []string {
	files, _ := filepath.Glob(filepath.Join(b.Dir, topic.name+"-*", "*.log")) // The pattern is well formed.
	return files
}

// Readers leave large answers unread in a small socket, while retention and deletion take the segments away and other
// topics reuse the memory and the descriptors.
func TestSlowFetchesSurviveRetentionAndDeletion(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false", "socket.send.buffer.bytes=16384", "log.retention.check.interval.ms=5")
	const size, perSegment, readers = 100 << 10, 10, 3
	producer := b.Dial()
	for round := range 4 {
		var topic fetchedTopic
		topic.name, topic.id = b.CreateTopic(1, "segment.bytes=1048576", "retention.bytes=3000000", "retention.ms=-1")
		appendTagged(t, producer, topic, 0, 2*perSegment, size)
		if round%2 == 1 {
			b.Restart() // So that the bytes come from the files.
			producer = b.Dial()
		}

		var stalled []func()
		for i := range int64(readers) {
			stalled = append(stalled, stallFetch(t, b, topic, 5*i, size))
		}
		if round < 2 {
			fillUntilRetained(t, producer, topic, 2*perSegment, size)
		}
		topic.delete(t, producer)
		other := filledTopic(b, 0)
		appendTagged(t, producer, other, 0, perSegment, size)
		for _, finish := range stalled {
			finish()
		}
		harness.Eventually(t, "the deleted topic's files are gone", func() bool { return len(segmentFiles(b, topic)) == 0 })
	}
}

// fillUntilRetained appends from offset end on, until retention has removed all that was there before.
func fillUntilRetained(t *testing.T, c *harness.Conn, topic fetchedTopic, end int64, size int) {
	t.Helper()
	appendTagged(t, c, topic, end, 3*end, size)
	harness.Eventually(t, "retention passes the readers", func() bool { return offsetRange(c, topic.name)[0] >= end })
}

// stallFetch reads only the size of an answer. The function that it returns reads and checks the rest.
func stallFetch(t *testing.T, b *harness.Broker, topic fetchedTopic, offset int64, size int) (finish func()) {
	t.Helper()
	c := b.Dial()
	_ = c.Raw().SetDeadline(time.Now().Add(harness.Patience))
	sendBytes(t, c, frameOf(fetchOf(11, topic.at(0, offset)).FetchRequest))
	var length uint32
	if err := binary.Read(c.Raw(), binary.BigEndian, &length); err != nil {
		t.Fatal(err)
	}
	return func() {
		t.Helper()
		frame, resp := make([]byte, length), kmsg.FetchResponse{Version: 11}
		if _, err := io.ReadFull(c.Raw(), frame); err != nil {
			t.Fatal(err)
		}
		if err := resp.ReadFrom(frame[4:]); err != nil {
			t.Fatal(err)
		}
		if next := checkTagged(t, fetchedPartitions(&resp)[0].RecordBatches, topic, offset, size); next < offset+5 {
			t.Errorf("the answer from offset %d ends at %d", offset, next)
		}
	}
}

// The same with nothing in step: consumers chase a log that is cut behind them and then deleted under them.
func TestFetchesRaceRetentionAndDeletion(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false", "socket.send.buffer.bytes=16384", "log.retention.check.interval.ms=2")
	const size = 60 << 10
	var topic fetchedTopic
	topic.name, topic.id = b.CreateTopic(1, "segment.bytes=1048576", "retention.bytes=1", "retention.ms=-1")
	var consumers sync.WaitGroup
	for i := range 3 {
		c := b.Dial()
		consumers.Go(func() {
			for offset := int64(0); !t.Failed(); {
				c.Send(fetchOf(12, topic.at(0, offset).upTo(3*size)).FetchRequest)
				time.Sleep(time.Duration(i) * 5 * time.Millisecond)
				switch p := fetchedPartitions(c.Receive())[0]; p.ErrorCode {
				case 0:
					offset = checkTagged(t, p.RecordBatches, topic, offset, size)
				case kerr.OffsetOutOfRange.Code:
					offset = offsetRange(c, topic.name)[0]
				case kerr.UnknownTopicOrPartition.Code:
					return
				default:
					t.Errorf("at offset %d: %v", offset, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		})
	}
	producer := b.Dial()
	appendTagged(t, producer, topic, 0, 200, size)
	topic.delete(t, producer)
	consumers.Wait()
}

// Connections vanish while parked or half answered, and their descriptors, replies and sessions go straight to others.
func TestFetchChurnGivesNobodyAnothersData(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false", "socket.send.buffer.bytes=16384", "penstock.loops=2")
	const size, filled, rounds = 20 << 10, 10, 40
	var clients sync.WaitGroup
	for seed := range uint64(4) {
		topic, producer := filledTopic(b, 0), b.Dial()
		appendTagged(t, producer, topic, 0, filled, size)
		random := rand.New(rand.NewPCG(seed, 0))
		clients.Go(func() {
			for end := int64(filled); end < filled+rounds; end++ {
				leaver, stayer := b.Dial(), b.Dial()
				leaver.Send(fetchOf(12, topic.at(0, end-random.Int64N(2)*filled)).inSession(0, -random.Int32N(2)).FetchRequest)
				offsets := []int64{end - filled, end - 1 - random.Int64N(filled), end}
				for _, offset := range offsets { // Each arrives while the answer before it is unsent.
					stayer.Send(fetchOf(12, topic.at(0, offset)).inSession(0, -random.Int32N(2)).FetchRequest)
				}
				_ = leaver.Raw().(*net.TCPConn).SetLinger(random.IntN(2) - 1) // A reset, or an orderly close.
				leaver.Close()
				appendTagged(t, producer, topic, end, end+1, size)
				for _, offset := range offsets {
					if checkTagged(t, fetchedPartitions(stayer.Receive())[0].RecordBatches, topic, offset, size) == offset {
						t.Errorf("%s has nothing at offset %d", topic.name, offset)
					}
				}
				stayer.Close()
			}
		})
	}
	clients.Wait()
}

func TestStalledFetchDoesNotPinADeletedTopic(t *testing.T) {
	b := harness.Start(t, "penstock.write.timeout.ms=200", "socket.send.buffer.bytes=16384")
	const size = 100 << 10
	topic := filledTopic(b, 0)
	appendTagged(t, b.Dial(), topic, 0, 10, size)
	if b.Restart(); len(segmentFiles(b, topic)) == 0 {
		t.Fatal("the topic has no file")
	}
	stallFetch(t, b, topic, 0, size)
	topic.delete(t, b.Dial())
	harness.Eventually(t, "the file is gone", func() bool { return len(segmentFiles(b, topic)) == 0 })
}
