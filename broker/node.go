// Package broker wires the engine, the metadata and the network into a node, which a program may embed.
package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"penstock/broker/api"
	"penstock/broker/config"
	"penstock/net/loop"
)

// Node is a running broker.
type Node struct {
	config *config.Config
	logger *slog.Logger
	addr   netip.AddrPort

	failed  chan error
	closing chan struct{}
	closers []func() error // In the order of opening.
	close   func() error
}

// Start opens a node's directories, formatting those that are empty, and returns once the node serves clients.
func Start(cfg *config.Config, logger *slog.Logger) (*Node, error) {
	n := &Node{config: cfg, logger: logger, failed: make(chan error, 1), closing: make(chan struct{})}
	n.close = sync.OnceValue(n.closeParts)
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Addr is an address at which this machine reaches the first client listener.
func (n *Node) Addr() string {
	if n.addr.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), n.addr.Port()).String()
	}
	return n.addr.String()
}

// Failed gets a value when the node can no longer serve, having lost its metadata or all its logs. Close it then.
func (n *Node) Failed() <-chan error { return n.failed }

// Close stops the node cleanly. Later calls give the result of the first.
func (n *Node) Close() error { return n.close() }

func (n *Node) start() error {
	began := time.Now()
	limits, err := n.findLimits()
	if err != nil {
		return err
	}
	layout, err := n.claimDirectories()
	if err != nil {
		return err
	}
	n.warnOfWeakerPromises()
	state, err := n.openState(layout, limits)
	if err != nil {
		return err
	}
	if err := n.listen(state, limits); err != nil {
		return err
	}
	n.logger.Info("serving", "address", n.Addr(), "node", n.config.NodeID, "cluster", state.Controller.Image().ClusterID(),
		"directories", n.config.LogDirs, "loops", n.config.Network.Loops, "max_connections", limits.connections,
		"took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (n *Node) warnOfWeakerPromises() {
	if !n.config.Storage.Sync {
		n.logger.Warn("penstock.sync is false, so a loss of power can lose acknowledged records")
	}
	if n.config.Storage.AcceptLoss {
		n.logger.Warn("penstock.recovery.accept.loss is true, so damaged or missing data is given up; remove it after this start")
	}
}

// listen comes last, since scripts take an open port to mean that the node serves.
func (n *Node) listen(state api.Options, limits limits) error {
	loops, err := loop.Start(n.loopOptions(limits))
	if err != nil {
		return fmt.Errorf("cannot start the event loops: %w", err)
	}
	server := api.New(state)
	n.onClose(func() error {
		server.Close()
		return loops.Close()
	})
	for i, listener := range n.config.Listeners {
		bound, err := loops.Listen(listener.Address(), server.Accept(listener.Name))
		if err != nil {
			return fmt.Errorf("cannot open listener %s: %w; free the port, or give another address in listeners", listener.Name, err)
		}
		if i == 0 {
			n.addr = bound
		}
		n.warnIfOpen(listener.Name, bound)
	}
	return nil
}

func (n *Node) warnIfOpen(listener string, bound netip.AddrPort) {
	if !bound.Addr().IsLoopback() {
		n.logger.Warn("this port is open beyond this machine with no authentication: whoever reaches it may read, write and delete",
			"listener", listener, "address", bound)
	}
}

// watch passes on the failure of a part, unless another's is waiting already.
func (n *Node) watch(part <-chan error) {
	go func() {
		select {
		case err := <-part:
			select {
			case n.failed <- err:
			default:
			}
		case <-n.closing:
		}
	}()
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
