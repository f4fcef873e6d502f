package replica

import (
	"slices"

	"penstock/replication/metadata"
)

// failure is the state of a replica whose log is damaged, or whose directory has failed.
type failure struct {
	leaderEpoch int32 // The last in which it may have acknowledged anything.
	discarded   bool  // A report after that would take the new, sound log offline.
}

// reviewFailure takes a failed log out of service, and has it replaced once nobody can count on it.
func (r *Replica) reviewFailure() (effects Effects) {
	if r.log.Err() == nil {
		return 0
	}
	if r.failure == nil {
		r.failure = &failure{leaderEpoch: r.state.LeaderEpoch}
		effects = r.leaveRole()
	}
	if _, wanted := r.failureReport(); wanted {
		return effects | Propose
	}
	if r.refillable() && r.cut == nil && !r.failure.discarded {
		r.failure.discarded = true
		effects |= Discard
	}
	return effects
}

// refillable leaves the only copy as it is, however damaged: an operator may yet mend it.
func (r *Replica) refillable() bool { return r.log.Repairable() && r.ledElsewhere() }

// failureReport returns what the controller has yet to record. Before the log may go, the leader epoch must have
// changed too: until then the leader could still have it join the ISR for what it had acknowledged.
func (r *Replica) failureReport() (kind metadata.ChangeKind, wanted bool) {
	self, s := r.node.ID(), r.state
	if r.failure.discarded || !slices.Contains(s.Replicas, self) {
		return 0, false
	}
	offline := slices.Contains(s.Offline, self)
	if !r.refillable() {
		return metadata.ReplicaFailed, !offline
	}
	return metadata.ReplicaLost, s.Electable(self) || offline || s.LeaderEpoch == r.failure.leaderEpoch
}
