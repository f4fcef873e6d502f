package controller

import (
	"context"
	"fmt"

	"penstock/replication/metadata"
)

// ConfigEdit changes what is set on a topic or, if Topic is empty, on a node or on [metadata.AllNodes].
type ConfigEdit struct {
	Topic string
	Node  int32
	// Edit returns the checked configs that take the place of current, which it must not change. It may be called again.
	Edit func(current map[string]string) (map[string]string, error)
}

// AlterConfigs reports on each edit in order.
func (c *Controller) AlterConfigs(ctx context.Context, edits []ConfigEdit, dryRun bool) []error {
	return request[ConfigEdit, metadata.ConfigChange]{specs: edits, plan: planEdit, dryRun: dryRun,
		command: func(changes []metadata.ConfigChange) metadata.Command { return metadata.SetConfigs{Changes: changes} },
	}.commit(ctx, c)
}

func planEdit(image *metadata.Image, e ConfigEdit) (change metadata.ConfigChange, err error) {
	change = metadata.ConfigChange{Node: e.Node, Before: image.NodeConfigs(e.Node)}
	if e.Topic != "" {
		t := image.Topic(e.Topic)
		if t == nil {
			return change, fmt.Errorf("%w: %s", ErrUnknownTopic, e.Topic)
		}
		change = metadata.ConfigChange{Topic: t.ID, Before: t.Configs}
	}
	change.After, err = e.Edit(change.Before)
	return change, err
}
