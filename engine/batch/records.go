package batch

import (
	"fmt"
	"math"
)

// maxRecordErrors keeps a small batch of many bad records from earning a huge reply.
const maxRecordErrors = 100

// recordChecker holds the records of one batch to its header and to the topic's rules.
type recordChecker struct {
	reader
	count            int32
	baseTimestamp    int64
	earliest, latest int64 // The timestamps allowed, besides -1.
	requireKeys      bool

	maxTimestamp int64  // Of the records so far.
	refusal      *Error // Gathers the records that are well formed but break a rule.
}

func newRecordChecker(b Batch, rules *Rules) recordChecker {
	c := recordChecker{
		count: b.Count(), baseTimestamp: b.BaseTimestamp(), requireKeys: rules.RequireKeys,
		earliest: math.MinInt64, latest: math.MaxInt64, maxTimestamp: noTimestamp,
	}
	if !rules.LogAppendTime {
		c.earliest = rules.Now - rules.MaxBeforeMs
		c.latest = rules.Now + min(rules.MaxAfterMs, math.MaxInt64-rules.Now)
	}
	return c
}

// run reads to the end of the records. skim takes the ordinary ones, and checkNext whichever it stops at.
func (c *recordChecker) run() error {
	for c.index < c.count && c.err == nil {
		if c.more() {
			c.skim()
		}
		if c.index < c.count {
			c.checkNext()
		}
	}
	if c.more() {
		return invalid("batch holds more than the %d records that it declares", c.count)
	}
	if c.err == nil && c.refusal != nil {
		return c.refusal
	}
	return c.err
}

func (c *recordChecker) checkNext() {
	index := c.index
	record := c.record()
	timestamp := c.baseTimestamp + record.timestampDelta
	switch {
	case c.err != nil:
	case record.offsetDelta != index:
		c.err = invalid("record %d of the batch has offset delta %d; deltas must count up from 0", index, record.offsetDelta)
	case c.requireKeys && !record.hasKey:
		c.blame(index, Invalid, "a record for a compacted topic needs a key")
	case timestamp != noTimestamp && timestamp < c.earliest:
		c.blame(index, BadTimestamp, fmt.Sprintf(
			"timestamp %d is before %d, the earliest that message.timestamp.before.max.ms allows", timestamp, c.earliest))
	case timestamp != noTimestamp && timestamp > c.latest:
		c.blame(index, BadTimestamp, fmt.Sprintf(
			"timestamp %d is after %d, the latest that message.timestamp.after.max.ms allows", timestamp, c.latest))
	}
	c.maxTimestamp = max(c.maxTimestamp, timestamp)
}

// blame notes a record that breaks a rule. As in Kafka, any bad timestamp decides the kind of the refusal.
func (c *recordChecker) blame(index int32, kind Kind, message string) {
	if c.refusal == nil {
		c.refusal = new(Error)
	}
	if len(c.refusal.Records) == 0 || kind == BadTimestamp && c.refusal.Kind != BadTimestamp {
		c.refusal.Kind, c.refusal.Message = kind, fmt.Sprintf("record %d of the batch is refused: %s", index, message)
	}
	c.refusal.Records = append(c.refusal.Records, RecordError{Index: index, Message: message})
	if len(c.refusal.Records) == maxRecordErrors {
		c.err = c.refusal
	}
}
