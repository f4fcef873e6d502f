package metadata

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// checkStep returns a rule that some partition breaks, in one image or on the way to it from the one before.
func checkStep(before, after *Image) error {
	for t := range after.Topics() {
		for i := range t.Partitions {
			p, old := &t.Partitions[i], before.Partition(PartitionID{Topic: t.ID, Index: int32(i)})
			rule := brokenInvariant(after, p, after.policyOf(t))
			if rule == "" && old != nil {
				rule = brokenSuccession(old, p)
			}
			if rule != "" {
				return fmt.Errorf("want that %s:\nwas %+v\nis  %+v", rule, old, p)
			}
		}
	}
	return nil
}

func brokenInvariant(m *Image, p *Partition, policy Policy) (rule string) {
	trusted := slices.Concat(p.ISR, p.ELR)
	for _, c := range p.LastKnown {
		trusted = append(trusted, c.Node)
	}
	repeats := func(nodes []int32) bool { return len(slices.Compact(slices.Sorted(slices.Values(nodes)))) < len(nodes) }
	in := func(state NodeState) func(int32) bool {
		return func(node int32) bool { return m.stateOf(node) == state }
	}
	settled := *p
	m.settle(&settled, policy)
	switch {
	case (p.Leader == NoLeader) != (len(p.ISR) == 0), p.Leader != NoLeader && !slices.Contains(p.ISR, p.Leader):
		return "the leader is in the ISR, which is empty if there is none"
	case repeats(trusted), repeats(p.Replicas), repeats(p.Adding), repeats(p.Offline):
		return "no node is listed twice"
	case len(without(slices.Concat(trusted, p.Offline, p.Adding, p.Removing), p.Replicas...)) > 0:
		return "only replicas are listed"
	case slices.ContainsFunc(p.ISR, in(Fenced)), slices.ContainsFunc(p.ISR, among(p.Offline)):
		return "nothing fenced or offline is in the ISR"
	case slices.ContainsFunc(p.ISR, in(Stopping)) && slices.ContainsFunc(p.ISR, in(Active)):
		return "a stopping node stays only if no active one is in sync"
	case slices.ContainsFunc(trusted, func(node int32) bool { return m.Node(node) == nil }):
		return "no unregistered node is trusted"
	case p.MinISR < 1 || int(p.MinISR) > len(p.Replicas)-len(p.Adding):
		return "the min ISR can be met"
	case len(p.ISR) >= int(p.MinISR) && len(trusted) > len(p.ISR):
		return "only the ISR is trusted while it commits"
	case p.Leader == NoLeader && slices.ContainsFunc(p.ELR, m.usableFor(p)):
		return "an eligible replica leads if it can"
	case !settled.equal(p):
		return "nothing is left for a later command to settle"
	}
	return ""
}

func brokenSuccession(old, p *Partition) (rule string) {
	complete, lossy := slices.Concat(old.ISR, old.ELR), p.LossyEpoch != old.LossyEpoch
	switch {
	case !p.equal(old) && p.PartitionEpoch <= old.PartitionEpoch:
		return "any change raises the partition epoch"
	case p.LeaderEpoch < old.LeaderEpoch, p.LeaderEpoch == old.LeaderEpoch && (p.Leader != old.Leader || lossy):
		return "each leadership has a higher epoch"
	case p.LeaderEpoch == old.LeaderEpoch && len(without(old.Replicas, p.Replicas...)) > 0:
		return "a replica goes only with its leader epoch"
	case lossy && (p.LossyEpoch <= old.LeaderEpoch || len(p.ELR) > 0):
		return "a lossy election begins a history of its own"
	case !lossy && old.Leader == NoLeader && len(without(p.ELR, complete...)) > 0:
		return "with no leader to vouch for it, nothing becomes eligible"
	case !lossy && old.Leader == NoLeader && p.Leader != NoLeader && !slices.Contains(complete, p.Leader):
		return "the election of an incomplete replica is marked as lossy"
	}
	return ""
}

func TestPartitionsKeepTheirInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := commands().Draw(t, "log")
		images := replay(t, Empty(), log)
		for i, c := range log {
			if err := checkStep(images[i], images[i+1]); err != nil {
				t.Fatalf("after %T%+v, %v", c, c, err)
			}
		}
	})
}

func TestASecondCopyOfAnyCommandChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := Empty()
		for _, c := range commands().Draw(t, "log") {
			old, before := m, m.Snapshot()
			m, _ = m.Apply(c)
			if twice, _ := m.Apply(c); twice != m || !bytes.Equal(old.Snapshot(), before) {
				t.Fatalf("%T%+v changes the image again, or changes the old one", c, c)
			}
		}
	})
}
