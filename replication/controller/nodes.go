package controller

import (
	"context"
	"fmt"
	"slices"

	"penstock/replication/metadata"
)

// Disown records which of a node's replicas may have lost data. Call it between Register and the first activation.
func (c *Controller) Disown(ctx context.Context, who metadata.Member, replicas []metadata.Disowned) error {
	for some := range slices.Chunk(replicas, MaxPerRequest) {
		if err := c.commitOwn(ctx, metadata.DisownReplicas{From: who, Replicas: some}); err != nil {
			return err
		}
	}
	return nil
}

// SetState activates, stops or fences one start of a node, and returns once OnChange has seen that.
func (c *Controller) SetState(ctx context.Context, who metadata.Member, state metadata.NodeState) error {
	return c.commitOwn(ctx, metadata.SetNodeStates{State: state, Nodes: []metadata.Member{who}})
}

// commitOwn commits a command that has one verdict.
func (c *Controller) commitOwn(ctx context.Context, command metadata.Command) error {
	verdicts, err := c.propose(ctx, command)
	if err != nil {
		return err
	}
	c.publish()
	return verdicts[0]
}

// Submit proposes a command whose sender learns the outcome from the image.
func (c *Controller) Submit(ctx context.Context, command metadata.Command) error {
	_, err := c.propose(ctx, command)
	return err
}

// Unregister forgets a node that is not running.
func (c *Controller) Unregister(ctx context.Context, id int32) error {
	defer c.publish()
	return c.commitOne(ctx, func(image *metadata.Image) (metadata.Command, error) {
		if n := image.Node(id); n != nil {
			return metadata.UnregisterNode{Node: n.Member()}, nil
		}
		return nil, fmt.Errorf("%w: %d", metadata.ErrUnknownNode, id)
	})
}
