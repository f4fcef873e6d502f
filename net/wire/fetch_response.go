package wire

const (
	divergingEpochTag = 0
	divergingEpochLen = 4 + 8 + 1 // Epoch, end offset, and no tags of its own.
)

// FetchResult is what a Fetch response says of a partition, apart from the records.
type FetchResult struct {
	HighWatermark int64
	LastStable    int64
	LogStart      int64
	RecordsLen    int
	ErrorCode     int16
	ListAborted   bool // The list of aborted transactions is empty rather than null.

	// Diverged says that the client has read records which the log does not hold. The two agree no further than
	// EpochEnd, where Epoch ends. Only a client that gave a last fetched epoch can be told so.
	Diverged bool
	Epoch    int32
	EpochEnd int64

	// Redirected tells the client to read from ReadReplica instead. Only one that KnowsFollowers can be told so.
	Redirected  bool
	ReadReplica int32

	Leader LeaderHint // Only with an error, and from FetchHintFrom on.
}

// FetchWriter writes the body of a Fetch response in pieces, so that records can be spliced in without a copy:
//
//	Begin { BeginTopic { BeginPartition <records> EndPartition } EndTopic } End
type FetchWriter struct {
	Writer
	version int16
}

// NewFetchWriter returns a writer that appends to dst the answer to the request with header h.
func NewFetchWriter(dst []byte, h Header) FetchWriter {
	return FetchWriter{Writer: Writer{B: dst, Flexible: h.Flexible}, version: h.Version}
}

// Begin writes all that comes before the topics.
func (w *FetchWriter) Begin(errorCode int16, sessionID int32, topics int) {
	w.Int32(0) // Throttle time.
	if w.version >= fetchSessionsFrom {
		w.Int16(errorCode)
		w.Int32(sessionID)
	}
	w.ArrayLen(topics)
}

// BeginTopic writes whichever of name and id the version has.
func (w *FetchWriter) BeginTopic(name string, id [16]byte, partitions int) {
	if w.version >= fetchTopicIDsFrom {
		w.UUID(id)
	} else {
		w.String(name)
	}
	w.ArrayLen(partitions)
}

// BeginPartition writes a partition up to where its r.RecordsLen bytes of records belong.
func (w *FetchWriter) BeginPartition(index int32, r *FetchResult) {
	w.Int32(index)
	w.Int16(r.ErrorCode)
	w.Int64(r.HighWatermark)
	w.Int64(r.LastStable)
	if w.version >= fetchLogStartFrom {
		w.Int64(r.LogStart)
	}
	if r.ListAborted {
		w.ArrayLen(0)
	} else {
		w.ArrayLen(-1)
	}
	if r.Redirected {
		w.Int32(r.ReadReplica)
	} else if w.version >= fetchRackFrom {
		w.Int32(-1)
	}
	w.ArrayLen(r.RecordsLen) // Never null, which librdkafka cannot parse.
}

// EndPartition writes what follows a partition's records.
func (w *FetchWriter) EndPartition(r *FetchResult) {
	switch {
	case r.Leader.Known:
		w.Uvarint(1)
		w.leaderTag(fetchLeaderTag, r.Leader)
	case r.Diverged:
		w.Uvarint(1)
		w.Uvarint(divergingEpochTag)
		w.Uvarint(divergingEpochLen)
		w.Int32(r.Epoch)
		w.Int64(r.EpochEnd)
		w.NoTags()
	default:
		w.NoTags()
	}
}

// EndTopic writes what follows a topic's partitions.
func (w *FetchWriter) EndTopic() { w.NoTags() }

// End writes what follows the topics. leaders has the nodes that the partitions' hints name.
func (w *FetchWriter) End(leaders []Endpoint) { w.endpointTags(leaders) }
