package api

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine/batch"
	"penstock/net/loop"
	"penstock/net/wire"
	"penstock/replication"
	"penstock/replication/replica"
)

// What a producer waits for.
const (
	acksAll    = -1
	acksNone   = 0
	acksLeader = 1
)

const (
	produceStorageErrorVersion = 4

	// maxWaitingReplyBytes stops a connection from producing more while that much of its replies waits for the disk.
	maxWaitingReplyBytes = 1 << 20

	// maxExplainedBytes bounds the error messages in a reply. Past it, partitions get their codes alone.
	maxExplainedBytes = 256 << 10

	// maxPooledEntries keeps the memory of a rare huge request from staying in the pools.
	maxPooledEntries = 16 << 10
)

// produces is a connection's part in Produce.
type produces struct {
	offloaded    *produceJob // The request that a worker has checked, or is checking.
	waitingBytes int         // The size of the replies that are queued.

	// Only the reply at the head of the queue watches, and only one partition, so one Watch serves them all.
	watch   replication.Watch
	watched *replication.Partition
}

// produceJob is the working memory of one request, from its decoding until its reply is encoded.
type produceJob struct {
	header  wire.Header
	request wire.ProduceRequest
	now     int64 // Unix milliseconds.

	targets []produceTarget      // One for each of request.Partitions.
	results []wire.ProduceResult // Likewise.

	checked           int         // How many targets have been validated.
	rules             batch.Rules // Those of the target being validated.
	recompressedBytes int
	explainedBytes    int
	leaders           []wire.Endpoint // Those that the results name.
}

// produceTarget is where one batch goes, and how far it got.
type produceTarget struct {
	partition    *replication.Partition
	settings     *replication.Settings
	recompressed batch.Batch   // To be stored in place of what was sent, if not nil.
	term         *replica.Term // The leadership that stored it.
	end          int64         // The offset after the batch, once it is stored.
	err          error
}

var produceJobs = sync.Pool{New: func() any { return new(produceJob) }}

func (j *produceJob) release() {
	if cap(j.request.Topics)+cap(j.request.Partitions) > maxPooledEntries {
		return
	}
	clear(j.targets)
	*j = produceJob{request: j.request, targets: j.targets[:0], results: j.results[:0]}
	produceJobs.Put(j)
}

// produce appends a request's batches and queues its reply, then lets the next request in without waiting for the disk.
// A request that is too much work for the loop to validate is left unconsumed while a worker does it, which keeps the
// appends of a connection in the order they came.
func (c *connection) produce(h wire.Header, body []byte) loop.Outcome {
	if c.produces.waitingBytes >= maxWaitingReplyBytes || c.server.replicas.Congested(c.wake) {
		return loop.Later
	}
	job, checked := c.produces.offloaded, true
	if c.produces.offloaded = nil; job == nil {
		job, checked = produceJobs.Get().(*produceJob), false
	}
	// An offloaded request is decoded again because its frame may have moved.
	if err := job.request.Decode(h, body); err != nil {
		return c.refuse(err)
	}
	if !checked {
		job.header, job.now = h, c.conn.Now().UnixMilli()
		job.route(c.server.replicas)
		if !job.validateOnLoop() {
			return c.offloadProduce(job, len(body))
		}
	}
	outcome := c.finishProduce(job)
	job.release()
	return outcome
}

func (c *connection) offloadProduce(job *produceJob, bodyLen int) loop.Outcome {
	c.produces.offloaded = job
	c.conn.Offload(func(frame []byte) {
		_ = job.request.Decode(job.header, frame[len(frame)-bodyLen:]) // These bytes have been decoded once already.
		job.validateOnWorker(c.server.ctx)
	})
	return loop.Later
}

func (c *connection) finishProduce(job *produceJob) loop.Outcome {
	firstErr := job.appendAll()
	c.server.engine.Commit()
	if firstErr != nil && job.header.Version >= wire.ProduceHintVersion {
		c.hintLeaders(job)
	}
	switch {
	case job.request.Acks != acksNone:
		c.conn.Queue(c.newProduceReply(job))
	case firstErr != nil:
		return c.refuse(firstErr) // The only way to tell a producer that reads no replies.
	}
	return loop.Next
}

func (c *connection) hintLeaders(job *produceJob) {
	for i := range job.results {
		result := &job.results[i]
		result.Leader = c.leaderHint(job.targets[i].partition, result.ErrorCode, &job.leaders)
	}
}

// appendAll stores each batch that has passed, fills in every result, and returns the first error.
func (j *produceJob) appendAll() (firstErr error) {
	for i := range j.targets {
		target := &j.targets[i]
		j.results = append(j.results, wire.ProduceResult{BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1})
		result := &j.results[i]
		if target.err == nil {
			target.err = j.append(target, j.request.Partitions[i].Records, result)
		}
		if target.partition != nil && target.partition.Log() != nil {
			result.LogStartOffset = target.partition.Log().Start()
		}
		if target.err != nil {
			j.explain(result, target.err)
			if firstErr == nil {
				firstErr = target.err
			}
		}
	}
	return firstErr
}

// append stores one batch. A resend gets the figures of the original, and so waits for the same offset.
func (j *produceJob) append(target *produceTarget, b batch.Batch, result *wire.ProduceResult) error {
	if target.recompressed != nil {
		b = target.recompressed
	}
	stored, term, err := target.partition.Append(b, j.request.Acks == acksAll, j.now)
	if err != nil {
		return err
	}
	target.term, target.end, result.BaseOffset = term, stored.LastOffset+1, stored.BaseOffset
	if target.settings.Rules.LogAppendTime {
		result.LogAppendTime = stored.Timestamp
	}
	return nil
}

// explain puts an error into a result.
func (j *produceJob) explain(result *wire.ProduceResult, err error) {
	result.ErrorCode = errorCodeBefore(err, j.header.Version, produceStorageErrorVersion)
	codeSaysItAll := errors.Is(kerr.ErrorForCode(result.ErrorCode), err) // Unless err wraps it, to say more.
	if codeSaysItAll || j.explainedBytes >= maxExplainedBytes {
		return
	}
	result.Message = err.Error()
	j.explainedBytes += len(result.Message)
	if refusal, ok := errors.AsType[*batch.Error](err); ok {
		for _, record := range refusal.Records {
			result.RecordErrors = append(result.RecordErrors, wire.RecordError(record))
			j.explainedBytes += len(record.Message)
		}
	}
}
