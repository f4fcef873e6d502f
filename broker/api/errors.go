package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/engine"
	"penstock/engine/batch"
	"penstock/engine/producer"
	"penstock/replication"
	"penstock/replication/replica"
)

// errorCodes maps what the layers below report to what Kafka's clients know.
var errorCodes = []struct {
	cause error
	kafka *kerr.Error
}{
	{replica.ErrNotLeader, kerr.NotLeaderForPartition},
	{replication.ErrFencedEpoch, kerr.FencedLeaderEpoch},
	{replication.ErrUnknownEpoch, kerr.UnknownLeaderEpoch},
	{replication.ErrNewLeader, kerr.OffsetNotAvailable},
	{replica.ErrNotEnoughReplicas, kerr.NotEnoughReplicas},
	{replica.ErrUncommitted, kerr.OffsetOutOfRange},
	{engine.ErrOutOfRange, kerr.OffsetOutOfRange},
	{engine.ErrDeleted, kerr.UnknownTopicOrPartition},
	{engine.ErrTooLarge, kerr.RecordListTooLarge},
	{producer.ErrOutOfOrder, kerr.OutOfOrderSequenceNumber},
	{producer.ErrStaleEpoch, kerr.InvalidProducerEpoch},
	// Kafka has no code for this. Every client retries this one, and takes it to mean that nothing was written.
	{producer.ErrTooMany, kerr.NotEnoughReplicas},
}

var batchErrorCodes = map[batch.Kind]*kerr.Error{
	batch.Invalid:      kerr.InvalidRecord,
	batch.Corrupt:      kerr.CorruptMessage,
	batch.TooLarge:     kerr.MessageTooLarge,
	batch.BadTimestamp: kerr.InvalidTimestamp,
}

// errorCode returns Kafka's code for the error of a partition, or 0 for nil. A handler that knows the code itself
// passes a *kerr.Error, bare or wrapped.
func errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*kerr.Error](err); ok {
		return e.Code
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.cause) {
			return known.kafka.Code
		}
	}
	if e, ok := errors.AsType[*batch.Error](err); ok && !errors.Is(err, engine.ErrOffline) {
		return batchErrorCodes[e.Kind].Code
	}
	return kerr.KafkaStorageError.Code // What is left comes from a disk: full, offline or failing to read.
}

// errorCodeBefore is errorCode for an API whose clients learnt of KAFKA_STORAGE_ERROR only in version storageFrom. They
// give up on a code they do not know, so older ones get another that makes them refresh their metadata and retry.
func errorCodeBefore(err error, version, storageFrom int16) int16 {
	code := errorCode(err)
	if code == kerr.KafkaStorageError.Code && version < storageFrom {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}
