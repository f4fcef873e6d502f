// Package broker wires the engine, the metadata and the network into a node, which a program may embed.
package broker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"penstock/broker/config"
	"penstock/engine"
	"penstock/replication"
	"penstock/replication/controller"
	"penstock/replication/metadata"
	"penstock/replication/quorum"
)

// Node is a running broker, a controller, or both.
type Node struct {
	config *config.Config // As it was loaded. The feed has it with the dynamic configs.
	logger *slog.Logger

	// The start sets these in order, and nothing changes them after it.
	limits     limits
	layout     *layout
	ports      ports
	quorum     *quorum.Quorum
	feed       *feed
	controller *controller.Controller
	engine     *engine.Engine // Nil, like the next two, on a node that is only a controller.
	self       metadata.Member
	replicas   *replication.Manager

	failed  chan error
	closing chan struct{}
	closers []func() error // In the order of opening.
	close   func() error
}

// Start opens a node's directories, formatting those that are empty, and returns once the node serves. It waits for a
// majority of the controllers until ctx is done. After it has returned, ctx means nothing.
func Start(ctx context.Context, cfg *config.Config, logger *slog.Logger) (*Node, error) {
	n := &Node{config: cfg, logger: logger, failed: make(chan error, 1), closing: make(chan struct{})}
	n.close = sync.OnceValue(n.closeParts)
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Addr is an address at which this machine reaches the first client listener, or else the first controller listener.
func (n *Node) Addr() string { return slices.Concat(n.ports.clients, n.ports.controllers)[0].local() }

// Failed gets a value when the node can no longer serve, having lost its metadata, all its logs or its id. Close it then.
func (n *Node) Failed() <-chan error { return n.failed }

// Close hands the node's leaderships over, and stops it cleanly. Later calls give the result of the first.
func (n *Node) Close() error { return n.close() }

func (n *Node) start(ctx context.Context) (err error) {
	began := time.Now()
	if n.limits, err = n.findLimits(); err != nil {
		return err
	}
	if n.layout, err = n.claimDirectories(); err != nil {
		return err
	}
	if err := n.reservePorts(); err != nil {
		return err
	}
	n.warnOfWeakerPromises()
	if n.config.Broker {
		err = n.startBroker(ctx)
	} else {
		err = n.startController(ctx)
	}
	if err != nil {
		return err
	}
	n.logger.Info("serving", "address", n.Addr(), "node", n.config.NodeID, "cluster", n.controller.Image().ClusterID(),
		"directories", n.layout.paths(), "loops", n.config.Network.Loops, "max_connections", n.limits.connections,
		"took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (n *Node) startBroker(ctx context.Context) error {
	if err := n.recoverAndRegister(ctx); err != nil {
		return err
	}
	if err := n.vouch(ctx); err != nil {
		return err
	}
	if err := n.awaitVote(ctx); err != nil {
		return err
	}
	n.startReplicas()
	n.quorum.Announce(n.self)
	if err := n.controller.SetState(ctx, n.self, metadata.Active); err != nil {
		return err
	}
	// This comes last, since scripts take an open port to mean that the node serves.
	err := n.listenForClients()
	n.onClose(n.handOver)
	n.stayActive()
	return err
}

func (n *Node) warnOfWeakerPromises() {
	if !n.config.Storage.Sync {
		n.logger.Warn("penstock.sync is false, so a loss of power can lose acknowledged records")
	}
	if n.config.Storage.AcceptLoss {
		n.logger.Warn("penstock.recovery.accept.loss is true, so damaged or missing data is given up; remove it after this start")
	}
}

// watch passes on the failure of a part.
func (n *Node) watch(part <-chan error) {
	go func() {
		select {
		case err := <-part:
			n.fail(err)
		case <-n.closing:
		}
	}()
}

// fail reports a failure, unless another is waiting already.
func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// background runs a job until its turn comes to be closed.
func (n *Node) background(job func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	n.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

func (n *Node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

func (n *Node) closeParts() error {
	close(n.closing)
	var errs []error
	for _, closer := range slices.Backward(n.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
