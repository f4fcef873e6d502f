package wire

import (
	"bytes"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func produceHeader(version int16) Header {
	return Header{Version: version, CorrelationID: 77, Flexible: version >= 9}
}

func sampleProduce(version int16) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, TransactionID: new("txn"), Acks: -1, TimeoutMillis: 1500}
	req.Topics = []kmsg.ProduceRequestTopic{
		{Topic: "orders", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: 4, Records: bytes.Repeat([]byte("r"), 200)},
			{Partition: 0, Records: nil},
			{Partition: -1, Records: []byte{}},
		}},
		{Topic: "", TopicID: [16]byte{2}},
		{Topic: "audit", TopicID: [16]byte{3}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("x")}}},
	}
	req.Topics[0].UnknownTags.Set(9, []byte("skipped"))
	req.Topics[0].Partitions[1].UnknownTags.Set(300, nil)
	return req
}

func checkSameProduce(t *testing.T, got *ProduceRequest, want *kmsg.ProduceRequest) {
	t.Helper()
	if got.Acks != want.Acks || got.TimeoutMs != want.TimeoutMillis || len(got.Topics) != len(want.Topics) ||
		(got.TransactionalID == nil) != (want.TransactionID == nil) ||
		want.TransactionID != nil && string(got.TransactionalID) != *want.TransactionID {
		t.Fatalf("decoded %+v, but kmsg %+v", got, want)
	}
	for i, topic := range got.Topics {
		wanted := want.Topics[i]
		if string(topic.Name) != wanted.Topic || topic.ID != wanted.TopicID || topic.To-topic.From != len(wanted.Partitions) {
			t.Fatalf("decoded topic %+v, but kmsg %+v", topic, wanted)
		}
		for j, p := range got.Partitions[topic.From:topic.To] {
			w := wanted.Partitions[j]
			if p.Index != w.Partition || !bytes.Equal(p.Records, w.Records) || (p.Records == nil) != (w.Records == nil) {
				t.Fatalf("decoded partition %+v, but kmsg %+v", p, w)
			}
		}
	}
}

// FuzzProduceRequest holds the decoder to kmsg. It may refuse more, but only for the reasons that kmsg overlooks.
func FuzzProduceRequest(f *testing.F) {
	for version := int16(3); version <= 13; version++ {
		f.Add(uint8(version-3), sampleProduce(version).AppendTo(nil))
	}
	var got ProduceRequest // Reused, as the server does.
	f.Fuzz(func(t *testing.T, pick uint8, body []byte) {
		want := &kmsg.ProduceRequest{Version: 3 + int16(pick%11)}
		kmsgErr := want.ReadFrom(body)
		err := got.Decode(produceHeader(want.Version), body)
		switch {
		case err == nil && kmsgErr != nil:
			t.Fatalf("accepted what kmsg refuses: %v", kmsgErr)
		case err == nil:
			checkSameProduce(t, &got, want)
		case kmsgErr == nil && !errors.Is(err, ErrLongString) && !errors.Is(err, ErrTooMany):
			// Nulls and negative lengths, which kmsg reads as empty, are gone once it has encoded the request again.
			if err := got.Decode(produceHeader(want.Version), want.AppendTo(nil)); err != nil {
				t.Fatalf("refused what kmsg wrote: %v", err)
			}
			checkSameProduce(t, &got, want)
		}
		if len(got.Topics)+len(got.Partitions) > len(body) {
			t.Fatalf("%d bytes became %d topics and %d partitions", len(body), len(got.Topics), len(got.Partitions))
		}
	})
}

func TestProduceRequestCutAnywhereIsRefused(t *testing.T) {
	var req ProduceRequest
	for version := int16(3); version <= 13; version++ {
		body := sampleProduce(version).AppendTo(nil)
		for n := range body {
			if req.Decode(produceHeader(version), body[:n]) == nil {
				t.Fatalf("version %d: accepted the first %d of %d bytes", version, n, len(body))
			}
		}
		if err := req.Decode(produceHeader(version), append(body, 0, 0, 0)); err != nil {
			t.Fatalf("version %d: spare bytes after the body: %v", version, err)
		}
	}
}

func TestProduceRequestEntriesAreBounded(t *testing.T) {
	half := kmsg.ProduceRequestTopic{Partitions: make([]kmsg.ProduceRequestTopicPartition, MaxProduceEntries/2+1)}
	for name, topics := range map[string][]kmsg.ProduceRequestTopic{
		"topics":     make([]kmsg.ProduceRequestTopic, MaxProduceEntries+1),
		"partitions": {half, half},
	} {
		body := (&kmsg.ProduceRequest{Version: 9, Topics: topics}).AppendTo(nil)
		if err := new(ProduceRequest).Decode(produceHeader(9), body); !errors.Is(err, ErrTooMany) {
			t.Errorf("too many %s: got %v", name, err)
		}
	}
}

func TestProduceResponseIsWhatKmsgWrites(t *testing.T) {
	for version := int16(3); version <= 13; version++ {
		h, sample := produceHeader(version), sampleProduce(version)
		var req ProduceRequest
		if err := req.Decode(h, sample.AppendTo(nil)); err != nil {
			t.Fatal(err)
		}
		results := []ProduceResult{
			{BaseOffset: 1 << 40, LogAppendTime: 12345, LogStartOffset: 6},
			{ErrorCode: 87, BaseOffset: -1, LogAppendTime: -1, Message: "bad", RecordErrors: []RecordError{{2, "no key"}}},
			{BaseOffset: 9, LogAppendTime: 10, LogStartOffset: 3},
			{BaseOffset: 0, LogAppendTime: -1},
		}
		const earlier = "an earlier reply"
		got := req.AppendResponse([]byte(earlier), h, results, nil)
		FailProduceResult(got, results[2].Place(), 7)
		results[2] = ProduceResult{ErrorCode: 7, BaseOffset: -1, LogAppendTime: -1, LogStartOffset: 3}

		want := kmsgProduceResponse(sample, results).AppendTo(BeginResponse(nil, h))
		EndResponse(want, 0)
		if !bytes.Equal(got, append([]byte(earlier), want...)) {
			t.Errorf("version %d:\n got %x\nwant %x", version, got[len(earlier):], want)
		}
	}
}

func kmsgProduceResponse(req *kmsg.ProduceRequest, results []ProduceResult) *kmsg.ProduceResponse {
	resp := &kmsg.ProduceResponse{Version: req.Version}
	for _, topic := range req.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, sent := range topic.Partitions {
			r, p := results[0], kmsg.NewProduceResponseTopicPartition()
			results = results[1:]
			p.Partition, p.ErrorCode = sent.Partition, r.ErrorCode
			p.BaseOffset, p.LogAppendTime, p.LogStartOffset = r.BaseOffset, r.LogAppendTime, r.LogStartOffset
			if r.Message != "" {
				p.ErrorMessage = &r.Message
			}
			for _, e := range r.RecordErrors {
				p.ErrorRecords = append(p.ErrorRecords,
					kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: e.Index, ErrorMessage: &e.Message})
			}
			answer.Partitions = append(answer.Partitions, p)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
