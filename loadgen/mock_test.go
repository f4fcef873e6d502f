package loadgen

import (
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/engine/batch"
)

// A mock is a cluster in memory that misbehaves on demand. It speaks through kmsg, which shares no code with the
// generator's own codecs. Partitions are dealt to its nodes in turn.
type mock struct {
	t     *testing.T
	ports []int32

	// Set before the run.
	store       func(n int, b batch.Batch) []batch.Batch // What partition 0 keeps of the nth batch that it is sent.
	onProduce   func(n int) (code int16)                 // Runs before the nth request is served.
	noSessions  bool
	unknownTo   func(n int) bool // Whether the nth request for the topic's metadata reaches a node that does not know it yet.
	forgetEvery int32            // Sessions are dropped when they reach this epoch.

	mu                                sync.Mutex
	topic                             string
	configs                           map[string]string
	logs                              [][]batch.Batch
	sessions                          map[int32]*mockSession
	produces, batches, lookups        int
	producers                         int64
	opened, fullFetches, mostInFlight int32
}

type mockSession struct {
	epoch   int32
	offsets map[int32]int64
}

func startMock(t *testing.T, nodes int) (*mock, []string) {
	m := &mock{t: t, sessions: map[int32]*mockSession{}}
	var servers []string
	for node := range nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		m.ports = append(m.ports, int32(listener.Addr().(*net.TCPAddr).Port))
		servers = append(servers, listener.Addr().String())
		go func() {
			for {
				socket, err := listener.Accept()
				if err != nil {
					return
				}
				go m.serve(node, socket)
			}
		}()
	}
	return m, servers
}

func (m *mock) serve(node int, socket net.Conn) {
	defer func() { _ = socket.Close() }()
	frames := make(chan []byte, 4*maxInFlight)
	go func() {
		defer close(frames)
		for {
			var size uint32
			if binary.Read(socket, binary.BigEndian, &size) != nil {
				return
			}
			frame := make([]byte, size)
			if _, err := io.ReadFull(socket, frame); err != nil {
				return
			}
			frames <- frame
		}
	}()
	for frame := range frames {
		r := kbin.Reader{Src: frame}
		request := kmsg.RequestForKey(r.Int16())
		request.SetVersion(r.Int16())
		out := kbin.AppendInt32(make([]byte, 4), r.Int32())
		r.NullableString()
		if request.IsFlexible() {
			kmsg.SkipTags(&r)
			if request.Key() != kmsg.ApiVersions.Int16() {
				out = append(out, 0)
			}
		}
		if err := request.ReadFrom(r.Src); err != nil {
			m.t.Errorf("%T: %v", request, err)
			return
		}
		response := m.answer(node, request)
		response.SetVersion(request.GetVersion())
		out = response.AppendTo(out)
		binary.BigEndian.PutUint32(out, uint32(len(out)-4))
		m.mu.Lock()
		m.mostInFlight = max(m.mostInFlight, int32(1+len(frames)))
		m.mu.Unlock()
		_, _ = socket.Write(out)
	}
}

func (m *mock) answer(node int, request kmsg.Request) kmsg.Response {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		return m.produce(node, request)
	case *kmsg.FetchRequest:
		return m.fetch(request)
	case *kmsg.MetadataRequest:
		return m.metadata(request)
	case *kmsg.ListOffsetsRequest:
		return m.listOffsets(request)
	case *kmsg.InitProducerIDRequest:
		m.producers++
		return &kmsg.InitProducerIDResponse{ProducerID: m.producers}
	case *kmsg.CreateTopicsRequest:
		topic := request.Topics[0]
		m.topic, m.logs, m.configs = topic.Topic, make([][]batch.Batch, topic.NumPartitions), map[string]string{}
		for _, config := range topic.Configs {
			m.configs[config.Name] = *config.Value
		}
		return &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic}}}
	case *kmsg.DeleteTopicsRequest:
		if request.TopicNames[0] == m.topic {
			m.topic = ""
		}
		return &kmsg.DeleteTopicsResponse{Topics: []kmsg.DeleteTopicsResponseTopic{{Topic: &request.TopicNames[0]}}}
	}
	versions := kmsg.NewPtrApiVersionsResponse()
	for key, version := range map[kmsg.Key]int16{
		kmsg.ApiVersions: 3, kmsg.Metadata: 7, kmsg.ListOffsets: 4, kmsg.InitProducerID: 1, kmsg.CreateTopics: 4, kmsg.DeleteTopics: 3,
	} {
		versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
	}
	return versions
}

