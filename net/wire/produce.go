package wire

// The versions of Produce that changed what is in it.
const (
	produceLogStartVersion = 5
	produceMessagesVersion = 8
	ProduceHintVersion     = 10
	ProduceTopicIDVersion  = 13
)

// MaxProduceEntries bounds the topics, and the partitions, of one Produce. An entry takes a few bytes on the wire but
// over a hundred to decode and answer, so the limit on frames alone would allow gigabytes.
const MaxProduceEntries = 100_000

// ProduceRequest is a Produce of version 3 or later. Decoding into it again reuses its memory.
type ProduceRequest struct {
	TransactionalID []byte // Nil if there is none.
	Acks            int16
	TimeoutMs       int32
	Topics          []ProduceTopic
	Partitions      []ProducePartition // Those of all topics, in the request's order.
}

// ProduceTopic names a topic, by ID from ProduceTopicIDVersion on. Its partitions are Partitions[From:To].
type ProduceTopic struct {
	Name     []byte
	ID       [16]byte
	From, To int
}

// ProducePartition holds the bytes sent for one partition, unchecked.
type ProducePartition struct {
	Index   int32
	Records []byte // Nil if null.
}

// Decode reads a whole request, so that nothing is done for one that turns out malformed. p borrows body.
func (p *ProduceRequest) Decode(h Header, body []byte) error {
	const minTopicLen, minPartitionLen = 3, 6

	r := NewReader(body, h.Flexible)
	p.TransactionalID, p.Acks, p.TimeoutMs = r.NullableString(), r.Int16(), r.Int32()
	p.Topics, p.Partitions = p.Topics[:0], p.Partitions[:0]

	topics := r.ArrayLen(minTopicLen)
	if topics > MaxProduceEntries {
		return ErrTooMany
	}
	for ; topics > 0 && r.Err() == nil; topics-- {
		topic := ProduceTopic{From: len(p.Partitions)}
		if h.Version >= ProduceTopicIDVersion {
			topic.ID = r.UUID()
		} else {
			topic.Name = r.String()
		}
		topic.To = topic.From + r.ArrayLen(minPartitionLen)
		if topic.To > MaxProduceEntries {
			return ErrTooMany
		}
		for len(p.Partitions) < topic.To && r.Err() == nil {
			p.Partitions = append(p.Partitions, ProducePartition{Index: r.Int32(), Records: r.NullableBytes()})
			r.SkipTags()
		}
		r.SkipTags()
		p.Topics = append(p.Topics, topic)
	}
	r.SkipTags()
	return r.Err()
}

// ProduceResult answers for one partition.
type ProduceResult struct {
	ErrorCode      int16
	BaseOffset     int64
	LogAppendTime  int64
	LogStartOffset int64
	RecordErrors   []RecordError
	Message        string
	Leader         LeaderHint // Only from ProduceHintVersion on.

	at int // Where AppendResponse wrote ErrorCode.
}

// RecordError says why one record got its batch refused.
type RecordError struct {
	Index   int32
	Message string
}

// AppendResponse appends the whole frame that answers p. results has an entry for each of p.Partitions, and leaders
// for each node that their hints name.
func (p *ProduceRequest) AppendResponse(dst []byte, h Header, results []ProduceResult, leaders []Endpoint) []byte {
	w := Writer{B: BeginResponse(dst, h), Flexible: h.Flexible}
	w.ArrayLen(len(p.Topics))
	for i := range p.Topics {
		topic := &p.Topics[i]
		if h.Version >= ProduceTopicIDVersion {
			w.UUID(topic.ID)
		} else {
			w.StringBytes(topic.Name)
		}
		w.ArrayLen(topic.To - topic.From)
		for j := topic.From; j < topic.To; j++ {
			w.Int32(p.Partitions[j].Index)
			results[j].write(&w, h.Version)
		}
		w.NoTags()
	}
	w.Int32(0) // Throttle time.
	w.endpointTags(leaders)
	EndResponse(w.B[len(dst):], 0)
	return w.B
}

func (r *ProduceResult) write(w *Writer, version int16) {
	r.at = len(w.B)
	w.Int16(r.ErrorCode)
	w.Int64(r.BaseOffset)
	w.Int64(r.LogAppendTime)
	if version >= produceLogStartVersion {
		w.Int64(r.LogStartOffset)
	}
	if version >= produceMessagesVersion {
		w.ArrayLen(len(r.RecordErrors))
		for _, e := range r.RecordErrors {
			w.Int32(e.Index)
			w.Message(e.Message)
			w.NoTags()
		}
		w.Message(r.Message)
	}
	if !r.Leader.Known {
		w.NoTags()
		return
	}
	w.Uvarint(1)
	w.leaderTag(produceLeaderTag, r.Leader)
}

// Place tells where in its buffer AppendResponse wrote r.
func (r *ProduceResult) Place() int { return r.at }

// FailProduceResult turns the success that was written at place into a failure, without moving any other byte.
func FailProduceResult(response []byte, place int, errorCode int16) {
	w := Writer{B: response[:place]}
	w.Int16(errorCode)
	w.Int64(-1) // Base offset.
	w.Int64(-1) // Log append time.
}
