package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine/batch"
	"penstock/net/wire"
	"penstock/replication"
	"penstock/replication/metadata"
	"penstock/replication/replica"
)

const (
	produceZstdVersion = 7

	// loopDecompressBytes is how much the loop decompresses for one request: a few hundred microseconds of work.
	loopDecompressBytes = 256 << 10

	// maxRecompressedBytes bounds the new batches that one request holds. A few bytes sent can become a whole batch.
	maxRecompressedBytes = 64 << 20
)

var (
	errInternalTopic = fmt.Errorf("%w Only the broker writes to an internal topic", kerr.InvalidTopicException)
	errNoTransaction = fmt.Errorf("%w This broker has no transactions; unset transactional.id", kerr.InvalidTxnState)
	errRecompression = fmt.Errorf("%w The request grew too large when recompressed; retry", kerr.RequestTimedOut)
)

// route finds the partition of each batch, or the reason why it can have none.
func (j *produceJob) route(replicas *replication.Manager) {
	for i := range j.request.Topics {
		named := &j.request.Topics[i]
		topic, unknown := j.findTopic(replicas, named)
		for _, sent := range j.request.Partitions[named.From:named.To] {
			target := produceTarget{err: unknown}
			if topic != nil {
				target = j.routeTo(topic, sent.Index)
			}
			j.targets = append(j.targets, target)
		}
	}
}

// findTopic returns a topic, and the error to give if that is nil.
func (j *produceJob) findTopic(replicas *replication.Manager, named *wire.ProduceTopic) (*replication.Topic, error) {
	if j.header.Version >= wire.ProduceTopicIDVersion {
		return replicas.TopicByID(named.ID), kerr.UnknownTopicID
	}
	return replicas.Topic(named.Name), kerr.UnknownTopicOrPartition
}

func (j *produceJob) routeTo(topic *replication.Topic, index int32) produceTarget {
	partition := topic.Partition(index)
	switch acks := j.request.Acks; {
	case partition == nil:
		return produceTarget{err: kerr.UnknownTopicOrPartition}
	case acks != acksAll && acks != acksNone && acks != acksLeader:
		return produceTarget{err: kerr.InvalidRequiredAcks}
	case metadata.IsInternal(topic.Name):
		return produceTarget{err: errInternalTopic}
	default:
		return produceTarget{partition: partition, settings: topic.Settings(), err: partition.Err()}
	}
}

// validateOnLoop validates batches until one is too much work, and reports whether it got through them all. Each batch
// may use a part of the request's allowance in proportion to its size.
func (j *produceJob) validateOnLoop() bool {
	total := int64(1)
	for i := range j.request.Partitions {
		total += int64(len(j.request.Partitions[i].Records))
	}
	for ; j.checked < len(j.targets); j.checked++ {
		share := loopDecompressBytes * int64(len(j.request.Partitions[j.checked].Records)) / total
		err := j.validateNext(int(share) + 1)
		if errors.Is(err, batch.ErrHeavy) {
			return false
		}
		j.targets[j.checked].err = err
	}
	return true
}

// validateOnWorker validates the batches that the loop left.
func (j *produceJob) validateOnWorker(ctx context.Context) {
	for ; j.checked < len(j.targets); j.checked++ {
		target := &j.targets[j.checked]
		switch {
		case target.err != nil:
		case ctx.Err() != nil:
			target.err = replica.ErrNotLeader // The node is stopping.
		case j.recompressedBytes >= maxRecompressedBytes:
			target.err = errRecompression
		default:
			target.err = j.validateNext(0)
		}
	}
}

// validateNext returns the verdict on the first target that is not checked yet. limit is that of batch.Validate.
func (j *produceJob) validateNext(limit int) error {
	target, sent := &j.targets[j.checked], j.request.Partitions[j.checked].Records
	if target.err != nil {
		return target.err
	}
	j.rules = target.settings.Rules
	j.rules.Now = j.now
	valid, err := batch.Validate(sent, &j.rules, limit)
	if err != nil {
		return err
	}
	if err := j.checkEnvelope(sent); err != nil {
		return err
	}
	if &valid[0] != &sent[0] {
		target.recompressed = valid
		j.recompressedBytes += cap(valid)
	}
	return nil
}

// checkEnvelope refuses a sound batch that does not belong in the request that carries it.
func (j *produceJob) checkEnvelope(sent batch.Batch) error {
	switch {
	case sent.Transactional() && j.request.TransactionalID == nil:
		return kerr.TransactionalIDAuthorizationFailed
	case sent.Transactional():
		return errNoTransaction // Stored, it would open a transaction that nothing could end.
	case sent.Codec() == batch.Zstd && j.header.Version < produceZstdVersion:
		return kerr.UnsupportedCompressionType
	default:
		return nil
	}
}
