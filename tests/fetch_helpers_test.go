package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/tests/harness"
)

// fetchedTopic is a topic by both of its names, so that it can be asked for at any version.
type fetchedTopic struct {
	name string
	id   [16]byte
}

var absentTopic = fetchedTopic{name: "absent", id: [16]byte{0xAB}}

// pairLen is the size of the two-record batches that fill a fetchedTopic.
var pairLen = len(freshBatch(2))

// filledTopic makes a topic with a partition for each count, holding that many batches of two records.
func filledTopic(b *harness.Broker, counts ...int) (topic fetchedTopic) {
	topic.name, topic.id = b.CreateTopic(int32(len(counts)))
	for partition, count := range counts {
		for range count {
			b.Produce(topic.name, int32(partition), freshBatch(2))
		}
	}
	return topic
}

func (topic fetchedTopic) delete(t *testing.T, c *harness.Conn) {
	t.Helper()
	resp := c.Do(&kmsg.DeleteTopicsRequest{Version: 4, TimeoutMillis: 60_000, TopicNames: []string{topic.name}})
	if err := kerr.ErrorForCode(resp.(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode); err != nil {
		t.Fatal(err)
	}
}

// createFetchedTopic makes a topic of one partition under a given name.
func createFetchedTopic(t *testing.T, c *harness.Conn, name string) fetchedTopic {
	t.Helper()
	resp := c.Do(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000,
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}})
	created := resp.(*kmsg.CreateTopicsResponse).Topics[0]
	if err := kerr.ErrorForCode(created.ErrorCode); err != nil {
		t.Fatal(err)
	}
	return fetchedTopic{name: name, id: created.TopicID}
}

// fetchPlace is where to read in a partition.
type fetchPlace struct {
	topic fetchedTopic
	kmsg.FetchRequestTopicPartition
}

func (topic fetchedTopic) at(partition int32, offset int64) fetchPlace {
	p := fetchPlace{topic, kmsg.NewFetchRequestTopicPartition()}
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	return p
}

// starts returns offset 0 in each of the first n partitions.
func (topic fetchedTopic) starts(n int) (places []fetchPlace) {
	for i := range int32(n) {
		places = append(places, topic.at(i, 0))
	}
	return places
}

func (p fetchPlace) upTo(bytes int) fetchPlace           { p.PartitionMaxBytes = int32(bytes); return p }
func (p fetchPlace) inEpoch(current int32) fetchPlace    { p.CurrentLeaderEpoch = current; return p }
func (p fetchPlace) afterEpoch(fetched int32) fetchPlace { p.LastFetchedEpoch = fetched; return p }

// testFetch is a request that is built up by its methods.
type testFetch struct{ *kmsg.FetchRequest }

// fetchOf asks for one byte and will wait for longer than the harness does, so a test fails if it should not wait.
func fetchOf(version int16, places ...fetchPlace) testFetch {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch = version, -1, -1
	req.MinBytes, req.MaxWaitMillis = 1, int32(time.Hour.Milliseconds())
	for i, p := range places {
		if i == 0 || p.topic != places[i-1].topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.topic.name, TopicID: p.topic.id})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, p.FetchRequestTopicPartition)
	}
	return testFetch{req}
}

func (f testFetch) atLeast(bytes int) testFetch { f.MinBytes = int32(bytes); return f }
func (f testFetch) upTo(bytes int) testFetch    { f.MaxBytes = int32(bytes); return f }
func (f testFetch) noWait() testFetch           { f.MaxWaitMillis = 0; return f }

func (f testFetch) inSession(id, epoch int32) testFetch {
	f.SessionID, f.SessionEpoch = id, epoch
	return f
}

func (f testFetch) forgetting(topic fetchedTopic, partitions ...int32) testFetch {
	f.ForgottenTopics = append(f.ForgottenTopics,
		kmsg.FetchRequestForgottenTopic{Topic: topic.name, TopicID: topic.id, Partitions: partitions})
	return f
}

func (f testFetch) do(c *harness.Conn) *kmsg.FetchResponse {
	return c.Do(f.FetchRequest).(*kmsg.FetchResponse)
}

// waitedOut sends f with a short wait, and fails if the answer comes before that is over.
func (f testFetch) waitedOut(t *testing.T, c *harness.Conn) *kmsg.FetchResponse {
	t.Helper()
	const wait = 40 * time.Millisecond
	f.MaxWaitMillis = int32(wait.Milliseconds())
	start := time.Now()
	resp := f.do(c)
	if took := time.Since(start); took < wait/2 { // The loop's clock may be a little behind.
		t.Errorf("answered after %v of %v", took, wait)
	}
	return resp
}

// park sends f and gives it time to start waiting. A test must also hold if it has not.
func (f testFetch) park(c *harness.Conn) {
	c.Send(f.FetchRequest)
	time.Sleep(20 * time.Millisecond)
}

func fetchedPartitions(resp kmsg.Response) (all []kmsg.FetchResponseTopicPartition) {
	for _, topic := range resp.(*kmsg.FetchResponse).Topics {
		all = append(all, topic.Partitions...)
	}
	return all
}

// wantFetched compares a response with a summary of it. Each partition is "index:ERROR" or "index:high watermark",
// with a "+" for each whole batch of two records and a "-" for a part of one. An error of the request comes first.
func wantFetched(t *testing.T, resp kmsg.Response, want string) {
	t.Helper()
	var got []string
	if code := resp.(*kmsg.FetchResponse).ErrorCode; code != 0 {
		got = append(got, kerr.TypedErrorForCode(code).Message)
	}
	for _, p := range fetchedPartitions(resp) {
		state := fmt.Sprint(p.HighWatermark)
		if p.ErrorCode != 0 {
			state = kerr.TypedErrorForCode(p.ErrorCode).Message
		}
		n := len(p.RecordBatches)
		got = append(got, fmt.Sprint(p.Partition, ":", state, strings.Repeat("+", n/pairLen), strings.Repeat("-", min(1, n%pairLen))))
		if p.RecordBatches == nil || p.LastStableOffset != p.HighWatermark || p.PreferredReadReplica != -1 ||
			(p.ErrorCode != 0) != (p.HighWatermark == -1) {
			t.Errorf("v%d: malformed partition %+v", resp.GetVersion(), p)
		}
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("v%d:\n got %s\nwant %s", resp.GetVersion(), got, want)
	}
}
