package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

const (
	reminderInterval = 5 * time.Second
	stepDownTimeout  = time.Second
)

// joinQuorum starts the node's part in the metadata, and returns an image that is current.
func (n *Node) joinQuorum(ctx context.Context) (_ *metadata.Image, err error) {
	if n.quorum, err = quorum.Open(n.quorumOptions()); err != nil {
		return nil, err
	}
	n.onClose(n.quorum.Close)
	n.watch(n.quorum.Failed())
	n.feed = newFeed(n.config)
	n.controller = controller.New(n.quorum, n.controllerOptions())
	if n.config.Controller {
		n.quorum.Lead(n.controller.Govern)
		if err := n.listenAsController(); err != nil {
			return nil, err
		}
		n.onClose(n.stepDown)
	}
	return n.awaitQuorum(ctx)
}

// awaitQuorum has no limit of its own, so that nodes may be started in any order and at any pace.
func (n *Node) awaitQuorum(ctx context.Context) (*metadata.Image, error) {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, reminderInterval)
		image, err := n.quorum.CatchUp(attempt)
		cancel()
		switch {
		case err == nil:
			return image, n.checkCluster(image)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			n.logger.Warn(n.awaited(), "controllers", controllersOf(n.config), "waited", time.Since(began).Round(time.Second))
		case !errors.Is(err, quorum.ErrNotLeader):
			return nil, err
		}
	}
}

func (n *Node) awaited() string {
	switch {
	case n.config.Alone():
		return "waiting for this node's metadata; its disk may be hanging, or voters that were added to it are down"
	case n.layout.cluster == "":
		return "waiting for the controllers: a new cluster needs all of them, and one that has run before needs a majority"
	default:
		return "waiting for a majority of the controllers of cluster " + n.layout.cluster
	}
}

// checkCluster refuses metadata that the directories do not belong with.
func (n *Node) checkCluster(image *metadata.Image) error {
	if ours, theirs := n.layout.cluster, image.ClusterID(); ours != "" && theirs != "" && ours != theirs {
		return fmt.Errorf("%w: its directories are those of cluster %s, and the metadata is that of %s; "+
			"check log.dirs, metadata.log.dir and the list of controllers", metadata.ErrOtherCluster, ours, theirs)
	}
	return nil
}

// startController starts a node that is only a controller. It never registers, and so has no epoch.
func (n *Node) startController(ctx context.Context) error {
	image, err := n.joinQuorum(ctx)
	if err != nil {
		return err
	}
	if n.layout.cluster != "" && image.ClusterID() == "" {
		return fmt.Errorf("%w: this controller was one of cluster %s, but what is in %s is new; restore that folder",
			controller.ErrMetadataMissing, n.layout.cluster, n.layout.metadataPath())
	}
	if err := n.controller.Observe(ctx); err != nil {
		return err
	}
	n.background(n.recordCluster)
	return n.awaitVote(ctx)
}

// awaitVote keeps a voter that has lost its disk from seeming ready, or the next one's might be replaced too soon.
func (n *Node) awaitVote(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if n.quorum.AwaitVote(bounded) != nil && ctx.Err() == nil {
		n.logger.Warn("this controller has no vote yet; check that the others reach its controller listener, and stop none of them until it has")
	}
	return ctx.Err()
}

// recordCluster completes the claim on the directories once the cluster has an id, which its first broker gives it.
func (n *Node) recordCluster(ctx context.Context) {
	for n.feed.image().ClusterID() == "" {
		select {
		case <-n.feed.changed:
		case <-ctx.Done():
			return
		}
	}
	if err := n.checkCluster(n.feed.image()); err != nil {
		n.fail(err)
	} else if err := n.layout.join(n.feed.image().ClusterID()); err != nil {
		n.fail(err)
	}
}

func (n *Node) stepDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), stepDownTimeout)
	defer cancel()
	n.quorum.StepDown(ctx)
	return nil
}
