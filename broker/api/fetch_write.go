package api

import (
	"penstock/net/loop"
	"penstock/net/wire"
)

// write sends the last pass, with its records spliced in, and only then lets the session count it as told.
func (f *fetchReply) write(out *loop.Output) {
	var sessionID int32
	var answer []*fetchEntry
	if f.session != nil {
		sessionID, answer = f.session.id, f.session.chooseAnswer(f.incremental)
	}
	start := len(out.B)
	w := wire.NewFetchWriter(wire.BeginResponse(out.B, f.header), f.header)
	w.Begin(f.errorCode, sessionID, countTopics(answer))
	records := f.pass.first
	var leaders []wire.Endpoint
	for len(answer) > 0 {
		n := sameTopicLen(answer)
		w.BeginTopic(answer[0].key.topic.name, answer[0].key.topic.id, n)
		for _, e := range answer[:n] {
			if e.result.ErrorCode != 0 && f.header.Version >= wire.FetchHintFrom && !f.fromReplica {
				e.result.Leader = f.c.leaderHint(e.partition, e.result.ErrorCode, &leaders)
			}
			w.BeginPartition(e.key.index, &e.result)
			if e.result.RecordsLen > 0 {
				out.B = w.B
				out.Splice(&records.span)
				records = records.next
			}
			w.EndPartition(&e.result)
		}
		w.EndTopic()
		answer = answer[n:]
	}
	w.End(leaders)
	out.B = w.B
	wire.EndResponse(out.B[start:], f.pass.bytes)
	if sessionID != 0 {
		f.session.answered()
	}
}

// countTopics counts the runs of one topic. A topic may have several, since partitions are listed in the order
// in which they were read.
func countTopics(entries []*fetchEntry) (n int) {
	for ; len(entries) > 0; n++ {
		entries = entries[sameTopicLen(entries):]
	}
	return n
}

// sameTopicLen returns how many entries at the front belong to the first one's topic.
func sameTopicLen(entries []*fetchEntry) int {
	n := 1
	for n < len(entries) && entries[n].key.topic == entries[0].key.topic {
		n++
	}
	return n
}
