package controller

import (
	"context"

	"penstock/replication/metadata"
)

// producerIDBlock is how many ids one entry of the log reserves.
const producerIDBlock = 1000

// producerIDs is what is left of this node's block. It is never stored: a restart abandons it, so no id is reused.
type producerIDs struct {
	turn      chan struct{} // A lock whose wait can be cancelled. It guards the rest.
	next, end int64
}

// NewProducerID returns an id that the cluster has never given out, and never will again.
func (c *Controller) NewProducerID(ctx context.Context) (int64, error) {
	ids := &c.producerIDs
	select {
	case ids.turn <- struct{}{}:
		defer func() { <-ids.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if ids.next == ids.end {
		var block metadata.ReserveProducerIDs
		err := c.commitOne(ctx, func(image *metadata.Image) (metadata.Command, error) {
			first := image.NextProducerID()
			block = metadata.ReserveProducerIDs{First: first, End: first + producerIDBlock}
			return block, nil
		})
		if err != nil {
			return 0, err
		}
		ids.next, ids.end = block.First, block.End
	}
	ids.next++
	return ids.next - 1, nil
}
