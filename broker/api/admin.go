package api

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/net/wire"
	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// A request waits for the controller for as long as it asks, within these bounds. Some clients ask for no time at all
// and still expect the work to be done, and none may keep a worker for long.
const shortestAdminWait, longestAdminWait = 5 * time.Second, 30 * time.Second

// untimed stands in for the time of a request that names none. It is less than clients wait, so that they hear why.
const untimed = 20_000

func adminContext(c *call, timeoutMs int32) (context.Context, context.CancelFunc) {
	asked := time.Duration(timeoutMs) * time.Millisecond
	return context.WithTimeout(c.ctx, min(max(asked, shortestAdminWait), longestAdminWait))
}

// refusal is an error whose code the handler knows. Its text is the message alone.
type refusal struct {
	kafka   *kerr.Error
	message string
}

func (r refusal) Error() string { return r.message }

// adminErrorCodes maps the controller's refusals to Kafka's codes.
var adminErrorCodes = []struct {
	cause error
	kafka *kerr.Error
}{
	{metadata.ErrInvalidName, kerr.InvalidTopicException},
	{metadata.ErrReservedName, kerr.InvalidRequest},
	{metadata.ErrTopicExists, kerr.TopicAlreadyExists},
	{metadata.ErrUnknownTopicID, kerr.UnknownTopicID},
	{metadata.ErrInvalidAssignment, kerr.InvalidReplicaAssignment},
	{metadata.ErrLimit, kerr.PolicyViolation},
	{metadata.ErrUnknownPartition, kerr.UnknownTopicOrPartition},
	{metadata.ErrUnknownNode, kerr.BrokerIDNotRegistered},
	{metadata.ErrNodeInUse, kerr.InvalidRequest},
	{metadata.ErrSuperseded, kerr.InvalidRequest},
	{metadata.ErrElectionNotNeeded, kerr.ElectionNotNeeded},
	{metadata.ErrPreferredUnavailable, kerr.PreferredLeaderNotAvailable},
	{metadata.ErrNoReplicaAvailable, kerr.EligibleLeadersNotAvailable},
	{metadata.ErrNoReassignment, kerr.NoReassignmentInProgress},
	{quorum.ErrDuplicateVoter, kerr.DuplicateVoter},
	{quorum.ErrVoterNotFound, kerr.VoterNotFound},
	{quorum.ErrBadVoter, kerr.InvalidRequest},
	{controller.ErrUnknownTopic, kerr.UnknownTopicOrPartition},
	{controller.ErrInvalidPartitions, kerr.InvalidPartitions},
	{controller.ErrInvalidReplicationFactor, kerr.InvalidReplicationFactor},
}

// adminError returns the code and the message for the outcome of a change to the metadata.
func adminError(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	// A message may quote the client, and must still fit in a string.
	message := err.Error()
	message = strings.ToValidUTF8(message[:min(len(message), wire.MaxStringLen)], "")
	if r, ok := errors.AsType[refusal](err); ok {
		return r.kafka.Code, &message
	}
	for _, known := range adminErrorCodes {
		if errors.Is(err, known.cause) {
			return known.kafka.Code, &message
		}
	}
	// The controller gave no answer. This code tells the client that the change may have been made all the same.
	message = "no controller answered; check that most of the controllers are running (" + message + ")"
	return kerr.RequestTimedOut.Code, &message
}

// distinct returns the first item for each key, in order, and how often each key occurs.
func distinct[T any, K comparable](items []T, key func(T) K) (firsts []T, counts map[K]int) {
	counts = make(map[K]int, len(items))
	for _, item := range items {
		k := key(item)
		if counts[k]++; counts[k] == 1 {
			firsts = append(firsts, item)
		}
	}
	return firsts, counts
}

// changeEach prepares each item, commits together those that could be prepared, and reports on all in order.
func changeEach[Item, Change any](items []Item, prepare func(Item) (Change, error), commit func([]Change) []error) []error {
	outcomes := make([]error, len(items))
	var changes []Change
	var places []int
	for i, item := range items {
		if change, err := prepare(item); err != nil {
			outcomes[i] = err
		} else {
			changes, places = append(changes, change), append(places, i)
		}
	}
	if len(changes) > 0 {
		for i, outcome := range commit(changes) {
			outcomes[places[i]] = outcome
		}
	}
	return outcomes
}

// currentImage has all that the client may have learnt from another node. With an error, it is the one at hand.
func (s *Server) currentImage(ctx context.Context) (*metadata.Image, error) {
	image, err := s.quorum.CatchUp(ctx)
	if err != nil {
		return s.controller.Image(), err
	}
	return image, nil
}

// namedPartition is a partition as an admin request names it.
type namedPartition struct {
	topic string
	index int32
}

func (p namedPartition) resolve(image *metadata.Image) (metadata.PartitionID, error) {
	t := image.Topic(p.topic)
	if t == nil {
		return metadata.PartitionID{}, controller.ErrUnknownTopic
	}
	if p.index < 0 || int(p.index) >= len(t.Partitions) {
		return metadata.PartitionID{}, metadata.ErrUnknownPartition
	}
	return metadata.PartitionID{Topic: t.ID, Index: p.index}, nil
}
