package metadata

import "errors"

// Reasons to refuse a command, or one item of it. They come wrapped with the particulars.
var (
	ErrInvalidName          = errors.New("invalid topic name")
	ErrReservedName         = errors.New("the topic name is reserved")
	ErrTopicExists          = errors.New("the topic already exists")
	ErrUnknownTopicID       = errors.New("no topic has this id")
	ErrInvalidAssignment    = errors.New("invalid replica assignment")
	ErrLimit                = errors.New("limit exceeded")
	ErrOtherCluster         = errors.New("the node belongs to another cluster")
	ErrUnknownPartition     = errors.New("no such partition")
	ErrUnknownNode          = errors.New("no such node is registered")
	ErrNodeInUse            = errors.New("the node id is in use")
	ErrSuperseded           = errors.New("that start of the node is over")
	ErrElectionNotNeeded    = errors.New("the partition needs no election")
	ErrPreferredUnavailable = errors.New("the preferred replica cannot lead")
	ErrNoReplicaAvailable   = errors.New("none of the partition's replicas is on a running node")
	ErrNoReassignment       = errors.New("the partition is not being reassigned")
	// ErrStale means that the state has moved on since the command was decided. Decide it again.
	ErrStale = errors.New("the command is out of date")
)

// Reasons why stored bytes cannot be read.
var (
	ErrDamaged     = errors.New("damaged")
	ErrNewerFormat = errors.New("written by a newer release")
)
