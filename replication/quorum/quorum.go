// Package quorum keeps the metadata log in hashicorp/raft, and turns it into a [metadata.Image].
//
// Its directory is private to the broker's user, and holds:
//
//	raft.db           the log, the term, the vote and this member's identity, in bbolt
//	snapshot-<index>  the image at that index of the log; the latest two are kept
//
// The log reaches back to the older snapshot, so either is enough to start from.
package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"penstock/engine/disk"
	"penstock/replication/metadata"
)

const (
	// raftTimeout is the heartbeat timeout, the election timeout and the leader's lease.
	raftTimeout = 300 * time.Millisecond
	// maxInFlight bounds the entries that wait for Raft. Further callers wait for a place.
	maxInFlight = 256
	// drainTimeout is how long Close lets entries in flight finish.
	drainTimeout = 2 * time.Second
)

// ErrClosed is returned by calls made during or after [Quorum.Close].
var ErrClosed = errors.New("the node is shutting down")

// Options say where and as whom to run.
type Options struct {
	Dir    string // Made if it is missing.
	NodeID int32
	Logger *slog.Logger
}

// Quorum is this node's member of the Raft group. Its methods may be called concurrently.
type Quorum struct {
	*directory
	raft    *raft.Raft
	machine *machine
	logger  *slog.Logger

	inFlight     *semaphore.Weighted
	caughtUpTerm atomic.Uint64 // The last term in which a barrier of ours was applied.

	// running ends with ErrClosed or with the first failure.
	running context.Context
	stop    context.CancelCauseFunc
	failed  chan error
	workers sync.WaitGroup
	close   func() error
}

// Open loads and checks the directory, and starts Raft. An empty directory becomes a group with this node as its
// only voter. Until [Quorum.CatchUp] has returned, the image may be any from the past.
func Open(o Options) (*Quorum, error) {
	q := &Quorum{
		logger:   cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		inFlight: semaphore.NewWeighted(maxInFlight),
		failed:   make(chan error, 1),
	}
	q.running, q.stop = context.WithCancelCause(context.Background())
	q.close = sync.OnceValue(q.shutDown)
	fail := func(err error) { q.fail(explain(o.Dir, err)) }

	dir, err := openDirectory(o.Dir, o.NodeID, q.logger, fail)
	if err != nil {
		return nil, explain(o.Dir, err)
	}
	q.directory, q.machine = dir, newMachine(fail)
	if err := q.startRaft(); err != nil {
		return nil, errors.Join(explain(o.Dir, err), q.store.Close())
	}
	q.workers.Go(q.takeSnapshots)
	return q, nil
}

func (q *Quorum) startRaft() (err error) {
	id := q.store.member.Identity
	config := raftConfig(id, q.logger)
	config.HeartbeatTimeout++ // Leaves room for electAtOnce to lower it.
	config.ElectionTimeout++
	_, transport := raft.NewInmemTransport(id.address()) // It reaches nobody, and a lone voter calls nobody.
	logs := trimmedLog{q.store, q.snapshots}
	if q.raft, err = raft.NewRaft(config, q.machine, logs, q.store, q.snapshots, transport); err != nil {
		return err
	}
	if len(q.raft.GetConfiguration().Configuration().Servers) == 1 {
		q.electAtOnce()
	}
	return nil
}

// electAtOnce spares a lone voter the wait for a leader that cannot exist. Raft has no call for that, but a follower
// whose heartbeat timeout is lowered looks at once whether it has heard from a leader.
func (q *Quorum) electAtOnce() {
	config := q.raft.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = raftTimeout, raftTimeout
	if err := q.raft.ReloadConfig(config); err != nil {
		q.logger.Warn("the first election waits for a timeout", "error", err)
	}
}

func raftConfig(id identity, logger *slog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = id.serverID()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.TrailingLogs = 0 // trimmedLog decides what is kept.
	config.NoLegacyTelemetry = true
	config.Logger = raftLogger(logger)
	return config
}

// Image returns the latest image that this node has applied.
func (q *Quorum) Image() *metadata.Image { return q.machine.image.Load() }

// Watch has changed called, on a goroutine of its own, after the image changes. Changes made meanwhile lead to one
// more call. No call is in progress once Close has returned. There can be only one watcher.
func (q *Quorum) Watch(changed func()) {
	q.workers.Go(func() {
		for q.await(q.machine.changed) {
			changed()
		}
	})
}

func (q *Quorum) takeSnapshots() {
	for q.await(q.machine.snapshotDue) {
		// Raft logs a failure. It does no harm: the log is trimmed only after a success, and the next try will come.
		_ = q.raft.Snapshot().Error()
	}
}

// await returns true on a signal, and false once the quorum has stopped.
func (q *Quorum) await(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-q.running.Done():
		return false
	}
}

// Failed gets a value when the log can no longer be stored or applied. The process must then exit: a member that
// stayed could go on winning elections with a disk that does not work.
func (q *Quorum) Failed() <-chan error { return q.failed }

func (q *Quorum) fail(err error) {
	q.stop(err)
	if errors.Is(context.Cause(q.running), err) {
		q.failed <- err // Only the first cause gets here, so there is room.
	}
}

// Close stops Raft and releases the directory. It may be called more than once.
func (q *Quorum) Close() error { return q.close() }

func (q *Quorum) shutDown() error {
	q.stop(ErrClosed)
	q.store.stopRetrying()

	// Raft never answers an entry that is committed but not yet applied when it stops, so let those finish first.
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	_ = q.inFlight.Acquire(ctx, maxInFlight)

	err := q.raft.Shutdown().Error()
	q.workers.Wait()
	return errors.Join(err, q.store.Close())
}

// explain adds the place and the remedy to an error from the directory.
func explain(dir string, err error) error {
	var remedy string
	switch {
	case errors.Is(err, metadata.ErrDamaged):
		remedy = "; restore the directory from a copy. The topics' records have not been touched"
	case errors.Is(err, metadata.ErrNewerFormat):
		remedy = "; run that release or a later one"
	case disk.IsFull(err):
		remedy = "; free some space on its volume and start the node again"
	}
	return fmt.Errorf("metadata in %s: %w%s", dir, err, remedy)
}
