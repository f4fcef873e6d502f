package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

// ErrNotLeader means that this node does not lead, or stopped leading while an entry was on its way.
var ErrNotLeader = errors.New("this node is not the controller")

// The pause between looks at whether this node leads doubles from the first of these to the second.
const firstPause, longestPause = 250 * time.Microsecond, 50 * time.Millisecond

// CatchUp waits until this node leads and has applied all that earlier leaders committed, and returns the image.
// It asks Raft for the term each time, where a channel of leadership changes could drop one.
func (q *Quorum) CatchUp(ctx context.Context) (*metadata.Image, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if err := q.passBarrier(ctx); err == nil {
			return q.Image(), nil
		} else if !errors.Is(err, ErrNotLeader) {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// passBarrier sends a barrier through the log, unless one has already gone through in this term.
func (q *Quorum) passBarrier(ctx context.Context) error {
	term := q.raft.CurrentTerm()
	switch {
	case q.running.Err() != nil:
		return context.Cause(q.running)
	case q.raft.State() != raft.Leader:
		return ErrNotLeader
	case q.caughtUpTerm.Load() != term:
		if _, err := q.submit(ctx, func() raft.Future { return q.raft.Barrier(0) }); err != nil {
			return err
		}
	}
	if q.raft.CurrentTerm() != term {
		return ErrNotLeader
	}
	q.caughtUpTerm.Store(term)
	return nil
}

// Propose appends c to the log and, once this node has applied it, returns [metadata.Image.Apply]'s verdicts.
// After an error, c may have been committed all the same, or may be later.
func (q *Quorum) Propose(ctx context.Context, c metadata.Command) ([]error, error) {
	entry := metadata.EncodeCommand(c)
	future, err := q.submit(ctx, func() raft.Future { return q.raft.Apply(entry, 0) })
	if err != nil {
		return nil, err
	}
	verdicts, applied := future.(raft.ApplyFuture).Response().([]error)
	if !applied {
		return nil, context.Cause(q.running)
	}
	return verdicts, nil
}

// submit starts an entry and waits for its future. Raft's own timeout ends only the wait to be queued, so the future
// is left to a goroutine that the caller can abandon.
func (q *Quorum) submit(ctx context.Context, start func() raft.Future) (raft.Future, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(q.running, func() { cancel(context.Cause(q.running)) })()

	if q.inFlight.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	resolved := make(chan raft.Future, 1)
	go func() {
		defer q.inFlight.Release(1)
		future := start()
		_ = future.Error() // Waits; the future keeps the result.
		resolved <- future
	}()
	select {
	case future := <-resolved:
		return future, q.translate(future.Error())
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (q *Quorum) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case q.running.Err() != nil:
		return context.Cause(q.running)
	default: // While the store works, Raft fails an entry only over leadership.
		return fmt.Errorf("%w: %w", ErrNotLeader, err)
	}
}
