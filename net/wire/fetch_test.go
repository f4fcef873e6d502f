package wire

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const oldestFetch, newestFetch = 4, 18

func fetchHeader(version int16) Header {
	return Header{Key: 1, Version: version, Flexible: version >= 12}
}

// sampleFetch sets every field, each to a value of its own.
func sampleFetch(version int16) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version = version
	req.ClusterID, req.Rack = kmsg.StringPtr("cluster"), "rack"
	req.ReplicaID, req.ReplicaState.ID = 3, 4
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.IsolationLevel = 500, 6, 7000, 1
	req.SessionID, req.SessionEpoch = 8, 9
	req.UnknownTags.Set(7, []byte("later"))
	for i, name := range []string{"orders", "", "payments"} {
		topic := kmsg.FetchRequestTopic{Topic: name, TopicID: [16]byte{15: byte(i + 1)}}
		for j := range int32(len(name) / 3) {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{
				Partition: j, CurrentLeaderEpoch: 10 + j, FetchOffset: 1<<40 + int64(j), LastFetchedEpoch: 20 + j,
				LogStartOffset: 30, PartitionMaxBytes: 40 + j, ReplicaDirectoryID: [16]byte{1}, HighWatermark: 50,
			})
		}
		req.Topics = append(req.Topics, topic)
		req.ForgottenTopics = append(req.ForgottenTopics,
			kmsg.FetchRequestForgottenTopic{Topic: name, TopicID: topic.TopicID, Partitions: []int32{60, 61}})
	}
	return req
}

// flatFetch is a form to which both decoders' results can be brought.
type flatFetch struct {
	Fields                FetchRequest
	Partitions, Forgotten []flatFetchPartition
}

type flatFetchPartition struct {
	Name string
	ID   [16]byte
	FetchPartition
}

func flattenOurFetch(f FetchRequest) (flat flatFetch) {
	f.Partitions(func(t FetchTopic, p FetchPartition) {
		flat.Partitions = append(flat.Partitions, flatFetchPartition{string(t.Name), t.ID, p})
	})
	f.Forgotten(func(t FetchTopic, index int32) {
		flat.Forgotten = append(flat.Forgotten, flatFetchPartition{string(t.Name), t.ID, FetchPartition{Index: index}})
	})
	f.topics, f.forgotten = Reader{}, Reader{}
	flat.Fields = f
	return flat
}

func flattenKmsgFetch(req *kmsg.FetchRequest) (flat flatFetch) {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			flat.Partitions = append(flat.Partitions, flatFetchPartition{t.Topic, t.TopicID,
				FetchPartition{p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.LastFetchedEpoch, p.PartitionMaxBytes}})
		}
	}
	for _, t := range req.ForgottenTopics {
		for _, index := range t.Partitions {
			flat.Forgotten = append(flat.Forgotten, flatFetchPartition{t.Topic, t.TopicID, FetchPartition{Index: index}})
		}
	}
	flat.Fields = FetchRequest{
		version: req.Version, ReplicaID: req.ReplicaID, MaxWaitMs: req.MaxWaitMillis, MinBytes: req.MinBytes,
		MaxBytes: req.MaxBytes, ReadCommitted: req.IsolationLevel == 1, SessionID: req.SessionID,
		SessionEpoch: req.SessionEpoch, Listed: len(flat.Partitions),
	}
	if req.Version >= 11 {
		flat.Fields.Rack = []byte(req.Rack)
	}
	if req.Version >= 15 {
		flat.Fields.ReplicaID = req.ReplicaState.ID
	}
	return flat
}

// compareFetch decodes body both ways and returns the two verdicts. Where both accept, the results must be equal.
func compareFetch(t *testing.T, version int16, body []byte) (ours, theirs error) {
	t.Helper()
	got, ours := ParseFetch(fetchHeader(version), body)
	want := kmsg.FetchRequest{Version: version}
	theirs = want.ReadFrom(body)
	if ours == nil && theirs == nil {
		if got, want := flattenOurFetch(got), flattenKmsgFetch(&want); !reflect.DeepEqual(got, want) {
			t.Fatalf("version %d:\n got %+v\nwant %+v", version, got, want)
		}
	}
	return ours, theirs
}

func TestParseFetchAgreesWithKmsg(t *testing.T) {
	for version := int16(oldestFetch); version <= newestFetch; version++ {
		body := sampleFetch(version).AppendTo(nil)
		if ours, theirs := compareFetch(t, version, append(body, "spare"...)); ours != nil || theirs != nil {
			t.Fatalf("version %d: we say %v, kmsg says %v", version, ours, theirs)
		}
		for n := range body {
			if _, err := ParseFetch(fetchHeader(version), body[:n]); err == nil {
				t.Fatalf("version %d: accepted %d bytes of %d", version, n, len(body))
			}
		}
	}
}

