package api

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/net/wire"
	"penstock/replication"
	"penstock/replication/metadata"
)

// fetchStorageErrorFrom is the first version of Fetch whose clients know KAFKA_STORAGE_ERROR.
const fetchStorageErrorFrom = 6

// readPass is what one reading of a session's pending partitions found. Each partition's own result is in its entry.
type readPass struct {
	bytes  int
	urgent bool // Waiting would not improve the answer.

	// The records, in the order of the entries that have any. They outlive our hold on the session.
	first, last *heldSpan
}

// heldSpan is a list node, so that a span keeps its address while the loop sends it.
type heldSpan struct {
	span engine.Span
	next *heldSpan
}

var heldSpans = sync.Pool{New: func() any { return new(heldSpan) }}

func (h *heldSpan) release() {
	h.span.Release()
	h.next = nil
	heldSpans.Put(h)
}

func (p *readPass) hold(h *heldSpan) {
	if p.last == nil {
		p.first = h
	} else {
		p.last.next = h
	}
	p.last = h
	p.bytes += h.span.Len()
}

func (p *readPass) release() {
	for p.first != nil {
		h := p.first
		p.first = h.next
		h.release()
	}
	*p = readPass{}
}

// read replaces f.pass with a new one. Unless it may block, it gives up at the first partition that would wait for the
// disk, and returns false: to call that partition empty would starve it beside one that is always warm.
func (f *fetchReply) read(mayBlock bool) bool {
	f.pass.release()
	f.session.collectChanges()
	for _, e := range f.session.pending {
		err := f.readPartition(e, mayBlock)
		if err == nil {
			continue
		}
		if !mayBlock && errors.Is(err, engine.ErrCold) {
			f.pass.release()
			return false
		}
		code := errorCodeBefore(err, f.header.Version, fetchStorageErrorFrom)
		e.result = wire.FetchResult{ErrorCode: code, HighWatermark: -1, LastStable: -1, LogStart: -1}
		// A partition that was unknown from the start does not end the wait, or its consumer would spin on the others.
		f.pass.urgent = f.pass.urgent || e.partition != nil
	}
	return true
}

// readPartition sets e.result, and adds e's records to the pass.
func (f *fetchReply) readPartition(e *fetchEntry, mayBlock bool) error {
	if err := f.checkPartition(e); err != nil {
		return err
	}
	// With no transactions, all that is below the high watermark is stable.
	start, high := e.partition.Log().Start(), e.partition.HighWatermark()
	e.result = wire.FetchResult{HighWatermark: high, LastStable: high, LogStart: start}
	if e.want.Offset < start {
		return engine.ErrOutOfRange
	}
	if len(f.rack) > 0 {
		if e.result.ReadReplica, e.result.Redirected = f.replicaInRack(e); e.result.Redirected {
			f.pass.urgent = true
			return nil
		}
	}
	// A follower may merely be behind, so only the leader can say that a client's log has diverged.
	if last := e.want.LastFetchedEpoch; last >= 0 && e.partition.Err() == nil {
		epoch, end := e.partition.EpochEnd(last)
		if epoch == replication.NoEpoch {
			return engine.ErrOutOfRange
		}
		if epoch < last || end < e.want.Offset {
			e.result.Diverged, e.result.Epoch, e.result.EpochEnd = true, epoch, end
			f.pass.urgent = true
			return nil
		}
	}
	e.result.ListAborted = f.readCommitted
	if e.want.Offset == high {
		return nil
	}
	return f.readRecords(e, mayBlock)
}

func (f *fetchReply) checkPartition(e *fetchEntry) error {
	switch {
	case e.partition == nil && e.topicMissing && f.session.byID:
		return kerr.UnknownTopicID
	case e.partition == nil:
		return kerr.UnknownTopicOrPartition
	case f.fromReplica:
		// Followers are streamed to, and never fetch. This is Kafka's answer to a node that is not a follower.
		return kerr.NotLeaderForPartition
	}
	return e.refusal(f.anyReplica)
}

// replicaInRack picks a follower in the client's rack, unless the leader is there too. Only a leader knows of any.
func (f *fetchReply) replicaInRack(e *fetchEntry) (node int32, found bool) {
	image := f.c.server.replicas.Image()
	inRack := func(id int32) bool {
		n := image.Node(id)
		return n != nil && n.Rack == string(f.rack) && n.State == metadata.Active && endpointIndex(n, f.c.call.listener) >= 0
	}
	if inRack(e.partition.State().Leader) {
		return 0, false
	}
	return e.partition.Holder(e.want.Offset, inRack)
}

// readRecords reads within the partition's limit and what is left of the request's. The first batch of the answer is
// exempt from both, so that a consumer always makes progress.
func (f *fetchReply) readRecords(e *fetchEntry, mayBlock bool) error {
	r := engine.Read{
		Offset:     e.want.Offset,
		Limit:      e.result.HighWatermark,
		MaxBytes:   max(0, min(int(e.want.MaxBytes), f.maxBytes-f.pass.bytes)),
		AtLeastOne: f.pass.bytes == 0,
		MayBlock:   mayBlock,
	}
	if r.Offset < r.Limit && !r.AtLeastOne && r.MaxBytes < batch.HeaderSize {
		f.pass.urgent = true
		return nil // No batch could fit, so spare the lookup.
	}
	h := heldSpans.Get().(*heldSpan)
	err := e.partition.Log().Read(&h.span, r)
	// What a limit or a segment's end has left behind counts as enough: more data would not make this answer longer.
	f.pass.urgent = f.pass.urgent || err == nil && h.span.More()
	if err != nil || h.span.Len() == 0 {
		h.release()
		return err
	}
	e.result.RecordsLen = h.span.Len()
	f.pass.hold(h)
	return nil
}
