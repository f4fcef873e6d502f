package faults

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine/batch"
	"penstock/tests/harness"
)

const smallVolume = 128 << 20

// crowded is a broker on a small volume, with a ledger that must survive and a topic that may be deleted for room.
type crowded struct {
	*ledger
	volume     *volume
	expendable string
	accepted   int64 // Records in expendable.
}

func newCrowded(t *testing.T) *crowded {
	v := newVolume(t, "ext4", smallVolume)
	c := &crowded{ledger: newLedger(t, harness.Spawn(t, v.logDirs())), volume: v}
	c.expendable, _ = c.broker.CreateTopic(1)
	c.addTopic(4)
	c.write(2<<20, smallAndHuge)
	c.flush()
	return c
}

// offer produces one record to the expendable topic, and reports whether the broker took it.
func (c *crowded) offer(size int) bool {
	c.t.Helper()
	var builder batch.Builder
	builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: noise[:size]})
	reply := c.broker.ProduceWithin(300*time.Millisecond, c.expendable, 0, builder.Build(batch.Options{}))
	switch err := kerr.ErrorForCode(reply.ErrorCode); {
	case errors.Is(err, kerr.RequestTimedOut): // It was appended before the broker saw the disk fill, and waits for room.
	case kerr.IsRetriable(err):
		return false
	case err != nil:
		c.t.Fatalf("a full disk gave %v, which clients do not retry", err)
	case reply.BaseOffset != c.accepted:
		c.t.Fatalf("got offset %d after %d accepted records: a refused one was stored", reply.BaseOffset, c.accepted)
	}
	c.accepted++
	return true
}

// offerUntilRefused returns the bytes that the broker took first.
func (c *crowded) offerUntilRefused() (taken int) {
	c.t.Helper()
	for _, size := range []int{900_000, 50_000} { // Past the journal, and through it.
		for c.offer(size) {
			if taken += size; taken > smallVolume {
				c.t.Fatal("the broker accepted more than the volume holds")
			}
		}
	}
	return taken
}

func (c *crowded) deleteExpendable() {
	c.t.Helper()
	_, err := kadm.NewClient(c.broker.Client()).DeleteTopic(patient(c.t), c.expendable)
	check(c.t, err)
}

// resumes checks that writes which wait for room get it, and that all is still there after a loss of power.
func (c *crowded) resumes(makeRoom func()) {
	c.t.Helper()
	c.write(inFlightBytes/2, small)
	makeRoom()
	c.write(2<<20, smallAndHuge)
	c.flush()
	c.volume.cutPower(c.broker)
	c.audit()
}

func TestDiskFilledByProducers(t *testing.T) {
	c := newCrowded(t)
	if taken := c.offerUntilRefused(); taken < smallVolume/2 {
		t.Fatalf("the broker refused after %d bytes, on a volume of %d", taken, smallVolume)
	}
	c.audit()
	c.resumes(c.deleteExpendable)
}

func TestRestartOnAFullDisk(t *testing.T) {
	c := newCrowded(t)
	c.offerUntilRefused()
	c.broker.Kill()
	c.broker.Restart()
	c.audit()
	c.resumes(c.deleteExpendable)
}

func TestDiskFilledByAnotherProgram(t *testing.T) {
	c := newCrowded(t)
	foreign := c.volume.fill()
	c.offerUntilRefused()
	c.audit()
	c.broker.Kill()
	c.broker.Restart()
	c.audit()
	c.resumes(func() { check(t, os.Remove(foreign)) })
}

// A deletion has to write before it frees anything, and here the broker was left no room to.
func TestDeletionMakesRoomOnADiskFilledByAnotherProgram(t *testing.T) {
	c := newCrowded(t)
	c.offerUntilRefused()
	c.volume.fill()
	c.resumes(c.deleteExpendable)
}

// The journal may take an eighth of the volume. Writing more than that through it needs checkpoints, each of which must
// find descriptors and space for hundreds of files.
func TestJournalIsFreedWhileEverythingIsShort(t *testing.T) {
	v := newVolume(t, "ext4", smallVolume)
	l := spawnShort(t, v.logDirs(), "penstock.tail.bytes=4194304", "socket.send.buffer.bytes=65536")
	l.addTopic(2 * descriptorLimit)
	l.writeToAll(small)
	l.flush()
	stallReaders(l, 8)
	l.write(smallVolume/6, overABlock)
	v.cutPower(l.broker)
	l.audit()
}
