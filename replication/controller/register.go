package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"penstock/replication/metadata"
)

// Reasons to refuse a registration, besides [metadata.ErrOtherCluster].
var (
	ErrMetadataMissing  = errors.New("the metadata is missing")
	ErrDirectoryMissing = errors.New("a log directory is missing")
)

// Registration is what a node says of itself when it starts.
type Registration struct {
	Node metadata.Node // Its Epoch is ignored.
	// ClusterID is the one in the node's log directories, or empty if they are all new.
	ClusterID string
	// AcceptLoss lets a node that has no peers to refill from go on without a directory that it used to have.
	AcceptLoss bool
}

// Register records this start of the node, and founds the cluster if there is none. Call it once. The node is then
// fenced. Only when that has been applied is the image known to be current, so only then is anything published.
func (c *Controller) Register(ctx context.Context, r Registration) (metadata.Member, error) {
	// If this node's disk was replaced, its last start may not have been fenced yet.
	patience := time.Now().Add(3 * c.options.Lease)
	err := c.commitOne(ctx, r.decide)
	if r.ClusterID == "" && errors.Is(err, metadata.ErrOtherCluster) { // Another node has just founded the cluster.
		err = c.commitOne(ctx, r.decide)
	}
	for errors.Is(err, metadata.ErrNodeInUse) && time.Now().Before(patience) && sleep(ctx, c.options.Lease/ticksPerLease) {
		err = c.commitOne(ctx, r.decide)
	}
	if err != nil {
		return metadata.Member{}, err
	}
	n := c.log.Image().Node(r.Node.ID)
	if n == nil || !slices.Equal(n.Directories, r.Node.Directories) {
		return metadata.Member{}, fmt.Errorf("%w: another process has just registered as node %d", metadata.ErrNodeInUse, r.Node.ID)
	}
	c.beginPublishing()
	return n.Member(), nil
}

func (r Registration) decide(image *metadata.Image) (metadata.Command, error) {
	command := metadata.RegisterNode{ClusterID: image.ClusterID(), Node: r.Node}
	switch {
	case command.ClusterID == "" && r.ClusterID != "":
		return nil, fmt.Errorf("%w: the log directories belong to cluster %s, but the metadata directory is new; "+
			"restore it or point metadata.log.dir at it, or give log.dirs empty directories to start afresh",
			ErrMetadataMissing, r.ClusterID)
	case command.ClusterID == "":
		command.ClusterID = metadata.FormatID(newID())
	case r.ClusterID != "" && r.ClusterID != command.ClusterID:
		return nil, fmt.Errorf("%w: its log directories are those of cluster %s, and the metadata is that of %s; "+
			"check log.dirs and metadata.log.dir", metadata.ErrOtherCluster, r.ClusterID, command.ClusterID)
	}

	command.Node.Epoch = 0
	if previous := image.Node(r.Node.ID); previous != nil {
		command.Node.Epoch = previous.Epoch
		for _, id := range previous.Served.Directories {
			if len(image.Nodes()) == 1 && !r.AcceptLoss && !slices.Contains(r.Node.Directories, id) {
				return nil, fmt.Errorf("%w: node %d last ran with the directory %s, which is not among log.dirs; "+
					"mount it or add it back, or set penstock.recovery.accept.loss=true to go on without its records",
					ErrDirectoryMissing, r.Node.ID, id)
			}
		}
	}
	return command, nil
}