func (m *mock) metadata(request *kmsg.MetadataRequest) kmsg.Response {
	response := &kmsg.MetadataResponse{}
	for node, port := range m.ports {
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(node), Host: "127.0.0.1", Port: port})
	}
	for _, asked := range request.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: asked.Topic}
		if m.lookups++; m.unknownTo != nil && m.unknownTo(m.lookups) {
			topic.ErrorCode = kerr.UnknownTopicOrPartition.Code
			response.Topics = append(response.Topics, topic)
			continue
		}
		for i := range m.logs {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: int32(i % len(m.ports))})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (m *mock) listOffsets(request *kmsg.ListOffsetsRequest) kmsg.Response {
	if len(request.Topics) == 0 { // The client was told of no partitions.
		return &kmsg.ListOffsetsResponse{}
	}
	topic := kmsg.ListOffsetsResponseTopic{Topic: m.topic}
	for _, asked := range request.Topics[0].Partitions {
		answer := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition}
		if asked.Timestamp == -1 {
			answer.Offset = m.end(asked.Partition)
		}
		topic.Partitions = append(topic.Partitions, answer)
	}
	return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{topic}}
}

func (m *mock) end(partition int32) int64 {
	log := m.logs[partition]
	if len(log) == 0 {
		return 0
	}
	return log[len(log)-1].LastOffset() + 1
}

func (m *mock) produce(node int, request *kmsg.ProduceRequest) kmsg.Response {
	var code int16
	if m.produces++; m.onProduce != nil {
		code = m.onProduce(m.produces)
	}
	topic := kmsg.ProduceResponseTopic{Topic: m.topic}
	for _, sent := range request.Topics[0].Partitions {
		rules := batch.Rules{MaxBytes: 1048588, MaxDecompressedBytes: 1 << 30, Now: time.Now().UnixMilli(), MaxBeforeMs: 1e6, MaxAfterMs: 1e6}
		b, err := batch.Validate(sent.Records, &rules, 0)
		if err != nil || request.Acks != -1 || b.ProducerID() < 0 || int(sent.Partition)%len(m.ports) != node {
			m.t.Errorf("bad produce to partition %d on node %d, with acks %d: %v", sent.Partition, node, request.Acks, err)
			continue
		}
		kept := []batch.Batch{b}
		if sent.Partition == 0 && m.store != nil {
			m.batches++
			kept = m.store(m.batches, b)
		}
		for _, b := range kept {
			b = slices.Clone(b)
			b.SetBaseOffset(m.end(sent.Partition))
			m.logs[sent.Partition] = append(m.logs[sent.Partition], b)
		}
		topic.Partitions = append(topic.Partitions, kmsg.ProduceResponseTopicPartition{Partition: sent.Partition, ErrorCode: code})
	}
	return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{topic}}
}

func (m *mock) fetch(request *kmsg.FetchRequest) kmsg.Response {
	id, session := request.SessionID, m.sessions[request.SessionID]
	switch {
	case request.SessionEpoch == closingEpoch:
		delete(m.sessions, id)
		return &kmsg.FetchResponse{}
	case request.SessionEpoch == openingEpoch:
		m.fullFetches++
		session = &mockSession{offsets: map[int32]int64{}}
		if !m.noSessions {
			m.opened++
			id, m.sessions[m.opened] = m.opened, session
		}
	case session == nil || session.epoch != request.SessionEpoch:
		m.t.Errorf("fetch in session %d with epoch %d", id, request.SessionEpoch)
		return &kmsg.FetchResponse{ErrorCode: kerr.UnknownServerError.Code}
	case session.epoch == m.forgetEvery:
		delete(m.sessions, id)
		return &kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}
	}
	session.epoch++
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			session.offsets[asked.Partition] = asked.FetchOffset
		}
	}
	topic := kmsg.FetchResponseTopic{Topic: m.topic}
	for _, partition := range slices.Sorted(maps.Keys(session.offsets)) {
		if records := m.read(partition, session.offsets[partition]); len(records) > 0 {
			topic.Partitions = append(topic.Partitions,
				kmsg.FetchResponseTopicPartition{Partition: partition, HighWatermark: m.end(partition), RecordBatches: records})
		}
	}
	if len(topic.Partitions) == 0 { // In place of a long poll.
		m.mu.Unlock()
		time.Sleep(time.Millisecond)
		m.mu.Lock()
	}
	return &kmsg.FetchResponse{SessionID: id, Topics: []kmsg.FetchResponseTopic{topic}}
}

// read returns up to three whole batches, and most of a fourth.
func (m *mock) read(partition int32, offset int64) (records []byte) {
	log := m.logs[partition]
	first, _ := slices.BinarySearchFunc(log, offset, func(b batch.Batch, offset int64) int { return int(b.LastOffset() - offset) })
	for i, b := range log[first:] {
		if i == 3 {
			return append(records, b[:len(b)-1]...)
		}
		records = append(records, b...)
	}
	return records
}
