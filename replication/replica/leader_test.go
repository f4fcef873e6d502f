package replica

import (
	"testing"
	"time"

	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication/metadata"
)

func TestACommitWaitsForEveryDiskInTheISR(t *testing.T) {
	r := newRig(t, 1)
	r.attach(0, 2, 3)
	_, term, err := r.Append(record(batch.Options{}), true, 0)
	is(t, err, nil)
	r.ack(Progress{Durable: 1}, 2, 3)
	outcome(t, false, nil)(term.Stored(1, false))
	r.wantHigh(0)
	r.produce(1)
	r.ack(Progress{Durable: 2}, 2)
	outcome(t, true, nil)(term.Stored(2, false))
	outcome(t, true, nil)(term.Stored(1, true))
	outcome(t, false, nil)(term.Stored(2, true))
}

func TestOnlyTheLatestSubscriptionOfThisTermCounts(t *testing.T) {
	r := newRig(t, 1, 1, 1)
	r.attach(2, 3)
	refused := func(from metadata.Member, req Request) {
		t.Helper()
		verdict, _ := r.Subscribed(from, req)
		equal(t, "verdict", verdict.Kind, Refused)
	}
	for _, epoch := range []int32{9, 11} {
		req := r.request(1, 2)
		req.LeaderEpoch = epoch
		refused(who(2), req)
	}
	refused(who(4), r.request(1, 2))
	overtaken := r.request(1, 2)
	r.attach(1, 2)
	refused(who(2), overtaken)
	refused(metadata.Member{Node: 2}, r.request(1, 2))
	r.Acknowledged(who(2), overtaken.Subscription, Progress{Durable: 2})
	r.Acknowledged(metadata.Member{Node: 2}, r.subscribed[2], Progress{Durable: 2})
	r.wantHigh(1)

	diverged := r.request(5, 7)
	r.Subscribed(who(2), diverged)
	r.Acknowledged(who(2), diverged.Subscription, Progress{Durable: 7})
	r.wantHigh(1)
}

func TestACommitWaitsForBothTheOldISRAndTheProposed(t *testing.T) {
	r := newRig(t, 1)
	r.setISR(1, 2)
	r.attach(0, 2, 3)
	r.wantProposal(metadata.ChangeISR, 3)
	r.produce(1)
	r.ack(Progress{Durable: 1}, 2)
	r.pass(2 * testLag) // No answer is not a refusal.
	r.wantProposal(metadata.ChangeISR, 3)
	equal(t, "repeats it", r.Tick(0)&Propose, Propose)
	r.wantHigh(0)

	r.setISR(1, 2, 3)
	r.wantProposal(metadata.ChangeISR, 3) // To leave, this time.
	r.ack(Progress{Durable: 1}, 2)
	r.wantHigh(0)
	r.setISR(1, 2)
	r.wantHigh(1)
	r.wantProposal(0)
}

func TestOneProposalStandsAtATime(t *testing.T) {
	r := newRig(t, 1)
	r.setISR(1)
	r.attach(0, 2, 3)
	r.wantProposal(metadata.ChangeISR, 2)
	r.setISR(1, 2)
	r.wantProposal(metadata.ChangeISR, 3)
}

func TestAFollowerJoinsOnlyWithAllThatMayBeCommitted(t *testing.T) {
	r := newRig(t, 1, 1, 1, 1)
	r.setISR(1, 2)
	r.attach(2, 3) // Beyond this leader's high watermark, but not its predecessor's.
	r.wantProposal(0)
	r.attach(3, 2)
	r.produce(1)
	r.ack(Progress{Durable: 4}, 2)
	r.ack(Progress{Durable: 3}, 3)
	r.wantProposal(0)

	r.inactive = []int32{3}
	r.ack(Progress{Durable: 4}, 3)
	r.wantProposal(0)
	r.revise(func(p *metadata.Partition) { p.Offline, r.inactive = []int32{3}, nil })
	r.wantProposal(0)
	r.Unsubscribed(who(3), r.subscribed[3])
	r.revise(func(p *metadata.Partition) { p.Offline = nil })
	r.wantProposal(0)
	r.attach(4, 3)
	r.wantProposal(metadata.ChangeISR, 3)
}

func TestALossyLeaderSyncsBeforeAnyoneJoins(t *testing.T) {
	r := newRig(t, 1, 1, 1)
	r.log.durable = 0
	r.electLossy(1)
	r.attach(2, 2)
	r.wantProposal(0)
	r.sync()
	r.Tick(0)
	r.wantProposal(metadata.ChangeISR, 2)
}

func TestNothingIsCommittedBelowTheMinISR(t *testing.T) {
	r := newRig(t, 1)
	r.produce(1)
	r.setISR(1)
	outcome(t, false, ErrStalled)(r.Term().Stored(1, true))
	_, _, err := r.Append(record(batch.Options{}), true, 0)
	is(t, err, ErrNotEnoughReplicas)
	r.produce(1)
	outcome(t, true, nil)(r.Term().Stored(2, false))
	r.attach(2, 2) // A proposed member does not make up the number.
	r.ack(Progress{Durable: 2}, 2)
	r.wantHigh(0)
	r.revise(func(p *metadata.Partition) { p.MinISR = 1 })
	r.wantHigh(2)
}

