package loadgen

import (
	"errors"
	"math"
	"slices"
	"time"

	"penstock/engine/batch"
)

// maxGaps bounds a stream's memory of what it skipped. Beyond it a late batch counts as lost and repeated.
const maxGaps = 64

var errRecompressed = errors.New("the cluster compressed the batches, so they cannot be compared with what was sent; " +
	"set compression.type=producer")

// A consumer verifies and times what one fetcher reads.
type consumer struct {
	run     *run
	fetcher *fetcher
	step    float64 // Of the schedules that write to its broker.
	meter   *meter
	faults  Verification // Only what shows batch by batch. What is missing shows at the end.
}

func (c *consumer) visit(partition int32, b batch.Batch, arrived time.Time) error {
	count := max(1, int64(b.Count())) // A damaged count must not hide its batch.
	producer, known := c.run.producerIndex[b.ProducerID()]
	planned, intact := c.run.template.match(b)
	switch {
	case !known:
		c.faults.Foreign += count
		return nil
	case !intact && b.Codec() != batch.None && b.CheckCRC() == nil:
		return errRecompressed
	case !intact:
		c.faults.Corrupt += count
		return nil
	}
	switch c.run.stream(partition, producer).take(b.BaseSequence(), count) {
	case repeated:
		c.faults.Repeated += count
		return nil
	case reordered:
		c.faults.Reordered += count
	case inOrder:
	}
	c.meter.arrive(planned, c.step, count, arrived.Sub(c.run.start))
	c.run.read.Add(count)
	return nil
}

// A stream follows the records of one producer in one partition, which are numbered from 0.
type stream struct {
	next int64 // One past the highest record seen.
	read int64 // Distinct records seen.
	gaps []gap // What has not been seen below next.
}

type gap struct{ from, to int64 }

type arrival int

const (
	inOrder arrival = iota
	reordered
	repeated
)

// take accounts for a batch, and says how it relates to those before it.
func (s *stream) take(sequence int32, count int64) arrival {
	// Sequences have 31 bits and wrap, so the batch is taken to be at the nearest position that fits.
	from := s.next + int64((sequence-int32(s.next&math.MaxInt32))<<1>>1)
	to := from + count
	if from >= s.next {
		s.skip(s.next, from)
		s.next = to
		s.read += count
		return inOrder
	}
	i := slices.IndexFunc(s.gaps, func(g gap) bool { return g.from <= from && to <= g.to })
	if i < 0 {
		return repeated
	}
	filled := s.gaps[i]
	s.gaps = slices.Delete(s.gaps, i, i+1)
	s.skip(filled.from, from)
	s.skip(to, filled.to)
	s.read += count
	return reordered
}

func (s *stream) skip(from, to int64) {
	if from < to && len(s.gaps) < maxGaps {
		s.gaps = append(s.gaps, gap{from, to})
	}
}

// settle adds the stream to v, given how many of its records were acknowledged.
func (s *stream) settle(v *Verification, acknowledged int64) {
	foreign := min(s.read, max(0, s.next-acknowledged))
	v.Foreign += foreign
	v.Read += s.read - foreign
	v.Lost += acknowledged - (s.read - foreign)
}
