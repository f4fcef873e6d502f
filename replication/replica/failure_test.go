package replica

import (
	"errors"
	"testing"

	"penstock/engine/batch"
	"penstock/replication/metadata"
)

var errRot = errors.New("rot")

func (r *rig) fail(repairable bool) Effects {
	r.log.err, r.log.repairable = errRot, repairable
	return r.LogChanged()
}

func TestADamagedLogGoesOnlyWhenNobodyCanCountOnIt(t *testing.T) {
	for name, stillCounts := range map[string]func(*metadata.Partition){
		"in the ISR":       func(p *metadata.Partition) { p.LeaderEpoch, p.ISR = 11, []int32{1, 2} },
		"in the ELR":       func(p *metadata.Partition) { p.LeaderEpoch, p.ELR = 11, []int32{2} },
		"last known":       func(p *metadata.Partition) { p.LeaderEpoch, p.LastKnown = 11, []metadata.Candidate{{Node: 2}} },
		"offline":          func(p *metadata.Partition) { p.LeaderEpoch, p.Offline = 11, []int32{2} },
		"in the same term": func(*metadata.Partition) {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRig(t, 2, 1)
			f.setISR(1)
			free := *f.state
			equal(t, "discards", (f.fail(true)|f.revise(stillCounts))&Discard, 0)
			f.wantProposal(metadata.ReplicaLost)
			free.LeaderEpoch, free.PartitionEpoch = 12, 9
			equal(t, "discards", f.Update(&free)&Discard, Discard)
			f.elect(metadata.NoLeader) // Before the owner has got round to it.
			f.wantProposal(0)
		})
	}
}

func TestALogThatCannotBeRefilledIsLeftAsItIs(t *testing.T) {
	for _, c := range []struct {
		leader     int32
		repairable bool
	}{{metadata.NoLeader, true}, {2, false}} {
		r := newRig(t, 1, 1)
		term := r.Term()
		r.fail(c.repairable)
		r.wantProposal(metadata.ReplicaFailed)
		outcome(t, false, ErrDeposed)(term.Stored(1, true))
		r.elect(1)
		_, _, err := r.Append(record(batch.Options{}), false, 0)
		is(t, err, errRot)

		effects := r.revise(func(p *metadata.Partition) { p.Leader, p.LeaderEpoch, p.ISR, p.Offline = c.leader, 12, nil, []int32{1} })
		_, _, subscribes := r.Subscribe(1)
		equal(t, "discards or subscribes", effects&Discard != 0 || subscribes, false)
		r.wantProposal(0)
	}
}
