package cluster

import (
	"maps"
	"slices"
	"testing"
)

// sound is a history with all that may look wrong and is not.
func sound() *History {
	h := &History{
		Sends: []Send{
			{Producer: 1, Value: "late", Outcome: Unknown},
			{Producer: 1, Value: "a", Outcome: OK, Offset: 1},
			{Producer: 1, Value: "b", Outcome: OK, Offset: 2},
			{Producer: 2, Value: "first", Outcome: OK, Offset: 0},
			{Producer: 2, Value: "refused", Outcome: Failed},
			{Producer: 2, Value: "vanished", Outcome: Unknown},
			{Producer: 1, Partition: 1, Value: "elsewhere", Outcome: OK, Offset: 0},
		},
		Polls: []Poll{{1, 0, 0, "first"}, {1, 0, 1, "a"}, {2, 0, 0, "first"}, {1, 1, 0, "elsewhere"}, {1, 0, 2, "b"}},
		Latest: []Latest{
			{Node: 1, LeaderEpoch: 0, Offset: 1},
			{Node: 2, LeaderEpoch: 1, Offset: 3},
			{Node: 1, LeaderEpoch: 0, Offset: 2}, // It has not yet heard that it is deposed.
			{Node: 2, Partition: 1, LeaderEpoch: 2, Offset: 1},
		},
		Replicas: []Replica{{Node: 1}, {Node: 2}, {Node: 1, Partition: 1, Values: []Value{"elsewhere"}}},
	}
	h.store("first", "a", "b", "late")
	return h
}

// store forges both replicas of partition 0.
func (h *History) store(values ...Value) {
	h.Replicas[0].Values, h.Replicas[1].Values = values, slices.Clone(values)
}

func TestCheckNamesEachAnomalyAndNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		forge func(*History)
		want  []Anomaly
	}{
		"nothing":                         {func(*History) {}, nil},
		"an acknowledged record is gone":  {func(h *History) { h.Sends[5].Outcome, h.Sends[5].Offset = OK, 4 }, []Anomaly{Lost}},
		"a polled record is gone":         {func(h *History) { h.Polls = append(h.Polls, Poll{1, 0, 3, "vanished"}) }, []Anomaly{Lost}},
		"a reported end is gone":          {func(h *History) { h.Latest[1].Offset = 5 }, []Anomaly{Lost}},
		"a partition is gone":             {func(h *History) { h.Replicas = h.Replicas[:2] }, []Anomaly{Lost}},
		"a retry is stored":               {func(h *History) { h.store("first", "a", "b", "a") }, []Anomaly{Repeated}},
		"an unknown send is stored twice": {func(h *History) { h.store("first", "a", "b", "late", "late") }, []Anomaly{Repeated}},
		"a later send overtakes":          {func(h *History) { h.Sends[1], h.Sends[2] = h.Sends[2], h.Sends[1] }, []Anomaly{Reordered}},
		"a wrong offset is acknowledged":  {func(h *History) { h.Sends[3].Offset = 3 }, []Anomaly{Moved}},
		"no offset is acknowledged":       {func(h *History) { h.Sends[3].Offset = -1 }, []Anomaly{Moved}},
		"an offset changes its record":    {func(h *History) { h.Polls[4].Value = "late" }, []Anomaly{Moved}},
		"a refused record is stored":      {func(h *History) { h.store("first", "a", "b", "refused") }, []Anomaly{FailedButRead}},
		"a refused record is polled":      {func(h *History) { h.Polls[4].Value = "refused" }, []Anomaly{FailedButRead, Lost}},
		"a record is in another's log":    {func(h *History) { h.store("first", "a", "b", "elsewhere") }, []Anomaly{Foreign}},
		"a consumer skips":                {func(h *History) { h.Polls = slices.Delete(h.Polls, 1, 2) }, []Anomaly{PollSkipped}},
		"a consumer begins late":          {func(h *History) { h.Polls = h.Polls[1:] }, []Anomaly{PollSkipped}},
		"a consumer goes back":            {func(h *History) { h.Polls = append(h.Polls, h.Polls[4]) }, []Anomaly{PollWentBack}},
		"a new leader reports less":       {func(h *History) { h.Latest[1].Offset = 1 }, []Anomaly{LatestWentBack}},
		"one leader reports less":         {func(h *History) { h.Latest[2].Offset = 0 }, []Anomaly{LatestWentBack}},
		"a replica has another record":    {func(h *History) { h.Replicas[1].Values[3] = "vanished" }, []Anomaly{ReplicasDiffer}},
		"a replica is short":              {func(h *History) { h.Replicas[1].Values = h.Replicas[1].Values[:3] }, []Anomaly{ReplicasDiffer}},
		"a replica is long":               {func(h *History) { h.Replicas[0].Values = h.Replicas[0].Values[:3] }, []Anomaly{ReplicasDiffer}},
	} {
		h := sound()
		c.forge(h)
		if found := h.Check(); !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
			t.Errorf("%s: found %q, want %q", name, found, c.want)
		}
	}
}
