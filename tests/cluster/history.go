package cluster

// A History is all that the clients of one topic did and saw.
type History struct {
	Sends  []Send   // Each producer's are in the order in which it sent them.
	Polls  []Poll   // Each consumer's are in the order in which it got them. Consumers begin at offset 0.
	Latest []Latest // Each node's are in the order in which it answered.
	// Replicas holds what each partition's replicas served in the end, when all was mended and the load had stopped.
	Replicas []Replica
}

// A Value is the content of a record. No two sends have the same.
type Value string

// Outcome is what a producer learnt of a send.
type Outcome string

// A send that is OK must be stored, and one that Failed must not. None may be stored twice.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
)

// A Send is one record given to a producer, with acks=all.
type Send struct {
	Producer  int
	Partition int32
	Value     Value
	Outcome   Outcome
	Offset    int64  // If it is OK.
	Cause     string `json:",omitempty"` // If it is not.
}

// A Poll is one record handed to a consumer.
type Poll struct {
	Consumer  int
	Partition int32
	Offset    int64
	Value     Value
}

// Latest is a leader's answer to the question where a partition ends.
type Latest struct {
	Node, Partition, LeaderEpoch int32
	Offset                       int64
}

// A Replica is one node's copy of a partition. A value's index is its offset: these topics have no gaps.
type Replica struct {
	Node, Partition int32
	Values          []Value
}
