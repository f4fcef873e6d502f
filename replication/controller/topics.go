package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"penstock/replication/metadata"
)

// MaxPerRequest bounds the partitions that one request may create, and the topics that it may delete. It is Kafka's
// figure, and keeps a single entry of the log small.
const MaxPerRequest = 10_000

// ErrUnknownTopic refuses a change to a topic that does not exist.
var ErrUnknownTopic = errors.New("no topic has this name")

// TopicSpec asks for a topic. The controller keeps its map and slices.
type TopicSpec struct {
	Name    string
	Configs map[string]string
	// Replicas lists each partition's nodes. If it is nil, the controller places Partitions and ReplicationFactor.
	Replicas                      [][]int32
	Partitions, ReplicationFactor int
}

// Creation is the outcome for one [TopicSpec]. Topic counts only if Err is nil.
type Creation struct {
	Topic metadata.NewTopic
	Err   error
}

// CreateTopics creates those of the topics that it can, in one entry of the log, and reports on each in order.
// With dryRun it makes every check and no change.
func (c *Controller) CreateTopics(ctx context.Context, specs []TopicSpec, dryRun bool) []Creation {
	results := make([]Creation, len(specs))
	verdicts, err := c.createTopics(ctx, specs, results, dryRun)
	for i := range results {
		switch {
		case err != nil:
			results[i].Err = err
		case results[i].Err == nil:
			results[i].Err, verdicts = verdicts[0], verdicts[1:]
		}
	}
	return results
}

// createTopics fills in results with its plan, and returns the verdicts on those that have no error there.
func (c *Controller) createTopics(
	ctx context.Context, specs []TopicSpec, results []Creation, dryRun bool,
) ([]error, error) {
	if err := checkRequestSize(specs); err != nil {
		return nil, err
	}
	image, err := c.log.CatchUp(ctx)
	if err != nil {
		return nil, err
	}
	// The plan is made once, so that a repeat carries the same ids and is known for one.
	command := metadata.CreateTopics{MaxPartitions: int64(c.options.MaxPartitions)}
	placed := image.PartitionCount()
	for i, spec := range specs {
		results[i] = plan(image, spec, placed)
		if results[i].Err == nil {
			command.Topics = append(command.Topics, results[i].Topic)
			placed += len(results[i].Topic.Replicas)
		}
	}
	if dryRun {
		_, verdicts := image.Apply(command)
		return verdicts, nil
	}
	return c.commitAndPublish(ctx, command)
}

func checkRequestSize(specs []TopicSpec) error {
	total := 0
	for _, spec := range specs {
		if total += max(spec.Partitions, len(spec.Replicas)); total > MaxPerRequest {
			return fmt.Errorf("%w: one request may create %d partitions; split it up", metadata.ErrLimit, MaxPerRequest)
		}
	}
	return nil
}

func plan(image *metadata.Image, spec TopicSpec, placed int) Creation {
	topic := metadata.NewTopic{ID: newID(), Name: spec.Name, Configs: spec.Configs, Replicas: spec.Replicas}
	err := image.CheckNewName(spec.Name)
	if err == nil && topic.Replicas == nil {
		topic.Replicas, err = place(image.Nodes(), spec.Partitions, spec.ReplicationFactor, placed)
	}
	return Creation{Topic: topic, Err: err}
}

// DeleteTopics deletes the topics in one entry of the log, and reports on each in order.
func (c *Controller) DeleteTopics(ctx context.Context, ids []metadata.TopicID) []error {
	if len(ids) > MaxPerRequest {
		err := fmt.Errorf("%w: one request may delete %d topics; split it up", metadata.ErrLimit, MaxPerRequest)
		return slices.Repeat([]error{err}, len(ids))
	}
	verdicts, err := c.commitAndPublish(ctx, metadata.DeleteTopics{IDs: ids})
	if err != nil {
		return slices.Repeat([]error{err}, len(ids))
	}
	return verdicts
}

// commitAndPublish publishes even if the command changed nothing: a client that is told that a topic exists, because
// another has just created it, will use it at once.
func (c *Controller) commitAndPublish(ctx context.Context, command metadata.Command) ([]error, error) {
	verdicts, err := c.commit(ctx, func(*metadata.Image) (metadata.Command, error) { return command, nil })
	if err == nil {
		c.publish()
	}
	return verdicts, err
}
