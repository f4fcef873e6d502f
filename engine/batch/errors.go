package batch

import (
	"errors"
	"fmt"
)

// ErrHeavy means that a batch needs more work than the caller of Validate allowed. It is no verdict on the batch.
var ErrHeavy = errors.New("batch needs more work than its limit allows; validate it again without one")

// Kind sorts refusals as Kafka's error codes do.
type Kind int8

// The kinds of refusal.
const (
	Invalid      Kind = iota // The batch is malformed, or breaks a rule of the topic.
	Corrupt                  // The bytes were damaged after they were checksummed.
	TooLarge                 // The batch is above Rules.MaxBytes, as sent or as recompressed.
	BadTimestamp             // A timestamp is outside the topic's limits.
)

// Error says why a batch was refused.
type Error struct {
	Kind    Kind
	Message string
	Records []RecordError // The first records that broke a rule of the topic, if that was the cause.
}

// RecordError blames one record of a batch.
type RecordError struct {
	Index   int32
	Message string
}

func (e *Error) Error() string { return e.Message }

func refuse(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(Invalid, format, args...) }
func corrupt(format string, args ...any) error { return refuse(Corrupt, format, args...) }
