package cluster

import (
	"cmp"
	"fmt"
	"slices"
)

// Anomaly is a way to break a promise.
type Anomaly string

// The anomalies.
const (
	Lost           Anomaly = "lost"                    // It was acknowledged, polled or below a latest offset, and is gone.
	Repeated       Anomaly = "repeated"                // It is at two offsets.
	Reordered      Anomaly = "reordered"               // It is ahead of one that its producer sent earlier.
	Moved          Anomaly = "moved"                   // It is not where it was acknowledged or polled.
	FailedButRead  Anomaly = "failed, but read"        // Its producer was told that it was not stored.
	Foreign        Anomaly = "foreign"                 // Nobody sent it to this partition.
	PollSkipped    Anomaly = "a poll skipped"          // A consumer missed offsets.
	PollWentBack   Anomaly = "a poll went back"        // A consumer got an offset again.
	LatestWentBack Anomaly = "latest offset went back" // A leader reported less than it or an earlier leader had.
	ReplicasDiffer Anomaly = "replicas differ"
)

// Findings describes each instance of each anomaly.
type Findings map[Anomaly][]string

// Check returns every way in which the history breaks the promises.
func (h *History) Check() Findings {
	c := checker{findings: Findings{}, sent: map[record]Outcome{}, stored: map[record]int64{}, logs: map[int32]Replica{}}
	for _, s := range h.Sends {
		c.sent[record{s.Partition, s.Value}] = s.Outcome
	}
	c.replicas(h.Replicas)
	c.sends(h.Sends)
	c.polls(h.Polls)
	c.latest(h.Latest)
	return c.findings
}

type record struct {
	partition int32
	value     Value
}

// A lane is one producer or consumer in one partition.
type lane struct {
	client    int
	partition int32
}

type checker struct {
	findings Findings
	sent     map[record]Outcome
	logs     map[int32]Replica // Each partition's first replica, which stands for them all.
	stored   map[record]int64  // The first offset of each record in logs.
}

func (c *checker) report(a Anomaly, partition int32, format string, args ...any) {
	c.findings[a] = append(c.findings[a], fmt.Sprintf("partition %d: ", partition)+fmt.Sprintf(format, args...))
}

func (c *checker) replicas(replicas []Replica) {
	for _, r := range replicas {
		first, seen := c.logs[r.Partition]
		if !seen {
			c.logs[r.Partition] = r
			c.log(r)
			continue
		}
		same := 0
		for same < min(len(r.Values), len(first.Values)) && r.Values[same] == first.Values[same] {
			same++
		}
		if same < max(len(r.Values), len(first.Values)) {
			c.report(ReplicasDiffer, r.Partition, "nodes %d and %d part at offset %d", first.Node, r.Node, same)
		}
	}
}

func (c *checker) log(r Replica) {
	for offset, value := range r.Values {
		key := record{r.Partition, value}
		c.read(key, int64(offset))
		if first, seen := c.stored[key]; seen {
			c.report(Repeated, r.Partition, "%s is at %d and %d", value, first, offset)
		} else {
			c.stored[key] = int64(offset)
		}
	}
}

// read checks that a record that was read had a right to exist.
func (c *checker) read(r record, offset int64) {
	switch outcome, sent := c.sent[r]; {
	case !sent:
		c.report(Foreign, r.partition, "%s is at %d", r.value, offset)
	case outcome == Failed:
		c.report(FailedButRead, r.partition, "%s is at %d", r.value, offset)
	}
}

// stayed checks that a record is still where a client was told that it is.
func (c *checker) stayed(r record, offset int64, how string) {
	values := c.logs[r.partition].Values
	switch at, stored := c.stored[r]; {
	case !stored:
		c.report(Lost, r.partition, "%s was %s at %d", r.value, how, offset)
	case offset < 0 || offset >= int64(len(values)) || values[offset] != r.value:
		c.report(Moved, r.partition, "%s was %s at %d, and is at %d", r.value, how, offset, at)
	}
}

// sends asks no order of those whose outcome is unknown: their producer has gone on, and they may arrive at any time.
func (c *checker) sends(sends []Send) {
	previous := map[lane]Send{}
	for _, s := range sends {
		if s.Outcome != OK {
			continue
		}
		c.stayed(record{s.Partition, s.Value}, s.Offset, "acknowledged")
		l := lane{s.Producer, s.Partition}
		if before, seen := previous[l]; seen && s.Offset < before.Offset {
			c.report(Reordered, s.Partition, "%s is at %d, and %s, sent before it, at %d", s.Value, s.Offset, before.Value, before.Offset)
		}
		previous[l] = s
	}
}

func (c *checker) polls(polls []Poll) {
	next := map[lane]int64{}
	for _, p := range polls {
		c.read(record{p.Partition, p.Value}, p.Offset)
		c.stayed(record{p.Partition, p.Value}, p.Offset, "polled")
		l := lane{p.Consumer, p.Partition}
		switch {
		case p.Offset > next[l]:
			c.report(PollSkipped, p.Partition, "consumer %d got %d in place of %d", p.Consumer, p.Offset, next[l])
		case p.Offset < next[l]:
			c.report(PollWentBack, p.Partition, "consumer %d got %d in place of %d", p.Consumer, p.Offset, next[l])
		}
		next[l] = p.Offset + 1
	}
}

// latest orders the answers by epoch and not by time, since a deposed leader may answer after its successor has.
func (c *checker) latest(answers []Latest) {
	highest := map[int32]Latest{}
	for _, a := range slices.SortedStableFunc(slices.Values(answers), func(a, b Latest) int { return cmp.Compare(a.LeaderEpoch, b.LeaderEpoch) }) {
		if end := len(c.logs[a.Partition].Values); a.Offset > int64(end) {
			c.report(Lost, a.Partition, "node %d said that it ends at %d, and it ends at %d", a.Node, a.Offset, end)
		}
		if before := highest[a.Partition]; a.Offset < before.Offset {
			c.report(LatestWentBack, a.Partition, "node %d said %d in epoch %d, after node %d had said %d in epoch %d",
				a.Node, a.Offset, a.LeaderEpoch, before.Node, before.Offset, before.LeaderEpoch)
		} else {
			highest[a.Partition] = a
		}
	}
}
