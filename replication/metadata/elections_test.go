package metadata

import (
	"fmt"
	"strings"
	"testing"
)

// scene is one partition on nodes 1 to 3, in a cluster of five. Its methods apply commands.
type scene struct {
	t *testing.T
	m *Image
}

var staged = PartitionID{Topic: id(1)}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, m: cluster(t, 1, 2, 3, 4, 5)}
	return s.do(create(NewTopic{ID: id(1), Name: "t", Replicas: [][]int32{{1, 2, 3}}}), nil)
}

func (s *scene) do(c Command, verdicts ...error) *scene {
	s.t.Helper()
	s.m = apply(s.t, s.m, c, verdicts...)
	return s
}

func (s *scene) who(node int32) Member { return s.m.Node(node).Member() }

func (s *scene) set(state NodeState, nodes ...int32) *scene {
	s.t.Helper()
	for _, node := range nodes {
		s.do(SetNodeStates{State: state, Nodes: []Member{s.who(node)}}, nil)
	}
	return s
}

func (s *scene) register(node int32) *scene {
	s.t.Helper()
	return s.do(RegisterNode{ClusterID: testCluster, Node: *s.m.Node(node)}, nil)
}

// restart brings a node back with a replica that it cannot vouch for.
func (s *scene) restart(node int32, r Disowned) *scene {
	s.t.Helper()
	r.ID = staged
	return s.register(node).do(DisownReplicas{From: s.who(node), Replicas: []Disowned{r}}, nil).set(Active, node)
}

func doubtful(lastEpoch int32, end int64) Disowned {
	return Disowned{Doubtful: true, LastEpoch: lastEpoch, End: end}
}

