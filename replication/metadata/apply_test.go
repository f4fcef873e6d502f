package metadata

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTopicNames(t *testing.T) {
	m := apply(t, cluster(t, 1), create(topic(1, "a.b", 1)), nil)
	for name, want := range map[string]error{
		"Az09._-": nil, "...": nil, "a-b": nil, OffsetsTopic: nil, strings.Repeat("x", 249): nil,
		"": ErrInvalidName, ".": ErrInvalidName, "..": ErrInvalidName, "../x": ErrInvalidName, `a\b`: ErrInvalidName,
		"a b": ErrInvalidName, "é": ErrInvalidName, "a\x00": ErrInvalidName, strings.Repeat("x", 250): ErrInvalidName,
		"a_b": ErrInvalidName, "a.b": ErrTopicExists, ReservedTopic: ErrReservedName,
	} {
		next := apply(t, m, create(topic(2, name, 1)), want)
		if (next == m) != (want != nil) {
			t.Errorf("%q: the verdict is %v, but the image does not agree", name, want)
		}
	}
	if m.Topic("a_b") != nil || m.Topic("a.b") == nil {
		t.Error("a lookup takes '.' and '_' for the same")
	}
	apply(t, m, create(topic(2, "x.y", 1), topic(3, "x_y", 1), topic(4, "x.y", 1)), nil, ErrInvalidName, ErrTopicExists)
}

