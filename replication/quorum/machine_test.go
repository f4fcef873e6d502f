package quorum

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"penstock/replication/metadata"
)

func TestEachCommandIsAppliedOnceWhicheverWayItComes(t *testing.T) {
	register := func(index uint64) *raft.Log { // It would succeed again after the next one.
		c := metadata.Command(metadata.RegisterNode{ClusterID: "c"})
		if index%2 == 0 {
			c = metadata.UnregisterNode{Node: metadata.Member{Epoch: int64(index / 2)}}
		}
		return &raft.Log{Index: index, Data: metadata.EncodeCommand(c)}
	}
	fail := func(err error) { t.Error(err) }
	plain, ahead, restarted := newMachine(fail), newMachine(fail), newMachine(fail)
	for index := uint64(1); index <= 4; index++ {
		must(t, ahead.apply(entry{index: index, command: register(index).Data}))
	}
	if ahead.Apply(register(1)); ahead.image.Load().Node(0) != nil {
		t.Error("a command was applied twice")
	}
	image, err := ahead.Snapshot() // Raft takes it for that of index 1.
	must(t, err)
	var stored sink
	must(t, image.Persist(&stored))
	must(t, restarted.Restore(io.NopCloser(bytes.NewReader(stored.Bytes()))))

	plain.Apply(register(1))
	for _, m := range []*machine{plain, ahead, restarted} {
		for index := uint64(2); index <= 7; index++ {
			m.Apply(register(index))
		}
		must(t, m.restoreSnapshot(stored.Bytes())) // It is older by now.
		if n := m.image.Load().Node(0); n == nil || n.Epoch != 4 {
			t.Errorf("after four registrations the node is %+v", n)
		}
	}
}

func TestShortCommandsThatVisitManyPartitionsWeighMore(t *testing.T) {
	image, _ := metadata.Empty().Apply(metadata.RegisterNode{ClusterID: "c"})
	node := []metadata.Member{{Epoch: 1}}
	image, _ = image.Apply(metadata.SetNodeStates{State: metadata.Active, Nodes: node})
	topic := metadata.NewTopic{ID: metadata.TopicID{9}, Name: "t", Replicas: slices.Repeat([][]int32{{0}}, 1000)}
	for _, c := range []struct {
		command metadata.Command
		want    int
	}{
		{metadata.CreateTopics{Topics: []metadata.NewTopic{topic}, MaxPartitions: 1e6}, 1000 * copyWeight},
		{metadata.AddPartitions{Topics: []metadata.Growth{{Topic: topic.ID, From: 1000, Replicas: [][]int32{{0}}}}, MaxPartitions: 1e6}, 1001 * copyWeight},
		{metadata.SetNodeStates{State: metadata.Fenced, Nodes: node}, 1001 * visitWeight},
		{metadata.ReserveProducerIDs{End: 1}, 0},
	} {
		next, verdicts := image.Apply(c.command)
		if got := replayWeight(c.command, image, next); got != c.want {
			t.Errorf("%T weighs %d, with the verdicts %v", c.command, got, verdicts)
		}
		image = next
	}
}