func (s *scene) change(from int32, kind ChangeKind, joining ...int32) ChangePartitions {
	p := s.m.Partition(staged)
	c := PartitionChange{ID: staged, Kind: kind, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, node := range joining {
		c.Joining = append(c.Joining, s.who(node))
	}
	return ChangePartitions{From: s.who(from), Changes: []PartitionChange{c}}
}

func (s *scene) join(nodes ...int32) *scene {
	s.t.Helper()
	return s.do(s.change(s.m.Partition(staged).Leader, ChangeISR, nodes...), nil)
}

func (s *scene) configure(key, value string) *scene {
	s.t.Helper()
	return s.do(SetConfigs{Changes: []ConfigChange{{Topic: id(1), Before: s.m.Topic("t").Configs, After: map[string]string{key: value}}}}, nil)
}

func (s *scene) election(unclean bool) Command {
	return ElectLeaders{Unclean: unclean, Partitions: []Election{{ID: staged, LeaderEpoch: s.m.Partition(staged).LeaderEpoch}}}
}

func move(replicas ...int32) Command {
	return Reassign{Moves: []Move{{ID: staged, Replicas: replicas}}}
}

// want compares the partition with a summary, which leaves out what is empty.
func (s *scene) want(want string) *scene {
	s.t.Helper()
	p := s.m.Partition(staged)
	got := fmt.Sprintf("leader=%d@%d", p.Leader, p.LeaderEpoch)
	for _, part := range []string{
		fmt.Sprint("isr=", p.ISR), fmt.Sprint("elr=", p.ELR), fmt.Sprint("known=", p.LastKnown), fmt.Sprint("offline=", p.Offline),
		fmt.Sprint("adding=", p.Adding), fmt.Sprint("removing=", p.Removing), fmt.Sprint("lossy=", p.LossyEpoch),
	} {
		if !strings.HasSuffix(part, "=[]") && part != "lossy=0" {
			got += " " + part
		}
	}
	if got != want {
		s.t.Fatalf("\ngot  %s\nwant %s", got, want)
	}
	return s
}

func TestTheLastReplicaStandingIsNotElectedWithLessThanItHad(t *testing.T) {
	s := newScene(t).set(Fenced, 3, 2).want("leader=1@0 isr=[1] elr=[2]")
	s.restart(1, doubtful(0, 5)).set(Active, 3).want("leader=-1@1 elr=[2] known=[{1 0 5}]")
	s.set(Active, 2).want("leader=2@2 isr=[2]")
}

func TestAfterAFullOutageTheLongestIsElectedOnceAllAreBack(t *testing.T) {
	logs := map[int32]Disowned{1: doubtful(3, 90), 2: doubtful(4, 50), 3: doubtful(4, 40)}
	for _, order := range [][]int32{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		s := newScene(t).configure(MinISRKey, "3").set(Fenced, 3, 2, 1)
		for _, node := range order {
			s.restart(node, logs[node])
		}
		s.want("leader=2@2 isr=[2] lossy=2")
	}
}

func TestALastKnownReplicaThatStaysAwayIsWaitedFor(t *testing.T) {
	s := newScene(t).set(Fenced, 3, 2, 1).restart(2, doubtful(0, 9)).set(Fenced, 2).restart(1, doubtful(0, 5))
	s.restart(3, doubtful(0, 99)).want("leader=-1@1 known=[{2 0 9} {1 0 5}]")
	s.do(s.election(true), nil).want("leader=1@2 isr=[1] lossy=2")
}

func TestOnlyAnOperatorChoosesLoss(t *testing.T) {
	s := newScene(t).set(Fenced, 3, 2, 1)
	late := s.election(true)
	s.do(late, ErrNoReplicaAvailable).restart(1, Disowned{}).want("leader=-1@1 elr=[2]")
	s.do(late, nil).want("leader=1@2 isr=[1] lossy=2").do(s.election(true), ErrElectionNotNeeded)
	s.set(Fenced, 1).set(Active, 3).do(late, ErrStale).want("leader=-1@3 elr=[1] lossy=2")
	s.do(move(4, 3), nil).configure(UncleanKey, "true").want("leader=3@4 isr=[3] adding=[4] removing=[1 2] lossy=4")
}

func TestOnlyAnActiveNodeJoinsInTheStartThatCaughtUp(t *testing.T) {
	s := newScene(t).set(Fenced, 3).join(3, 4).want("leader=1@0 isr=[1 2]")
	s.set(Active, 3).set(Stopping, 3).join(3).want("leader=1@0 isr=[1 2]")
	late := s.change(1, ChangeISR, 3)
	s.restart(3, Disowned{}).do(late, nil).want("leader=1@0 isr=[1 2]")
	s.do(late, ErrStale) // It was granted nothing, and is spent all the same.
	s.do(s.change(2, ChangeISR, 3), nil).want("leader=1@0 isr=[1 2]")
	otherTerm := s.change(1, ChangeISR, 3)
	otherTerm.Changes[0].LeaderEpoch++
	s.do(otherTerm, ErrStale).join(3).want("leader=1@0 isr=[1 2 3]")
}

func TestAnEarlierStartOfANodeChangesNothing(t *testing.T) {
	s := newScene(t).set(Fenced, 3)
	old, failed := s.who(3), s.change(3, ReplicaFailed)
	s.register(3).do(failed, ErrSuperseded).do(SetNodeStates{State: Active, Nodes: []Member{old}}, ErrSuperseded)
	late := DisownReplicas{From: s.who(3), Replicas: []Disowned{{ID: staged}}}
	s.do(late, nil).set(Active, 3).join(3).do(late, ErrSuperseded).want("leader=1@0 isr=[1 2 3]")
}

func TestALowerMinISREndsEligibility(t *testing.T) {
	s := newScene(t).set(Fenced, 3, 2).want("leader=1@0 isr=[1] elr=[2]")
	late := s.change(1, ChangeISR)
	s.configure(MinISRKey, "1").want("leader=1@0 isr=[1]").do(late, ErrStale)
}

func TestLeadershipIsHandedOverAndBack(t *testing.T) {
	s := newScene(t).set(Stopping, 1).want("leader=2@1 isr=[2 3]")
	s.set(Active, 1).join(1).want("leader=2@1 isr=[2 3]") // A stopping node cannot change its mind.
	s.register(1).set(Active, 1).do(s.election(false), ErrPreferredUnavailable)
	s.join(1).do(s.election(false), nil).want("leader=1@2 isr=[2 3 1]")
	s.do(s.change(2, Resign), nil).do(s.change(1, Resign), nil).want("leader=2@3 isr=[2 3]")
	s.set(Stopping, 3, 2).want("leader=2@3 isr=[2] elr=[3]")
	s.do(s.change(2, Resign), nil).want("leader=2@3 isr=[2] elr=[3]")
}

func TestAFailedReplicaIsOfflineUntilItIsLostOrRestarted(t *testing.T) {
	s := newScene(t)
	s.do(s.change(1, ReplicaLost), nil).want("leader=1@0 isr=[1 2 3]")
	s.do(s.change(1, ReplicaFailed), nil).join(1).want("leader=2@1 isr=[2 3] offline=[1]")
	s.do(s.change(1, ReplicaLost), nil).want("leader=2@2 isr=[2 3]")
	s.do(s.change(3, ReplicaFailed), nil).set(Fenced, 2).want("leader=-1@3 elr=[3 2] offline=[3]")
	s.do(s.change(3, ReplicaLost), nil).want("leader=-1@3 elr=[3 2] offline=[3]")
	s.register(3).set(Active, 3).want("leader=3@4 isr=[3] elr=[2]")
	s.do(s.change(1, ReplicaFailed), nil).join(1).want("leader=3@4 isr=[3] elr=[2] offline=[1]")
	s.do(s.change(2, ReplicaLost), nil).want("leader=3@5 isr=[3] offline=[1]")
}

func TestAnUnregisteredNodeIsNoLongerTrusted(t *testing.T) {
	s := newScene(t)
	s.do(UnregisterNode{Node: s.who(2)}, ErrNodeInUse)
	s.set(Fenced, 3, 2).do(UnregisterNode{Node: s.who(2)}, nil).want("leader=1@0 isr=[1]")
}

func TestOldReplicasGoOnlyWhenTheNewAreInSync(t *testing.T) {
	s := newScene(t).do(move(4, 5, 3), nil).want("leader=1@0 isr=[1 2 3] adding=[4 5] removing=[1 2]")
	s.join(4).want("leader=1@0 isr=[1 2 3 4] adding=[4 5] removing=[1 2]")
	s.set(Fenced, 3).join(5).want("leader=4@1 isr=[4 5]")
	s.configure(MinISRKey, "2").do(move(4, 3), nil).want("leader=4@1 isr=[4 5] removing=[5]")
	s.set(Active, 3).join(3).want("leader=4@2 isr=[4 3]").do(move(), ErrNoReassignment)
}

func TestAnElectionCanFinishAMove(t *testing.T) {
	s := newScene(t).set(Fenced, 3, 2, 1).do(move(2), nil).want("leader=-1@1 elr=[2 1] removing=[1 3]")
	s.set(Active, 2).want("leader=2@2 isr=[2]")
}

func TestACancellationKeepsTheCompleteCopies(t *testing.T) {
	s := newScene(t).do(move(4, 5, 3), nil).join(4).set(Fenced, 1, 2).do(move(), ErrInvalidAssignment)
	s.set(Fenced, 4).do(move(), ErrInvalidAssignment)
	s.restart(4, doubtful(0, 9)).do(move(), ErrInvalidAssignment)
	s.set(Active, 1).join(1, 4).do(move(), nil).want("leader=3@3 isr=[3 1]")
}