func TestAssignments(t *testing.T) {
	m := cluster(t, 2, 1)
	for _, replicas := range [][][]int32{nil, {{}}, {{1}, {}}, {{3}}, {{1, 1}}, {{1}, {1, 2}}} {
		apply(t, m, create(NewTopic{ID: id(1), Name: "t", Replicas: replicas}), ErrInvalidAssignment)
	}
	m = apply(t, m, create(NewTopic{ID: id(1), Name: "t", Replicas: [][]int32{{2, 1}}}), nil)
	want := []Partition{{Leader: 2, MinISR: 1, Replicas: []int32{2, 1}, ISR: []int32{2, 1}}}
	if got := m.Topic("t").Partitions; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestPartitionsAreBounded(t *testing.T) {
	limited := func(topics ...NewTopic) Command { return CreateTopics{Topics: topics, MaxPartitions: 5} }
	m := apply(t, cluster(t, 1), limited(topic(1, "a", 3), topic(2, "b", 3), topic(3, "c", 2)), nil, ErrLimit, nil)
	m = apply(t, m, limited(topic(4, "d", 1)), ErrLimit)
	m = apply(t, m, DeleteTopics{IDs: []TopicID{id(1)}}, nil)
	apply(t, m, limited(topic(4, "d", 3)), nil)
}

func TestConfigsAreBounded(t *testing.T) {
	configs := map[string]string{"key": strings.Repeat("x", maxConfigBytes/2)}
	a, b := topic(1, "a", 1), topic(2, "b", 1)
	a.Configs, b.Configs = configs, configs
	if m, _ := cluster(t, 1).Apply(create(a, b)); m.Topic("a") == nil || m.Topic("b") != nil {
		t.Error("want room for one of the topics and not both")
	}
}

func TestRepeatedCommandsChangeNothing(t *testing.T) {
	first, deletion := create(topic(1, "t", 1)), DeleteTopics{IDs: []TopicID{id(1)}}
	m := apply(t, cluster(t, 1), first, nil)
	if apply(t, m, first, nil) != m {
		t.Error("a second creation changed the image")
	}
	m = apply(t, m, deletion, nil)
	if apply(t, m, first, nil) != m {
		t.Error("a late creation revived a deleted topic")
	}
	m = apply(t, m, create(topic(2, "t", 1)), nil)
	if apply(t, m, deletion, nil) != m {
		t.Error("a late deletion hit the new topic of that name")
	}
	apply(t, m, DeleteTopics{IDs: []TopicID{id(2), id(2), id(3)}}, nil, nil, ErrUnknownTopicID)
	apply(t, m, create(topic(2, "other", 1), topic(0, "zero", 1)), ErrStale, ErrStale)
}

func TestRegistrationEndsLeaderships(t *testing.T) {
	m := apply(t, cluster(t, 1, 2), create(
		NewTopic{ID: id(1), Name: "shared", Replicas: [][]int32{{1, 2}, {2, 1}}},
		NewTopic{ID: id(2), Name: "elsewhere", Replicas: [][]int32{{2}}},
	), nil, nil)
	before := m.Snapshot()
	again := RegisterNode{ClusterID: testCluster, Node: Node{ID: 1, Epoch: m.Node(1).Epoch, Directories: []string{"d"}}}
	twin := again
	twin.Node.Directories = []string{"other"}
	apply(t, m, twin, ErrNodeInUse)
	next := apply(t, m, again, nil)

	if p := next.Topic("shared").Partitions; p[0].LeaderEpoch != 1 || p[0].PartitionEpoch != 1 || p[1].LeaderEpoch != 0 {
		t.Errorf("want new epochs for node 1's partition alone, got %+v", p)
	}
	if next.Node(1).Epoch <= m.Node(2).Epoch {
		t.Errorf("node epoch %d is not the highest", next.Node(1).Epoch)
	}
	if next.Topic("elsewhere") != m.Topic("elsewhere") {
		t.Error("an unchanged topic lost its pointer")
	}
	if !bytes.Equal(m.Snapshot(), before) {
		t.Error("the old image changed")
	}
	apply(t, next, again, ErrStale)
	apply(t, next, RegisterNode{ClusterID: "other", Node: Node{ID: 3}}, ErrOtherCluster)
}

func TestPartitionsAreAddedOnce(t *testing.T) {
	grow := func(n int, from int32, replicas ...[]int32) Command {
		return AddPartitions{Topics: []Growth{{Topic: id(n), From: from, Replicas: replicas}}, MaxPartitions: 3}
	}
	m := apply(t, cluster(t, 1, 2), create(topic(1, "t", 1)), nil)
	m = apply(t, m, grow(1, 1, []int32{2}), nil)
	if p := m.Topic("t").Partitions; len(p) != 2 || p[1].Leader != 2 || apply(t, m, grow(1, 1, []int32{2}), nil) != m {
		t.Errorf("want one more partition, led by node 2, got %+v", p)
	}
	apply(t, m, grow(1, 1, []int32{1}), ErrStale)
	apply(t, m, grow(1, 3, []int32{1}), ErrStale)
	apply(t, m, grow(1, 2, []int32{3}), ErrInvalidAssignment)
	apply(t, m, grow(1, 2, []int32{1}, []int32{2}), ErrLimit)
	apply(t, m, grow(2, 0, []int32{1}), ErrUnknownTopicID)
}

func TestTheDefaultPolicyIsTheSafestOfTheNodes(t *testing.T) {
	m := Empty()
	for i, step := range []struct{ defaults, want Policy }{
		{Policy{MinISR: 1, Unclean: true}, Policy{MinISR: 1, Unclean: true}},
		{Policy{MinISR: 3}, Policy{MinISR: 3}},
		{Policy{MinISR: 2, Unclean: true}, Policy{MinISR: 3}},
	} {
		m = apply(t, m, RegisterNode{ClusterID: testCluster, Node: Node{ID: int32(i), Defaults: step.defaults}}, nil)
		if m.DefaultPolicy() != step.want {
			t.Errorf("with %d nodes it is %+v, want %+v", i+1, m.DefaultPolicy(), step.want)
		}
	}
	set := func(node int32, minISR string) Command {
		return SetConfigs{Changes: []ConfigChange{{Node: node, After: map[string]string{MinISRKey: minISR}}}}
	}
	m = apply(t, m, create(NewTopic{ID: id(1), Name: "t", Replicas: [][]int32{{0, 1, 2}}}), nil)
	if m = apply(t, m, set(AllNodes, "1"), nil); m.Topic("t").Partitions[0].MinISR != 1 {
		t.Error("the cluster's config has not reached the partition")
	}
	apply(t, m, set(AllNodes, "2"), ErrStale)
	apply(t, m, set(7, "2"), ErrUnknownNode)
}

func TestABlockOfProducerIDsIsGivenOnce(t *testing.T) {
	m := apply(t, Empty(), ReserveProducerIDs{0, 10}, nil)
	apply(t, m, ReserveProducerIDs{0, 10}, ErrStale)
	apply(t, m, ReserveProducerIDs{10, 5}, ErrLimit)
	apply(t, m, ReserveProducerIDs{10, 20}, nil)
}

func TestTheNewestDeletionsAreRemembered(t *testing.T) {
	var all []TopicID
	var d deletedIDs
	for range 5 {
		for range rememberedDeletions / 2 {
			all = append(all, id(len(all)+1))
		}
		d = d.with(all[len(all)-rememberedDeletions/2:])
		newest := all[max(0, len(all)-rememberedDeletions):]
		if slices.ContainsFunc(newest, func(id TopicID) bool { return !d.contains(id) }) {
			t.Fatalf("after %d deletions, a recent one is forgotten", len(all))
		}
	}
	if d.contains(all[0]) {
		t.Error("the oldest deletion is never forgotten")
	}
}

func TestLookupsDoNotAllocate(t *testing.T) {
	name := strings.Repeat("long.", 40)
	m := apply(t, cluster(t, 1), create(topic(1, name, 1)), nil)
	if n := testing.AllocsPerRun(10, func() { _, _ = m.Topic(name), m.TopicByID(id(1)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCreate10000Topics(b *testing.B) {
	start, _ := Empty().Apply(RegisterNode{ClusterID: testCluster, Node: Node{ID: 1}})
	for b.Loop() {
		m := start
		for i := range 10_000 {
			m, _ = m.Apply(create(topic(i+1, fmt.Sprint("topic-", i), 1)))
		}
	}
}
