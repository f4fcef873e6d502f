package metadata

import (
	"slices"

	"pgregory.net/rapid"
)

const drawnNodes = 4

// commands draws a log. Most of its commands are decided from the image before them, so that they take effect, and
// the others from an earlier one. There are so few ids and names that they often meet and contradict each other.
func commands() *rapid.Generator[[]Command] {
	return rapid.Custom(func(t *rapid.T) (log []Command) {
		images := []*Image{Empty()}
		add := func(c Command) {
			next, _ := images[len(log)].Apply(c)
			log, images = append(log, c), append(images, next)
		}
		for node := range int32(drawnNodes) {
			add(RegisterNode{ClusterID: testCluster, Node: Node{ID: node, Directories: []string{"x"}}})
			add(SetNodeStates{State: Active, Nodes: []Member{{node, int64(node) + 1}}})
		}
		add(create(NewTopic{ID: id(1), Name: "a", Replicas: [][]int32{{0, 1, 2}, {3, 2, 1}}}))
		for range rapid.IntRange(40, 120).Draw(t, "length") {
			d := drawer{t: t}
			d.m = images[len(log)-oneOf(d, 0, 0, 0, 0, 1, 5)]
			add(d.command())
		}
		return log
	})
}

type drawer struct {
	t *rapid.T
	m *Image
}

// oneOf chooses evenly, as rapid's own liking for the first choices would leave the last ones rare.
func oneOf[T any](d drawer, choices ...T) T {
	scattered := rapid.Uint64().Draw(d.t, "choice") * 0x9E3779B97F4A7C15 >> 32
	return choices[scattered%uint64(len(choices))]
}

func (d drawer) node() int32      { return oneOf[int32](d, 0, 1, 2, 3) }
func (d drawer) topicID() TopicID { return id(oneOf(d, 0, 1, 2, 3, 4, 5, 6)) }

func (d drawer) nodes() []int32 {
	return rapid.SliceOfNDistinct(rapid.Int32Range(0, drawnNodes-1), 0, 3, rapid.ID).Draw(d.t, "nodes")
}

func (d drawer) member(node int32) Member {
	if n := d.m.Node(node); n != nil {
		return n.Member()
	}
	return Member{Node: node}
}

func (d drawer) configs() map[string]string {
	return map[string]string{MinISRKey: oneOf(d, "1", "2", "3", "x"), UncleanKey: oneOf(d, "false", "false", "true")}
}

func (d drawer) partition() (PartitionID, *Partition) {
	topics := slices.Collect(d.m.Topics())
	if len(topics) == 0 {
		return PartitionID{Index: -1}, &Partition{}
	}
	t := oneOf(d, topics...)
	index := oneOf(d, 0, len(t.Partitions)-1)
	return PartitionID{Topic: t.ID, Index: int32(index)}, &t.Partitions[index]
}

func (d drawer) command() Command {
	where, p := d.partition()
	who := d.member(d.node())
	switch oneOf(d, kindRegisterNode, kindRegisterNode, kindCreateTopics, kindDeleteTopics, kindReserveProducerIDs,
		kindSetNodeStates, kindSetNodeStates, kindSetNodeStates, kindSetNodeStates, kindUnregisterNode,
		kindDisownReplicas, kindDisownReplicas, kindChangePartitions, kindChangePartitions, kindChangePartitions,
		kindElectLeaders, kindReassign, kindReassign, kindAddPartitions, kindSetConfigs) {
	case kindRegisterNode:
		return RegisterNode{ClusterID: testCluster, Node: Node{
			ID: who.Node, Epoch: who.Epoch, Rack: "r", Endpoints: []Endpoint{{"PLAINTEXT", "host", 9092}},
			Directories: []string{oneOf(d, "x", "x", "y")}, Defaults: Policy{MinISR: oneOf[int32](d, 0, 0, 0, 3)},
		}}
	case kindCreateTopics:
		newTopic := func() NewTopic {
			return NewTopic{ID: d.topicID(), Name: oneOf(d, "a", "ab", "a.b", "a_b", ".."), Configs: d.configs(), Replicas: [][]int32{d.nodes()}}
		}
		return CreateTopics{Topics: []NewTopic{newTopic(), newTopic()}, MaxPartitions: 6}
	case kindDeleteTopics:
		return DeleteTopics{IDs: []TopicID{d.topicID(), d.topicID()}}
	case kindReserveProducerIDs:
		return ReserveProducerIDs{First: d.m.NextProducerID(), End: d.m.NextProducerID() + oneOf[int64](d, -1, 0, 2)}
	case kindSetNodeStates:
		return SetNodeStates{State: oneOf(d, Active, Active, Active, Fenced, Stopping, 7), Nodes: []Member{who, d.member(d.node())}}
	case kindUnregisterNode:
		return UnregisterNode{Node: who}
	case kindDisownReplicas:
		return DisownReplicas{From: who, Replicas: []Disowned{{ID: where, Doubtful: oneOf(d, true, true, false), End: int64(d.node())}}}
	case kindChangePartitions:
		return ChangePartitions{From: oneOf(d, who, d.member(p.Leader)), Changes: []PartitionChange{{
			ID: where, Kind: oneOf(d, ChangeISR, ChangeISR, ChangeISR, Resign, ReplicaFailed, ReplicaLost, 9),
			LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch,
			Joining: []Member{who, d.member(d.node())}, Leaving: oneOf(d, nil, d.nodes()),
		}}}
	case kindElectLeaders:
		return ElectLeaders{Unclean: oneOf(d, false, true), Partitions: []Election{{ID: where, LeaderEpoch: p.LeaderEpoch}}}
	case kindReassign:
		return Reassign{Moves: []Move{{ID: where, Replicas: d.nodes()}}}
	case kindAddPartitions:
		return AddPartitions{Topics: []Growth{{Topic: where.Topic, From: where.Index + 1, Replicas: [][]int32{d.nodes()}}}, MaxPartitions: 6}
	}
	change := ConfigChange{Node: oneOf(d, AllNodes, who.Node), After: d.configs()}
	change.Before = d.m.NodeConfigs(change.Node)
	if t := d.m.TopicByID(where.Topic); t != nil && oneOf(d, false, true) {
		change.Topic, change.Before = t.ID, t.Configs
	}
	return SetConfigs{Changes: []ConfigChange{change}}
}
