package replica

import "penstock/replication/metadata"

// NoEpoch stands for a leader epoch that is not known, or for that of an empty log.
const NoEpoch = -1

// Request asks a leader for all that follows the end of a follower's log.
type Request struct {
	// Subscription names the request, and all that is said in answer. A follower's numbers rise within a node epoch.
	Subscription uint64
	Partition    metadata.PartitionID
	LeaderEpoch  int32

	LastEpoch int32 // That of the record before End.
	End       int64
	Progress
}

// Progress is what a follower has on disk.
type Progress struct{ Start, Durable int64 }

// Marks go with each run of records from the leader, and alone when they change.
type Marks struct{ Start, High int64 }

// Verdict is a leader's answer to a [Request].
type Verdict struct {
	Kind      VerdictKind
	Epoch     int32
	Offset    int64
	Producers []byte
}

// VerdictKind says what a follower must do. All but Accepted end the subscription.
type VerdictKind uint8

const (
	// Accepted is not sent: records are.
	Accepted VerdictKind = iota
	// Refused means that the two nodes do not agree on the partition's state. Ask again.
	Refused
	// Diverged gives the leader's latest Epoch that is not above the follower's last, and the Offset where it ends.
	Diverged
	// Restart means that the logs no longer overlap. Begin again at Offset, with the Producers as of there.
	Restart
)
