// Package quorum keeps the metadata log in hashicorp/raft, and turns it into a [metadata.Image] on every node.
//
// Controllers are the members of Raft's group, and its leader is the controller. Every other node, member or observer,
// keeps one control connection to it, which carries heartbeats, forwarded requests and committed commands.
//
// A controller's directory is private to the broker's user, and holds:
//
//	raft.db           the log, the term, the vote and this member's identity, in bbolt
//	snapshot-<index>  the image at that index of the log; the latest two are kept
//	damaged/          files that were found damaged and set aside
//
// The log reaches back to the older snapshot, so either is enough to start from.
package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"penstock/engine/disk"
	"penstock/net/peer"
	"penstock/replication/metadata"
)

// ErrClosed is returned by calls made during or after [Quorum.Close].
var ErrClosed = errors.New("the node is shutting down")

// Quorum is this node's part in the control plane. Its methods may be called concurrently.
type Quorum struct {
	options   Options
	logger    *slog.Logger
	self      identity
	machine   *machine
	consensus *consensus // Nil on an observer.

	route watched[route]  // Nil while there is no way to the controller.
	group watched[string] // As the controller last gave it.
	hints watched[[]string]
	lease lease

	announced atomic.Pointer[metadata.Member]

	// running ends with ErrClosed or with the first failure.
	running context.Context
	stop    context.CancelCauseFunc
	failed  chan error
	failing sync.Once
	workers sync.WaitGroup
	close   func() error
}

// Open loads and checks the directory, and begins to look for the others, without waiting for them. If it lists none,
// an empty directory becomes a group with this node as its only voter. Until [Quorum.CatchUp] has returned, the image
// may be any from the past.
func Open(o Options) (*Quorum, error) {
	o = o.withDefaults()
	q := &Quorum{options: o, logger: o.Logger, self: identity{Node: o.NodeID}, failed: make(chan error, 1)}
	q.running, q.stop = context.WithCancelCause(context.Background())
	q.close = sync.OnceValue(q.shutDown)
	q.machine = newMachine(q.failInDirectory)
	q.lease.began, q.lease.length = time.Now(), o.Lease
	if !o.Controller {
		q.workers.Go(func() { q.stayConnected(q.running) })
	} else if err := q.openConsensus(); err != nil {
		q.stop(err)
		return nil, explain(o.Dir, err)
	}
	return q, nil
}

// Accept decides on a peer's connection for Raft or for control. It is a [peer.Acceptor].
func (q *Quorum) Accept(h peer.Hello) (func(net.Conn), error) {
	switch ours := q.cluster(); {
	case h.Cluster != "" && ours != "" && h.Cluster != ours:
		return nil, fmt.Errorf("%w: node %d is of cluster %s, and node %d of %s",
			metadata.ErrOtherCluster, h.Node, h.Cluster, q.self.Node, ours)
	case q.running.Err() != nil:
		return nil, ErrClosed
	case q.consensus == nil:
		return nil, fmt.Errorf("node %d is not a controller; check process.roles", q.self.Node)
	case h.Purpose == peer.Control:
		return q.consensus.serveControl, nil
	case h.Purpose != peer.Raft:
		return nil, fmt.Errorf("a controller listener takes no %v connection", h.Purpose)
	case h.Target != string(q.self.serverID()):
		// Whoever lost its directory has forgotten its votes and its entries, and must not answer for them.
		return nil, fmt.Errorf("this is the member %s, and not %s", q.self.serverID(), h.Target)
	}
	return q.consensus.serveRaft, nil
}

func (q *Quorum) cluster() string { return cmp.Or(q.options.Cluster, q.Image().ClusterID()) }

// dial returns a link that lasts until ctx ends. patience bounds the dialling, and then the wait for each frame.
func (q *Quorum) dial(ctx context.Context, address string, h peer.Hello, patience time.Duration) (*link, error) {
	dialling, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h.Cluster, h.Node = q.cluster(), q.self.Node
	conn, err := q.options.Dial(dialling, address, h)
	if err != nil {
		return nil, err
	}
	return newLink(ctx, conn, maxFrame, patience), nil
}

// Image returns the latest image that this node has applied.
func (q *Quorum) Image() *metadata.Image { return q.machine.image.Load() }

// Watch has changed called, on a goroutine of its own, after the image changes. Changes made meanwhile lead to one
// more call. No call is in progress once Close has returned. There can be only one watcher.
func (q *Quorum) Watch(changed func()) {
	q.workers.Go(func() {
		for await(q.running, q.machine.changed) {
			changed()
		}
	})
}

// Failed gets a value when the log can no longer be stored or applied, or when the listed controllers turn out to be
// another cluster's. The process must then exit.
func (q *Quorum) Failed() <-chan error { return q.failed }

func (q *Quorum) fail(err error) {
	if q.stop(err); errors.Is(context.Cause(q.running), err) {
		q.failing.Do(func() { q.failed <- err })
	}
}

func (q *Quorum) failInDirectory(err error) { q.fail(explain(q.options.Dir, err)) }

// Close ends every connection, stops Raft and releases the directory. It may be called more than once.
func (q *Quorum) Close() error { return q.close() }

func (q *Quorum) shutDown() error {
	q.stop(ErrClosed)
	defer q.workers.Wait()
	if q.consensus == nil {
		return nil
	}
	return q.consensus.shutDown()
}

// explain adds the place and the remedy to an error from the directory.
func explain(dir string, err error) error {
	var remedy string
	switch {
	case errors.Is(err, metadata.ErrDamaged):
		remedy = "; restore the directory from a copy or, if there are other voters, start the node again. " +
			"The topics' records have not been touched"
	case errors.Is(err, metadata.ErrNewerFormat):
		remedy = "; run that release or a later one"
	case disk.IsFull(err):
		remedy = "; free some space on its volume and start the node again"
	}
	return fmt.Errorf("metadata in %s: %w%s", dir, err, remedy)
}
