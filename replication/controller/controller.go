// Package controller decides how the cluster's metadata changes.
//
// A decision is made from an image and becomes a command. Whether it still holds is judged when the command is
// applied, so any node may decide, with no lock. Only the watch over the nodes runs on Raft's leader alone.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// Log is the replicated log of commands. [quorum.Quorum] is one, and documents the methods.
type Log interface {
	Image() *metadata.Image
	Watch(changed func())
	CatchUp(ctx context.Context) (*metadata.Image, error)
	Propose(ctx context.Context, c metadata.Command) ([]error, error)
}

// Options configure a controller.
type Options struct {
	// MaxPartitions bounds the partitions of all topics together.
	MaxPartitions int
	// OnChange is given newer and newer images, one call at a time, from this start's registration on. It may miss
	// images, but it has seen a change before [Controller.Image] shows it and before the call that made it returns.
	OnChange func(*metadata.Image)

	// The rest is for [Controller.Govern].
	Lease             time.Duration // How long a node may be silent.
	RebalanceInterval time.Duration // Zero leaves leadership where it is.
	// Refuses dials a node, and reports whether that was refused: its process is then gone.
	Refuses func(context.Context, *metadata.Node) bool
	Logger  *slog.Logger
}

// Controller changes the metadata. Its methods may be called concurrently, once Register or Observe has succeeded.
// After an error from the log or the context, a change may have been made all the same.
type Controller struct {
	log     Log
	options Options

	current    atomic.Bool // The log has shown this start a current image. Before that it may be replaying history.
	publishing sync.Mutex
	published  atomic.Pointer[metadata.Image]

	producerIDs producerIDs
}

// New returns a controller whose image is empty until [Controller.Register] has succeeded.
func New(log Log, options Options) *Controller {
	c := &Controller{log: log, options: options, producerIDs: producerIDs{turn: make(chan struct{}, 1)}}
	c.published.Store(metadata.Empty())
	return c
}

// Image returns the latest image that OnChange has finished with. It takes no lock.
func (c *Controller) Image() *metadata.Image { return c.published.Load() }

// publish brings OnChange and Image up to date. Callers that wait here together share one call of OnChange.
func (c *Controller) publish() {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	if image := c.log.Image(); c.current.Load() && image != c.published.Load() {
		c.options.OnChange(image)
		c.published.Store(image)
	}
}

// Observe takes the place of Register on a node that is only a controller.
func (c *Controller) Observe(ctx context.Context) error {
	_, err := c.log.CatchUp(ctx)
	if err == nil {
		c.beginPublishing()
	}
	return err
}

func (c *Controller) beginPublishing() {
	c.current.Store(true)
	c.publish()
	c.log.Watch(c.publish) // For changes that no caller waits for.
}

// propose repeats a command while the controller changes, which is safe because a command may be applied twice.
func (c *Controller) propose(ctx context.Context, command metadata.Command) ([]error, error) {
	for {
		verdicts, err := c.log.Propose(ctx, command)
		if !errors.Is(err, quorum.ErrNotLeader) {
			return verdicts, err
		}
		if _, err := c.log.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
}

// decision makes a command from an image. It may be called more than once.
type decision func(*metadata.Image) (metadata.Command, error)

// commit has a command decided from an up-to-date image, and returns the verdicts on it. It decides again if the
// leader changed or the command came too late, which is safe because a command may be applied twice.
func (c *Controller) commit(ctx context.Context, decide decision) ([]error, error) {
	for ctx.Err() == nil {
		image, err := c.log.CatchUp(ctx)
		if err != nil {
			return nil, err
		}
		command, err := decide(image)
		if err != nil {
			return nil, err
		}
		// What would change nothing stays out of the log: clients create the same topic over and over.
		if next, verdicts := image.Apply(command); next == image {
			return verdicts, nil
		}
		verdicts, err := c.log.Propose(ctx, command)
		if !errors.Is(err, quorum.ErrNotLeader) && !slices.ContainsFunc(verdicts, isStale) {
			return verdicts, err
		}
	}
	return nil, ctx.Err()
}

// commitOne is commit for a command with one verdict.
func (c *Controller) commitOne(ctx context.Context, decide decision) error {
	verdicts, err := c.commit(ctx, decide)
	if err != nil {
		return err
	}
	return verdicts[0]
}

func isStale(verdict error) bool { return errors.Is(verdict, metadata.ErrStale) }
