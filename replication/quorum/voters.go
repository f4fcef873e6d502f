package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"penstock/replication/metadata"
)

// Reasons to refuse a change of the voters.
var (
	ErrDuplicateVoter = errors.New("the node is a voter already")
	ErrVoterNotFound  = errors.New("there is no such voter")
	ErrBadVoter       = errors.New("the voters cannot be changed so")
)

const (
	// catchUpTimeout is how long AddVoter waits for a controller to join and catch up.
	catchUpTimeout   = 10 * time.Second
	maxAddressLength = 262
)

// AddVoter gives the vote to a running controller, once it has caught up. A zero directory means the one that it has.
// An address, if given, must lead to it.
func (q *Quorum) AddVoter(ctx context.Context, node int32, directory [16]byte, address string) error {
	return q.changeVoters(ctx, request{Operation: opAddVoter, Voter: named(node, directory), Address: address}, ErrDuplicateVoter)
}

// RemoveVoter takes the vote from a controller for good. If it is running, it goes on without one.
// A zero directory means any.
func (q *Quorum) RemoveVoter(ctx context.Context, node int32, directory [16]byte) error {
	return q.changeVoters(ctx, request{Operation: opRemoveVoter, Voter: named(node, directory)}, ErrVoterNotFound)
}

// changeVoters takes the refusal done for a success if it may be owed to an earlier try.
func (q *Quorum) changeVoters(ctx context.Context, r request, done error) error {
	_, repeated, err := q.insist(ctx, r)
	if repeated && errors.Is(err, done) {
		return nil
	}
	return err
}

func named(node int32, directory [16]byte) identity {
	if directory == [16]byte{} {
		return identity{Node: node}
	}
	return identity{Node: node, Directory: metadata.FormatID(directory)}
}

func (id identity) matches(s seat) bool {
	return id.Node == s.Node && cmp.Or(id.Directory, s.Directory) == s.Directory
}

func validAddress(address string) bool {
	_, port, err := net.SplitHostPort(address)
	return err == nil && port != "" && len(address) <= maxAddressLength
}

func (r *reign) addVoter(ctx context.Context, who identity, address string) error {
	if slices.ContainsFunc(r.roster().voters(), identity{Node: who.Node}.matches) {
		return fmt.Errorf("%w: node %d", ErrDuplicateVoter, who.Node)
	}
	who, err := r.identify(ctx, who, address)
	if err != nil {
		return err
	}
	for giveUp := time.Now().Add(catchUpTimeout); !r.isCaughtUp(who); {
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w: node %d has not caught up in %v; check that the controller can reach its listener",
				ErrBadVoter, who.Node, catchUpTimeout)
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return r.reseat(ctx, func(seats roster) error {
		s, seated := seats.find(who)
		if slices.ContainsFunc(seats.voters(), identity{Node: who.Node}.matches) {
			return fmt.Errorf("%w: node %d", ErrDuplicateVoter, who.Node)
		} else if !seated {
			return fmt.Errorf("%w: node %d has left", ErrBadVoter, who.Node)
		}
		s.votes = true
		return r.put(ctx, s, "a voter is added")
	})
}

// identify finds the running controller that is meant. A vote for one that cannot be reached could cost the majority.
func (r *reign) identify(ctx context.Context, wanted identity, address string) (identity, error) {
	if address != "" {
		s, err := r.probe(ctx, address)
		if err == nil && (!validAddress(address) || !wanted.matches(seat{identity: s.Who})) {
			err = fmt.Errorf("that is node %d with the directory %s", s.Who.Node, s.Who.Directory)
		}
		if err != nil {
			return wanted, fmt.Errorf("%w: node %d is not at %s: %w", ErrBadVoter, wanted.Node, address, err)
		}
		return s.Who, nil
	}
	// A node may still be on its way to a new leader.
	for {
		for who, a := range r.attendance() {
			if a.Controller && wanted.matches(seat{identity: who}) {
				return who, nil
			}
		}
		if time.Since(r.began) > parkTime || !sleep(ctx, 20*time.Millisecond) {
			return wanted, fmt.Errorf("%w: no controller with node.id=%d and that directory is connected; start it first",
				ErrBadVoter, wanted.Node)
		}
	}
}

func (r *reign) removeVoter(ctx context.Context, who identity) error {
	return r.reseat(ctx, func(seats roster) error {
		if len(seats.where(func(s seat) bool { return who.matches(s) && (s.votes || s.heir) })) == 0 {
			return fmt.Errorf("%w: node %d, with that directory", ErrVoterNotFound, who.Node)
		}
		remaining := seats.voters().where(func(s seat) bool { return s.Node != who.Node })
		answering := remaining.where(func(s seat) bool { return r.progressOf(s.identity).heardWithin(2 * raftTimeout) })
		if len(answering) <= len(remaining)/2 {
			return fmt.Errorf("%w: without node %d, %d of %d voters answer, which is no majority",
				ErrBadVoter, who.Node, len(answering), len(remaining))
		}
		// An heir comes later in the roster, and must go first.
		for _, s := range slices.Backward(seats.where(func(s seat) bool { return s.Node == who.Node })) {
			if err := r.remove(ctx, s, "a voter is removed"); err != nil {
				return err
			}
		}
		signal(r.arrival)
		return nil
	})
}
