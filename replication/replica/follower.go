package replica

import (
	"errors"
	"fmt"
)

// ErrLeaderShort is why a follower keeps records that its leader lacks.
var ErrLeaderShort = errors.New("the leader lacks committed records")

// follower is a replica's state for one subscription. The zero value has none.
type follower struct {
	subscription uint64
	marks        Marks // The leader's. Zero until it has accepted the log as a prefix of its own.
	reported     Progress
	askedStart   int64
}

// Cut is the one kind of change to a log that takes time.
type Cut struct {
	Offset int64
	// Restart drops the whole log, which begins again at Offset with Producers. Otherwise all from Offset on goes.
	Restart   bool
	Producers []byte
}

// Subscription returns the number of the current subscription, or 0.
func (r *Replica) Subscription() uint64 { return r.follower.subscription }

// Subscribe returns the request to send to the leader, if the replica needs a subscription and has none.
// The number must be higher than any that this start of the node has used.
func (r *Replica) Subscribe(subscription uint64) (req Request, leader int32, wanted bool) {
	if !r.ledElsewhere() || r.follower.subscription != 0 || r.cut != nil || r.log.Err() != nil {
		return Request{}, 0, false
	}
	r.follower = follower{subscription: subscription, reported: r.Progress()}
	return Request{
		Subscription: subscription, Partition: r.id, LeaderEpoch: r.state.LeaderEpoch,
		LastEpoch: r.log.LastEpoch(), End: r.log.End(), Progress: r.follower.reported,
	}, r.state.Leader, true
}

// Progress returns what to acknowledge.
func (r *Replica) Progress() Progress {
	return Progress{Start: r.log.Start(), Durable: r.log.Durable()}
}

func (r *Replica) follows(subscription uint64) bool {
	return subscription != 0 && subscription == r.follower.subscription
}

// Received appends the batches, if any, that came with the leader's marks. An error has ended the subscription.
func (r *Replica) Received(subscription uint64, marks Marks, batches []byte, now int64) (Effects, error) {
	if !r.follows(subscription) {
		return 0, nil
	}
	if len(batches) > 0 {
		if err := r.log.Replicate(batches, r.state.LeaderEpoch, now); err != nil {
			r.follower = follower{}
			return Retry, err
		}
	}
	r.follower.marks = marks
	return r.keepUp(), nil
}

// keepUp applies the leader's marks as far as the disk has got, and reports how far that is.
func (r *Replica) keepUp() (effects Effects) {
	f, progress := &r.follower, r.Progress()
	if high := min(f.marks.High, progress.Durable); high > r.log.Committed() {
		r.log.SetCommitted(high)
		effects = Tell
	}
	if start := f.marks.Start; start > max(progress.Start, f.askedStart) && start <= r.log.Committed() {
		f.askedStart = start
		r.log.AdvanceStart(start)
	}
	if f.subscription != 0 && progress != f.reported {
		f.reported = progress
		effects |= Acknowledge
	}
	return effects
}

// Interrupted ends a subscription whose stream has closed or is no longer the right one.
func (r *Replica) Interrupted(subscription uint64) Effects {
	if !r.follows(subscription) {
		return 0
	}
	r.follower = follower{}
	return Subscribe
}

// Answered acts on a verdict other than Accepted.
func (r *Replica) Answered(subscription uint64, v Verdict) (Effects, error) {
	if !r.follows(subscription) {
		return 0, nil
	}
	r.follower = follower{}
	cut := Cut{Offset: v.Offset, Restart: v.Kind == Restart, Producers: v.Producers}
	switch v.Kind {
	case Restart:
	case Diverged:
		_, ours, _ := r.log.EpochEnd(v.Epoch)
		// The last record differs in any case. If retention has left only its epoch, a cut at the end would keep that.
		cut.Offset = min(ours, v.Offset, max(r.log.End()-1, 0))
	default:
		return Retry, nil
	}
	if high := r.log.Committed(); cut.Offset < high && !r.mayLoseCommitted() {
		return Retry, fmt.Errorf("%w: node %d would have this copy cut at offset %d, and %d was committed; its disk may have "+
			"been rolled back. Stop that node and empty its log directories, or start this one once with "+
			"penstock.recovery.accept.loss=true to give those records up", ErrLeaderShort, r.state.Leader, cut.Offset, high)
	}
	r.cut = &cut
	return Subscribe | CutLog, nil
}

// mayLoseCommitted reports whether loss was chosen: here, or by an election that this log has not yet followed.
func (r *Replica) mayLoseCommitted() bool {
	return r.node.AcceptsLoss() || r.state.LossyEpoch > max(r.log.LastEpoch(), 0)
}

// Cut returns the cut that CutLog asks for.
func (r *Replica) Cut() Cut { return *r.cut }

// CutDone reports that the cut is on disk, or that the log has failed. The replica may have been elected meanwhile.
func (r *Replica) CutDone() Effects {
	r.cut = nil
	return Tell | r.takeRole() | r.reviewFailure()
}
