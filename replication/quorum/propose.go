package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"penstock/replication/metadata"
)

// ErrNotLeader means that there is no controller to be reached, or that it changed while a request was on its way.
var ErrNotLeader = errors.New("the controller is changing or cannot be reached")

var errBadCommand = errors.New("the command cannot be put in the log")

// faults are the errors that keep their identity when a request is forwarded. Add only at the end.
var faults = []error{nil, ErrNotLeader, errBadCommand, ErrDuplicateVoter, ErrVoterNotFound, ErrBadVoter}

// route is the way to the controller: a [reign] on the node that leads, and an [uplink] on any other.
type route interface {
	// scope ends when the route does.
	scope() context.Context
	handle(ctx context.Context, r request) (*reply, error)
}

// CatchUp waits until there is a controller and this node has applied all that it has, and returns the image.
// The controller may just have been deposed, so nothing that bears on safety may rest on the image alone.
func (q *Quorum) CatchUp(ctx context.Context) (*metadata.Image, error) {
	if _, _, err := q.insist(ctx, request{Operation: opCatchUp}); err != nil {
		return nil, err
	}
	return q.Image(), nil
}

// Propose appends c to the log and, once this node has applied it, returns [metadata.Image.Apply]'s verdicts.
// After an error, c may have been committed all the same, or may be later.
func (q *Quorum) Propose(ctx context.Context, c metadata.Command) ([]error, error) {
	command := metadata.EncodeCommand(c)
	if len(command) > maxCommand {
		return nil, fmt.Errorf("%w: the change takes %d bytes, and %d is the most; make it in parts",
			metadata.ErrLimit, len(command), maxCommand)
	}
	answer, err := q.ask(ctx, q.route.get(), request{Operation: opPropose, Command: command})
	if err != nil {
		return nil, err
	}
	verdicts, known := q.machine.verdicts(answer.Index)
	if !known {
		return nil, fmt.Errorf("%w: this node fell too far behind to see the outcome", ErrNotLeader)
	}
	return slices.Clone(verdicts), nil
}

// ask returns once this node has applied what the reply names.
func (q *Quorum) ask(caller context.Context, via route, r request) (answer *reply, err error) {
	if err = ErrNotLeader; via != nil {
		ctx, cancel := within(caller, via.scope())
		defer cancel()
		if answer, err = via.handle(ctx, r); err == nil {
			_, err = q.machine.applied.until(ctx, func(index uint64) bool { return index >= answer.Index })
		}
	}
	switch {
	case err == nil:
		return answer, nil
	case q.running.Err() != nil:
		return nil, context.Cause(q.running)
	case caller.Err() != nil:
		return nil, caller.Err()
	case via != nil && via.scope().Err() != nil:
		return nil, ErrNotLeader
	}
	return nil, err
}

// insist repeats a request until a controller decides it, and reports whether an earlier try may have had effect.
func (q *Quorum) insist(ctx context.Context, r request) (answer *reply, repeated bool, err error) {
	waiting, cancel := within(ctx, q.running)
	defer cancel()
	for {
		via, changed := q.route.watch()
		if answer, err = q.ask(ctx, via, r); !errors.Is(err, ErrNotLeader) {
			return answer, repeated, err
		}
		var again <-chan time.Time
		if via != nil {
			repeated, again = true, time.After(50*time.Millisecond)
		}
		select {
		case <-changed:
		case <-again:
		case <-waiting.Done():
		}
	}
}

// refusal puts an error in a reply. One that is not among the faults leaves the outcome in doubt.
func refusal(err error) *reply {
	fault := slices.IndexFunc(faults, func(fault error) bool { return errors.Is(err, fault) })
	return &reply{Fault: uint8(max(fault, 1)), Reason: err.Error()}
}

func (m *reply) err() error {
	if m.Fault == 0 {
		return nil
	}
	return &forwardedError{fault: faults[m.Fault], reason: m.Reason}
}

type forwardedError struct {
	fault  error
	reason string
}

func (e *forwardedError) Error() string { return e.reason }
func (e *forwardedError) Unwrap() error { return e.fault }
