package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	tendInterval = 250 * time.Millisecond
	// absence is how long a member must have been silent before another directory of its node takes its place.
	absence = raftTimeout
	// abandonment is how long a non-voter keeps its seat in silence. It gets it again when it returns.
	abandonment = time.Minute
	// maxSeats keeps the configuration small. Further controllers follow as observers do.
	maxSeats = 32
)

// tend keeps the roster in line with the controllers that there are, until the term ends. A controller that connects
// is seated without a vote. If it is a voter that has lost its directory, its former self is then removed, and it
// gets the vote once it has caught up. Each step is an entry, so a new leader goes on from where this one was.
func (r *reign) tend() {
	for r.ctx.Err() == nil {
		var changed bool
		_ = r.reseat(r.ctx, func(seats roster) error {
			r.transport.channels.keepOnly(seats)
			step := r.nextStep(seats)
			if step == nil {
				return nil
			}
			err := step()
			changed = err == nil
			return err
		})
		if changed {
			continue
		}
		var tick <-chan time.Time
		if len(r.roster()) > 1 {
			tick = time.After(tendInterval)
		}
		select {
		case <-tick:
		case <-r.arrival:
		case <-r.ctx.Done():
		}
	}
}

// nextStep returns nil if there is nothing to do yet.
func (r *reign) nextStep(seats roster) func() error {
	put := func(s seat, what string) func() error {
		return func() error { return r.put(r.ctx, s, what) }
	}
	if own, ok := seats.find(r.self); ok && len(seats) == 1 && own.address != r.options.Address && r.options.Address != "" {
		own.address = r.options.Address
		return put(own, "")
	}
	present := r.attendance()
	silent := func(who identity, d time.Duration) bool {
		return time.Since(r.began) > d && !r.progressOf(who).heardWithin(d) && !present[who].heardWithin(d)
	}
	for who, a := range present {
		if !a.Controller || !a.heardWithin(absence+r.options.Heartbeat) || who == r.self {
			continue
		}
		s, seated := seats.find(who)
		former := seats.without(who).where(func(s seat) bool { return s.Node == who.Node })
		switch {
		case !seated && (len(seats) >= maxSeats || !validAddress(a.Address)):
		case slices.ContainsFunc(former, func(s seat) bool { return !silent(s.identity, absence) }):
			// Two processes may have the same node id. The one that was first keeps the seat.
		case !seated:
			heir := slices.ContainsFunc(former, func(s seat) bool { return s.votes || s.heir })
			return put(seat{identity: who, heir: heir, group: seats[0].group, address: a.Address}, "a controller joins without a vote")
		case len(former) > 0 && (s.heir || !former[0].votes):
			return func() error {
				return r.remove(r.ctx, former[0], "a controller's lost directory is removed from the quorum")
			}
		case s.heir && !s.votes && r.isCaughtUp(who):
			s.votes = true
			return put(s, "a controller has caught up, and votes again")
		case s.address != a.Address && validAddress(a.Address) && r.isUnreachable(who):
			s.address = a.Address
			return put(s, "a controller has moved")
		}
	}
	for _, s := range seats {
		if !s.votes && !s.heir && silent(s.identity, abandonment) {
			return func() error { return r.remove(r.ctx, s, "a controller without a vote has left") }
		}
	}
	return nil
}

// AwaitVote returns once a controller that is owed a vote has it again, or ctx ends. Others return at once.
func (q *Quorum) AwaitVote(ctx context.Context) error {
	for q.consensus != nil {
		if own, seated := q.consensus.node.Load().roster().find(q.self); seated && (own.votes || !own.heir) {
			break
		}
		select {
		case <-time.After(tendInterval / 10):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (r *reign) isCaughtUp(who identity) bool {
	return time.Since(r.progressOf(who).caughtUp) < raftTimeout/2
}

func (r *reign) isUnreachable(who identity) bool {
	return r.transport.channels.to(r.node.ctx, who).unreachable.Load()
}

// reseat lets one caller at a time decide on a change of the roster and make it.
func (r *reign) reseat(ctx context.Context, change func(roster) error) error {
	select {
	case r.reseating <- struct{}{}:
		defer func() { <-r.reseating }()
		return change(r.roster())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// put adds or changes a seat. It never takes a vote away.
func (r *reign) put(ctx context.Context, s seat, news string) error {
	add, server := r.raft.AddNonvoter, s.server()
	if s.votes {
		add = r.raft.AddVoter
	}
	return r.configure(ctx, s, news, func() raft.Future { return add(server.ID, server.Address, 0, 0) })
}

func (r *reign) remove(ctx context.Context, s seat, news string) error {
	return r.configure(ctx, s, news, func() raft.Future { return r.raft.RemoveServer(s.serverID(), 0, 0) })
}

// configure waits for the term to end rather than for its caller, so that the next decision sees this change.
func (r *reign) configure(ctx context.Context, s seat, news string, start func() raft.Future) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, err := r.submit(r.ctx, start)
	if err == nil && news != "" {
		r.logger.Info(news, "node", s.Node, "directory", s.Directory, "address", s.address)
	}
	return err
}
