package tests

import (
	"math/rand/v2"
	"testing"
	"time"

	"penstock/tests/harness"
)

func TestFetchWaitsOnlyWhenWaitingMayHelp(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 0, 3), b.Dial()
	empty, full, absent := topic.at(0, 0), topic.at(1, 0), absentTopic.at(7, 0)

	wantFetched(t, fetchOf(12).do(c), "")
	wantFetched(t, fetchOf(12, empty).noWait().do(c), "0:0")
	wantFetched(t, fetchOf(12, empty).atLeast(0).do(c), "0:0")
	wantFetched(t, fetchOf(12, absent).do(c), "7:UNKNOWN_TOPIC_OR_PARTITION")
	wantFetched(t, fetchOf(12, empty, topic.at(1, 7)).do(c), "0:0 1:OFFSET_OUT_OF_RANGE")
	wantFetched(t, fetchOf(12, full).atLeast(3*pairLen).do(c), "1:6+++")
	wantFetched(t, fetchOf(12, full).atLeast(1<<20).upTo(3*pairLen).do(c), "1:6+++")
	wantFetched(t, fetchOf(12, full.upTo(pairLen)).atLeast(1<<20).do(c), "1:6+")

	wantFetched(t, fetchOf(12, empty).waitedOut(t, c), "0:0")
	wantFetched(t, fetchOf(13, empty, absent).waitedOut(t, c), "0:0 7:UNKNOWN_TOPIC_ID")
	wantFetched(t, fetchOf(12, full).atLeast(3*pairLen+1).waitedOut(t, c), "1:6+++")
}

func TestParkedFetchWakesAtMinBytes(t *testing.T) {
	b := harness.Start(t)
	topic, c := filledTopic(b, 0, 0, 0), b.Dial()
	fetchOf(12, topic.starts(3)...).atLeast(3 * pairLen).park(c)
	c.Send(fetchOf(12, topic.at(0, 0)).noWait().FetchRequest) // It takes effect only after the first.
	for _, partition := range []int32{2, 2, 0} {
		b.Produce(topic.name, partition, freshBatch(2))
	}
	wantFetched(t, c.Receive(), "0:2+ 1:0 2:4++")
	wantFetched(t, c.Receive(), "0:2+")
}

func TestDeletingATopicEndsTheWait(t *testing.T) {
	b := harness.Start(t)
	kept, deleted, c := filledTopic(b, 0), filledTopic(b, 0, 0), b.Dial()
	// Both arrive in one read, so the second is parked before the first's answer is written.
	sendBytes(t, c, append(c.Frame(fetchOf(12).FetchRequest), c.Frame(fetchOf(12, kept.at(0, 0), deleted.at(1, 0)).FetchRequest)...))
	c.Receive()
	deleted.delete(t, b.Dial())
	wantFetched(t, c.Receive(), "0:0 1:UNKNOWN_TOPIC_OR_PARTITION")
}

// Each produce races a fetch that is reading, watching or parking. Many idle partitions draw those steps out. A change
// that is lost leaves the fetch waiting until the harness gives up.
func TestParkingLosesNoChange(t *testing.T) {
	b := harness.Start(t, "penstock.sync=false", "penstock.loops=2")
	consumer, producer := b.Dial(), b.Dial()
	random := rand.New(rand.NewPCG(1, 2))
	const partitions, rounds = 1000, 60

	for _, withSession := range []bool{false, true} {
		topic := filledTopic(b, make([]int, partitions)...)
		places := topic.starts(partitions)
		var session int32
		if withSession {
			session = fetchOf(13, places...).inSession(0, 0).noWait().do(consumer).SessionID
		}
		for round := range int32(rounds) {
			places[0] = topic.at(0, 2*int64(round))
			req := fetchOf(13, places...)
			if withSession {
				req.inSession(session, round+1)
			}
			consumer.Send(req.FetchRequest)
			for until := time.Now().Add(time.Duration(random.IntN(400)) * time.Microsecond); time.Now().Before(until); {
			}
			producer.Do(produceOf(9, topic.name, freshBatch(2)))
			if got := fetchedPartitions(consumer.Receive())[0]; len(got.RecordBatches) != pairLen {
				t.Fatalf("round %d: got %+v", round, got)
			}
		}
	}
}