func TestAWaiterIsNotAnsweredFromAnotherTerm(t *testing.T) {
	r := newRig(t, 1)
	r.produce(1)
	term := r.Term()
	r.elect(1) // It has skipped the states between, in which another node led.
	equal(t, "the new term's start", r.Term().Start, 1)
	r.attach(1, 2, 3)
	r.wantHigh(1)
	outcome(t, false, ErrDeposed)(term.Stored(1, true))
	r.Retire()
	_, _, err := r.Append(record(batch.Options{}), false, 0)
	is(t, err, ErrNotLeader)
}

func TestALeaderStopsOnlyWithoutBothItsLeaseAndAFollower(t *testing.T) {
	for _, c := range []struct{ leaseless, silent, gone, want bool }{
		{leaseless: true, want: true}, {silent: true, gone: true, want: true}, {leaseless: true, silent: true}, {leaseless: true, gone: true},
	} {
		r := newRig(t, 1)
		r.setISR(1, 2)
		if r.attach(0, 2); c.gone {
			r.Unsubscribed(who(2), r.subscribed[2])
		}
		r.leaseless, r.silent = c.leaseless, c.silent
		r.Tick(time.Second)
		if _, _, err := r.Append(record(batch.Options{}), false, 0); (err == nil) != c.want {
			t.Errorf("%+v: an append gives %v", c, err)
		}
		r.leaseless = false
		r.Tick(time.Second)
		r.produce(1)
	}
}

func TestAFollowerIsDroppedForFallingBehindAndNotForBeingBehind(t *testing.T) {
	r := newRig(t, 1)
	r.attach(0, 2, 3)
	r.pass(2 * testLag)
	for range testLag/time.Second + 1 {
		r.wantProposal(0)
		r.produce(2)
		r.ack(Progress{Durable: r.log.End() - 1}, 2)
		r.Tick(time.Second)
	}
	r.wantProposal(metadata.ChangeISR, 3)
}

func TestALeaderResignsForFaultsThatTheControllerCannotSee(t *testing.T) {
	unreached, hung, alone := newRig(t, 1), newRig(t, 1), newRig(t, 1)
	hung.attach(0, 2, 3)
	_, _, err := hung.Append(record(batch.Options{}), true, 0)
	is(t, err, nil)
	alone.setISR(1)
	for _, r := range []*rig{unreached, hung, alone} {
		r.pass(testLag / 2)
	}
	unreached.wantProposal(metadata.Resign)
	hung.wantProposal(metadata.Resign)
	alone.wantProposal(0)
}

func TestDeletedRecordsCannotComeBack(t *testing.T) {
	r := newRig(t, 1, 1, 1, 1, 1)
	r.setISR(1, 2)
	r.attach(3, 2)
	_, err := r.DeleteBefore(4)
	is(t, err, ErrUncommitted)
	term, err := r.DeleteBefore(2)
	is(t, err, nil)
	r.attach(4, 3)
	r.wantProposal(0)
	r.sync()
	outcome(t, false, nil)(term.Deleted(2))
	r.ack(Progress{Start: 2, Durable: 4}, 2)
	outcome(t, true, nil)(term.Deleted(2))

	r.log.wantedStart = 3 // Retention, after which a request for 3 would be answered at once.
	r.sync()
	r.ack(Progress{Start: 3, Durable: 4}, 2)
	r.ack(Progress{Start: 2, Durable: 4}, 3)
	r.wantProposal(0)
	r.elect(1)
	r.attach(4, 3)
	r.wantProposal(0)
	r.ack(Progress{Start: 3, Durable: 4}, 3)
	r.wantProposal(metadata.ChangeISR, 3)
}

func TestADuplicateWaitsForItsOriginalAcrossAnElection(t *testing.T) {
	r := newRig(t, 1)
	send := func(sequence int32) (producer.Stored, *Term, error) {
		return r.Append(record(batch.Options{Idempotent: true, ProducerID: 7, BaseSequence: sequence}), true, 0)
	}
	r.setISR(1)
	_, _, err := send(0)
	is(t, err, ErrNotEnoughReplicas)
	r.setISR(1, 2)
	_, _, err = send(1)
	is(t, err, producer.ErrOutOfOrder)
	_, _, err = send(0)
	is(t, err, nil)

	r.elect(1)
	r.sync()
	again, term, err := send(0)
	is(t, err, nil)
	equal(t, "records", r.log.End(), 1)
	outcome(t, false, nil)(term.Stored(again.LastOffset+1, true))
	r.attach(1, 2)
	outcome(t, true, nil)(term.Stored(again.LastOffset+1, true))
}

func TestAConsumerIsSentOnlyToAFollowerInSyncThatHasItsOffset(t *testing.T) {
	r := newRig(t, 1, 1, 1, 1)
	r.attach(2, 2)
	r.attach(3, 3)
	holder := func(offset int64) int32 {
		node, _ := r.Holder(offset, func(int32) bool { return true })
		return node
	}
	equal(t, "furthest", holder(1), 3)
	r.setISR(1, 2)
	r.ack(Progress{Start: 1, Durable: 2}, 2)
	equal(t, "holders of 0 to 3", [4]int32{holder(0), holder(1), holder(2), holder(3)}, [4]int32{0, 2, 2, 0})
}