func FuzzParseFetch(f *testing.F) {
	for version := int16(oldestFetch); version <= newestFetch; version++ {
		f.Add(uint8(version-oldestFetch), sampleFetch(version).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, choice uint8, body []byte) {
		version := oldestFetch + int16(choice)%(newestFetch-oldestFetch+1)
		ours, theirs := compareFetch(t, version, body)
		// kmsg looks inside tags that we skip, so only without tags must it accept all that we do.
		if ours == nil && theirs != nil && !fetchHeader(version).Flexible {
			t.Fatalf("version %d: we accept what kmsg refuses: %v", version, theirs)
		}
		if theirs != nil {
			return
		}
		// kmsg is the more lenient, but what it writes back is well formed, and fails only by our own limits.
		req := kmsg.FetchRequest{Version: version}
		_ = req.ReadFrom(body)
		ours, _ = compareFetch(t, version, req.AppendTo(nil))
		for _, allowed := range []error{nil, ErrIsolation, ErrTopicName, ErrLongString, ErrTooMany} {
			if errors.Is(ours, allowed) {
				return
			}
		}
		t.Fatalf("version %d: we refuse what kmsg wrote: %v", version, ours)
	})
}

func TestParseFetchLimits(t *testing.T) {
	half := make([]kmsg.FetchRequestTopicPartition, MaxFetchEntries/2)
	for name, c := range map[string]struct {
		change func(*kmsg.FetchRequest)
		want   error
	}{
		"isolation level": {func(r *kmsg.FetchRequest) { r.IsolationLevel = 2 }, ErrIsolation},
		"longest name":    {func(r *kmsg.FetchRequest) { r.Topics[0].Topic = strings.Repeat("n", 249) }, nil},
		"longer name":     {func(r *kmsg.FetchRequest) { r.Topics[0].Topic = strings.Repeat("n", 250) }, ErrTopicName},
		"most partitions": {func(r *kmsg.FetchRequest) { r.Topics[0].Partitions, r.Topics[2].Partitions = half, half }, nil},
		"more partitions": {func(r *kmsg.FetchRequest) { r.Topics[0].Partitions, r.Topics[1].Partitions = half, half }, ErrTooMany},
		"topics":          {func(r *kmsg.FetchRequest) { r.Topics = make([]kmsg.FetchRequestTopic, MaxFetchEntries+1) }, ErrTooMany},
		"forgotten":       {func(r *kmsg.FetchRequest) { r.ForgottenTopics[0].Partitions = make([]int32, MaxFetchEntries) }, ErrTooMany},
	} {
		req := sampleFetch(11)
		c.change(req)
		if _, err := ParseFetch(fetchHeader(11), req.AppendTo(nil)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestFetchWriterAgreesWithKmsg(t *testing.T) {
	records := bytes.Repeat([]byte{0xAB}, 300)
	for version := int16(oldestFetch); version <= newestFetch; version++ {
		want := kmsg.FetchResponse{Version: version, ErrorCode: 71, SessionID: 1234}
		w := NewFetchWriter(nil, fetchHeader(version))
		w.Begin(want.ErrorCode, want.SessionID, 2)
		for _, name := range []string{"orders", "payments"} {
			results := []FetchResult{
				{HighWatermark: 9, LastStable: 8, LogStart: 7, RecordsLen: len(records), ListAborted: true},
				{HighWatermark: -1, LastStable: -1, LogStart: -1, ErrorCode: 3},
				{HighWatermark: 6, LastStable: 6, Diverged: version >= 12, Epoch: 2, EpochEnd: 5},
			}
			topic := kmsg.FetchResponseTopic{Topic: name, TopicID: [16]byte{name[0]}}
			w.BeginTopic(name, topic.TopicID, len(results))
			for i, r := range results {
				w.BeginPartition(int32(i), &r)
				w.B = append(w.B, records[:r.RecordsLen]...)
				w.EndPartition(&r)
				topic.Partitions = append(topic.Partitions, kmsgFetchResult(int32(i), r, records[:r.RecordsLen]))
			}
			w.EndTopic()
			want.Topics = append(want.Topics, topic)
		}
		w.End(nil)
		if want := want.AppendTo(nil); !bytes.Equal(w.B, want) {
			t.Errorf("version %d:\n got %x\nwant %x", version, w.B, want)
		}
	}
}

func kmsgFetchResult(index int32, r FetchResult, records []byte) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.ErrorCode, p.RecordBatches = index, r.ErrorCode, records
	p.HighWatermark, p.LastStableOffset, p.LogStartOffset = r.HighWatermark, r.LastStable, r.LogStart
	if r.ListAborted {
		p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	if r.Diverged {
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = r.Epoch, r.EpochEnd
	}
	return p
}
