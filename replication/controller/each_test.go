package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"penstock/replication/metadata"
)

func setting(topic, key string) ConfigEdit {
	return ConfigEdit{Topic: topic, Edit: func(current map[string]string) (map[string]string, error) {
		next := map[string]string{key: "set"}
		maps.Copy(next, current)
		return next, nil
	}}
}

func TestAnEditThatWasOvertakenIsMadeOnTopOfTheOther(t *testing.T) {
	c, log := threeNodes(t, Options{})
	must(t, create(t, c, "u").Err)
	log.rival = metadata.SetConfigs{Changes: []metadata.ConfigChange{{Topic: c.Image().Topic("t").ID, After: map[string]string{"theirs": "set"}}}}
	refused := errors.New("refused")
	wantErrors(t, c.AlterConfigs(t.Context(), []ConfigEdit{
		setting("missing", "ours"),
		setting("u", "ours"),
		{Node: metadata.AllNodes, Edit: func(map[string]string) (map[string]string, error) { return nil, refused }},
		setting("t", "ours"),
	}, false), ErrUnknownTopic, nil, refused, nil)
	if both, one := c.Image().Topic("t").Configs, c.Image().Topic("u").Configs; len(both) != 2 || len(one) != 1 {
		t.Errorf("the topics have %v and %v", both, one)
	}
}

func TestGrowthThatWasOvertakenIsPlannedAgain(t *testing.T) {
	c, log := threeNodes(t, Options{})
	grow := func(count int) []error {
		topic := c.Image().Topic("t")
		log.rival = metadata.AddPartitions{MaxPartitions: 100, Topics: []metadata.Growth{
			{Topic: topic.ID, From: int32(len(topic.Partitions)), Replicas: [][]int32{{3, 2, 1}, {3, 2, 1}}},
		}}
		return c.CreatePartitions(t.Context(), []GrowthSpec{{Topic: "t", Count: count}}, false)
	}
	wantErrors(t, grow(6), nil)
	wantErrors(t, grow(7), ErrInvalidPartitions)
	if got := len(c.Image().Topic("t").Partitions); got != 8 {
		t.Errorf("the topic has %d partitions", got)
	}
}

func TestChangesSurviveALostLeadership(t *testing.T) {
	for _, first := range []fate{dropped, committedBlind, overtaken} {
		c, log := threeNodes(t, Options{})
		log.fates = []fate{first}
		wantErrors(t, c.CreatePartitions(t.Context(), []GrowthSpec{{Topic: "t", Count: 5}}, false), nil)
		log.fates = []fate{first}
		wantErrors(t, c.AlterConfigs(t.Context(), []ConfigEdit{setting("t", "key")}, false), nil)
		log.fates = []fate{first}
		id := metadata.PartitionID{Topic: c.Image().Topic("t").ID}
		wantErrors(t, c.Reassign(t.Context(), []metadata.Move{{ID: id, Replicas: []int32{3, 2}}}), nil)
		if got := c.Image().Topic("t"); len(got.Partitions) != 5 || len(got.Configs) != 1 || !slices.Equal(got.Partitions[0].Replicas, []int32{3, 2}) {
			t.Errorf("fate %d: got %+v", first, got)
		}
	}
}

func TestAnElectionThatWasOvertakenIsJudgedAfresh(t *testing.T) {
	c, log := threeNodes(t, Options{})
	id := metadata.PartitionID{Topic: c.Image().Topic("t").ID} // Node 1 leads it.
	wantErrors(t, c.Reassign(t.Context(), []metadata.Move{{ID: id, Replicas: []int32{3, 2, 1}}}), nil)
	log.rival = metadata.SetNodeStates{State: metadata.Fenced, Nodes: []metadata.Member{c.Image().Node(1).Member(), c.Image().Node(3).Member()}}
	wantErrors(t, c.ElectLeaders(t.Context(), []metadata.PartitionID{id, {Topic: id.Topic, Index: 3}}, false),
		metadata.ErrPreferredUnavailable, metadata.ErrUnknownPartition)
}

func TestWhatIsRefusedOrOnlyTriedStaysOutOfTheLog(t *testing.T) {
	c, log := threeNodes(t, Options{})
	must(t, create(t, c, "u").Err)
	log.entries = 0
	wantErrors(t, c.CreatePartitions(t.Context(), []GrowthSpec{{Topic: "t", Count: MaxPerRequest}, {Topic: "u", Count: 5}}, true), nil, metadata.ErrLimit)
	wantErrors(t, c.AlterConfigs(t.Context(), []ConfigEdit{setting("t", "key")}, true), nil)
	wantErrors(t, c.AlterConfigs(t.Context(), slices.Repeat([]ConfigEdit{setting("t", "key")}, MaxPerRequest+1), false)[:1], metadata.ErrLimit)
	wantErrors(t, []error{c.Unregister(t.Context(), 2), c.Unregister(t.Context(), 4)}, metadata.ErrNodeInUse, metadata.ErrUnknownNode)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantErrors(t, c.AlterConfigs(cancelled, []ConfigEdit{setting("t", "key")}, false), context.Canceled)
	if log.entries != 0 {
		t.Errorf("%d entries were written", log.entries)
	}
}
