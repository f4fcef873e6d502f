package wire

import "errors"

// The first versions of Fetch that have each feature. Version 4 is the oldest that we speak.
const (
	fetchLogStartFrom     = 5
	fetchSessionsFrom     = 7
	fetchLeaderEpochFrom  = 9
	fetchRackFrom         = 11
	fetchLastEpochFrom    = 12
	fetchTopicIDsFrom     = 13
	fetchReplicaStateFrom = 15
	FetchHintFrom         = 16 // The field is older, but Kafka fills it only with the endpoints beside it.
)

const (
	// MaxFetchEntries bounds the topics, and apart from them the partitions, that one Fetch may list, repeated and
	// forgotten ones included. It bounds the time that a loop spends on the request.
	MaxFetchEntries = 1 << 17

	// maxTopicNameLen is Kafka's limit. A session stores the names that it is given, and a response may repeat one for
	// each partition, so a longer name is not merely unknown.
	maxTopicNameLen = 249

	replicaStateTag = 1
)

// Session epochs with a meaning of their own. Both close the session that the request names.
const (
	OpenSession = 0
	NoSession   = -1
)

// The ways in which only a Fetch can be malformed.
var (
	ErrIsolation = errors.New("the isolation level is neither read_uncommitted (0) nor read_committed (1)")
	ErrTopicName = errors.New("a topic name is longer than 249 bytes")
)

// FetchRequest is a Fetch that has been checked from end to end. Its lists stay in the frame and are decoded as they
// are walked, so a request of any size needs no memory.
type FetchRequest struct {
	ReplicaID     int32 // Negative for a consumer.
	MaxWaitMs     int32
	MinBytes      int32
	MaxBytes      int32
	ReadCommitted bool
	SessionID     int32
	SessionEpoch  int32
	Rack          []byte // The client's, which may be empty.
	Listed        int    // How many times Partitions yields.

	version           int16
	topics, forgotten Reader // Each at the start of its list.
}

// FetchTopic names a topic: by ID from version 13, and by Name before that.
type FetchTopic struct {
	Name []byte
	ID   [16]byte
}

// FetchPartition says where to read in a partition. An epoch that the client did not give is -1.
type FetchPartition struct {
	Index              int32
	CurrentLeaderEpoch int32
	Offset             int64
	LastFetchedEpoch   int32
	MaxBytes           int32
}

// ParseFetch checks the body of a Fetch, which the result borrows.
func ParseFetch(h Header, body []byte) (FetchRequest, error) {
	r := NewReader(body, h.Flexible)
	f := FetchRequest{version: h.Version, ReplicaID: -1, SessionEpoch: NoSession}
	if f.version < fetchReplicaStateFrom {
		f.ReplicaID = r.Int32()
	}
	f.MaxWaitMs, f.MinBytes, f.MaxBytes = r.Int32(), r.Int32(), r.Int32()
	isolation := r.Int8()
	if isolation != 0 && isolation != 1 {
		r.Fail(ErrIsolation)
	}
	f.ReadCommitted = isolation == 1
	if f.version >= fetchSessionsFrom {
		f.SessionID, f.SessionEpoch = r.Int32(), r.Int32()
	}
	f.topics = r
	f.Listed = f.walk(&r, func(FetchTopic) { f.partition(&r) })
	if f.version >= fetchSessionsFrom {
		f.forgotten = r
		f.walk(&r, func(FetchTopic) { r.Int32() })
	}
	if f.version >= fetchRackFrom {
		f.Rack = r.String()
	}
	f.readTags(&r)
	return f, r.Err()
}

// UsesTopicIDs reports whether topics are named by ID.
func (f *FetchRequest) UsesTopicIDs() bool { return f.version >= fetchTopicIDsFrom }

// KnowsFollowers reports whether the client understands that a replica other than the leader may serve it.
func (f *FetchRequest) KnowsFollowers() bool { return f.version >= fetchRackFrom }

// Partitions calls visit for each partition to read, in the request's order and as often as it is listed.
func (f *FetchRequest) Partitions(visit func(FetchTopic, FetchPartition)) {
	r := f.topics
	f.walk(&r, func(t FetchTopic) { visit(t, f.partition(&r)) })
}

// Forgotten calls visit for each partition to drop from the session. Versions without sessions have none.
func (f *FetchRequest) Forgotten(visit func(topic FetchTopic, index int32)) {
	r := f.forgotten
	f.walk(&r, func(t FetchTopic) { visit(t, r.Int32()) })
}

// walk reads a list of topics, leaves each partition for readPartition to consume, and counts the partitions.
func (f *FetchRequest) walk(r *Reader, readPartition func(FetchTopic)) (partitions int) {
	topics := r.ArrayLen(1)
	if topics > MaxFetchEntries {
		r.Fail(ErrTooMany)
	}
	for ; topics > 0 && r.Err() == nil; topics-- {
		topic := f.topic(r)
		n := r.ArrayLen(4)
		if partitions += n; partitions > MaxFetchEntries {
			r.Fail(ErrTooMany)
		}
		for ; n > 0 && r.Err() == nil; n-- {
			readPartition(topic)
		}
		r.SkipTags()
	}
	return partitions
}

func (f *FetchRequest) topic(r *Reader) FetchTopic {
	if f.UsesTopicIDs() {
		return FetchTopic{ID: r.UUID()}
	}
	name := r.String()
	if len(name) > maxTopicNameLen {
		r.Fail(ErrTopicName)
	}
	return FetchTopic{Name: name}
}

func (f *FetchRequest) partition(r *Reader) FetchPartition {
	p := FetchPartition{Index: r.Int32(), CurrentLeaderEpoch: -1, LastFetchedEpoch: -1}
	if f.version >= fetchLeaderEpochFrom {
		p.CurrentLeaderEpoch = r.Int32()
	}
	p.Offset = r.Int64()
	if f.version >= fetchLastEpochFrom {
		p.LastFetchedEpoch = r.Int32()
	}
	if f.version >= fetchLogStartFrom {
		r.Int64() // A follower's own log start.
	}
	p.MaxBytes = r.Int32()
	r.SkipTags()
	return p
}

// readTags reads the tags that end the request, where later versions keep the replica id.
func (f *FetchRequest) readTags(r *Reader) {
	for n := r.TagCount(); n > 0 && r.Err() == nil; n-- {
		tag, value := r.Tag()
		if tag != replicaStateTag || f.version < fetchReplicaStateFrom {
			continue
		}
		state := NewReader(value, true)
		f.ReplicaID = state.Int32()
		if err := state.Err(); err != nil {
			r.Fail(err)
		}
	}
}
