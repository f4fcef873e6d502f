package replica

import (
	"errors"
	"testing"

	"penstock/replication/metadata"
)

func TestAFollowerIsCutExactlyWhereLogsDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		leader, follower             []int32
		leaderOrigin, followerOrigin int64
		want                         int64
	}{
		"equal, with a high watermark of zero": {leader: []int32{1, 1, 2}, follower: []int32{1, 1, 2}, want: 3},
		"behind":                               {leader: []int32{1, 1, 2}, follower: []int32{1}, want: 1},
		"empty":                                {leader: []int32{1}, want: 0},
		"an old leader's tail":                 {leader: []int32{1, 2, 2}, follower: []int32{1, 1, 1, 1}, want: 1},
		"an epoch that the leader never had":   {leader: []int32{1, 1, 1}, follower: []int32{1, 2, 2}, want: 1},
		"leaders that took turns":              {leader: []int32{1, 2, 4, 6}, follower: []int32{1, 3, 5, 7}, want: 1},
		"nothing in common":                    {leader: []int32{2, 2}, follower: []int32{1, 1}, want: 0},
		"fallen off the leader's start":        {leader: []int32{1, 1, 1, 1}, leaderOrigin: 3, follower: []int32{1}, want: 3},
		"empty, and within the leader's log":   {leader: []int32{1, 1, 1}, follower: []int32{1, 1}, followerOrigin: 2, want: 2},
		"empty, and beyond the leader's log":   {leader: []int32{1}, follower: []int32{1, 1}, followerOrigin: 2, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			leader, f := newRig(t, 1, c.leader...), newRig(t, 2, c.follower...)
			leader.log.origin, f.log.origin = c.leaderOrigin, c.followerOrigin
			is(t, f.reconcile(leader), nil)
			equal(t, "end", f.log.End(), c.want)
		})
	}
}

func TestALogWhoseRecordsAreAllDeletedIsStillCut(t *testing.T) {
	f := newRig(t, 2, 1, 3, 3)
	f.log.origin, f.log.committed = 3, 3
	f.electLossy(1)
	_, err := f.Answered(f.follow().Subscription, Verdict{Kind: Diverged, Epoch: 2, Offset: 5})
	is(t, err, nil)
	equal(t, "cut", f.Cut().Offset, 2)
}

func TestARestartBringsTheProducers(t *testing.T) {
	leader, f := newRig(t, 1, 1, 1), newRig(t, 2)
	leader.log.origin = 1
	req := f.follow()
	verdict, _ := leader.Subscribed(who(2), req)
	_, err := f.Answered(req.Subscription, verdict)
	is(t, err, nil)
	equal(t, "snapshot", string(f.Cut().Producers), "producers")
}

func TestCommittedRecordsAreCutOnlyIfLossWasChosen(t *testing.T) {
	for name, c := range map[string]struct {
		lossyEpoch  int32
		acceptsLoss bool
		want        error
	}{
		"nobody chose":                        {want: ErrLeaderShort},
		"the operator did":                    {acceptsLoss: true},
		"an election did":                     {lossyEpoch: 4},
		"an election that it followed before": {lossyEpoch: 3, want: ErrLeaderShort},
	} {
		for _, rolledBack := range [][]int32{{3}, nil} {
			t.Run(name, func(t *testing.T) {
				leader, f := newRig(t, 1, rolledBack...), newRig(t, 2, 3, 3, 3)
				f.log.committed, f.acceptsLoss = 2, c.acceptsLoss
				f.revise(func(p *metadata.Partition) { p.LossyEpoch = c.lossyEpoch })
				is(t, f.reconcile(leader), c.want)
				equal(t, "keeps its records", f.log.End() == 3, c.want != nil)
			})
		}
	}
}

func TestAfterALossAnEmptyLogBeginsAtTheLeadersOrigin(t *testing.T) {
	for name, c := range map[string]struct {
		isr, elr []int32
		want     int64
	}{
		"outside":    {isr: []int32{1}, want: 0},
		"in the ISR": {isr: []int32{1, 2}, want: 2},
		"in the ELR": {isr: []int32{1}, elr: []int32{2}, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			leader, f := newRig(t, 1, 1, 1, 1), newRig(t, 2, 2, 2)
			f.log.origin, f.log.committed = 2, 2
			leader.electLossy(1)
			f.electLossy(1)
			leader.revise(func(p *metadata.Partition) { p.ISR, p.ELR = c.isr, c.elr })
			is(t, f.reconcile(leader), nil)
			equal(t, "end", f.log.End(), c.want)
		})
	}
}

func TestAFollowerAppliesMarksOnlyAsFarAsItsDisk(t *testing.T) {
	f := newRig(t, 2, 1)
	effects, err := f.Received(f.follow().Subscription, Marks{Start: 2, High: 9}, []byte{1, 1}, 0)
	is(t, err, nil)
	f.wantHigh(1)
	equal(t, "acknowledges what is not durable", effects&Acknowledge != 0, false)
	equal(t, "start", f.log.wantedStart, 0)
	equal(t, "effects", f.sync(), Tell|Acknowledge)
	f.wantHigh(3)
	equal(t, "start", f.log.wantedStart, 2)
}

func TestMessagesOfAnEndedSubscriptionAreIgnored(t *testing.T) {
	f := newRig(t, 2, 1, 1)
	old := f.follow().Subscription
	f.elect(3)
	for range 2 { // Without a subscription, and with another.
		received, err1 := f.Received(old, Marks{High: 3}, []byte{10}, 0)
		answered, err2 := f.Answered(old, Verdict{Kind: Diverged, Epoch: 1})
		is(t, errors.Join(err1, err2), nil)
		equal(t, "effects", received|answered|f.Interrupted(old), 0)
		if f.Subscription() == 0 {
			f.follow()
		}
	}
	equal(t, "end", f.log.End(), 2)
	f.wantHigh(0)
}

func TestAReplicaHasNoRoleDuringACut(t *testing.T) {
	f := newRig(t, 2, 1, 1)
	_, err := f.Answered(f.follow().Subscription, Verdict{Kind: Diverged, Epoch: 1, Offset: 1})
	is(t, err, nil)
	_, _, wanted := f.Subscribe(99)
	equal(t, "subscribes", wanted, false)
	f.elect(2)
	equal(t, "term", f.Term(), nil)
	f.log.epochs, f.log.durable = f.log.epochs[:1], 1
	f.CutDone()
	equal(t, "the term's start", f.Term().Start, 1)
}
