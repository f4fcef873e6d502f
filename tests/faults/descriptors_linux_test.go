package faults

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

const descriptorLimit = 256

// spawnShort starts a broker with few descriptors, which it must share out so that no call ever finds none.
func spawnShort(t *testing.T, settings ...string) *ledger {
	b := harness.SpawnUnder(t, harness.OpenFileLimit(descriptorLimit), append(settings, "penstock.loops=2")...)
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		// A cache that had no bound would by now hold all that it could get.
		held, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.Pid()))
		check(t, err)
		if len(held) > descriptorLimit*3/4 || strings.Contains(b.Log(), "too many open files") {
			t.Errorf("the broker ran short of descriptors, and holds %d of %d", len(held), descriptorLimit)
		}
	})
	return newLedger(t, b)
}

// stallReaders opens connections that each ask for all of the ledger, take the first byte and then read no more.
func stallReaders(l *ledger, count int) {
	for first := range count {
		fetch := kmsg.NewPtrFetchRequest()
		fetch.Version, fetch.MaxBytes = 12, 50<<20
		for i := range l.streams { // Each starts elsewhere, so that they stall in different files.
			s := l.streams[(i+first*len(l.streams)/count)%len(l.streams)]
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.PartitionMaxBytes = s.index, 1<<20
			fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{Topic: s.topic, Partitions: []kmsg.FetchRequestTopicPartition{p}})
		}
		c := l.broker.Dial()
		check(l.t, c.Raw().(*net.TCPConn).SetReadBuffer(4096))
		c.Send(fetch)
		_, err := c.Raw().Read(make([]byte, 1))
		check(l.t, err)
	}
}

func TestMorePartitionsThanDescriptorsBesideStalledReaders(t *testing.T) {
	l := spawnShort(t, "penstock.tail.bytes=4194304", "socket.send.buffer.bytes=65536")
	l.addTopic(2 * descriptorLimit)
	l.writeToAll(overABlock)
	l.flush()
	l.broker.Restart() // Empties the tail, so that the readers need files.
	stallReaders(l, 16)
	l.writeToAll(overABlock)
	l.audit()
	l.broker.Kill()
	l.broker.Restart()
	l.audit()
}

func TestMoreSegmentsThanDescriptors(t *testing.T) {
	l := spawnShort(t)
	l.addTopic(32, "segment.ms=1")
	harness.Eventually(t, "there are many segments", func() bool {
		l.writeToAll(overABlock)
		l.flush()
		return countSegments(t, l.broker) > 2*descriptorLimit
	})
	l.broker.Kill()
	l.broker.Restart()
	l.audit()
}

func countSegments(t *testing.T, b *harness.Broker) int {
	segments, err := filepath.Glob(filepath.Join(b.Dir, "*", "*.log"))
	check(t, err)
	return len(segments)
}

func TestMoreConnectionsThanDescriptors(t *testing.T) {
	l := spawnShort(t, "socket.listen.backlog.size=1024")
	l.addTopic(32, "segment.ms=1")
	l.writeToAll(overABlock) // The producer connects before the crowd does.
	l.flush()

	var crowd []*harness.Conn
	for range 2 * descriptorLimit {
		crowd = append(crowd, l.broker.Dial())
	}
	for range 3 {
		l.writeToAll(overABlock)
		l.flush()
	}
	for _, c := range crowd {
		c.Close()
	}
	l.audit()
}
