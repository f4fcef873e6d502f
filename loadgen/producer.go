package loadgen

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	produceVersion = 8
	// maxInFlight is the most that an idempotent producer may have.
	maxInFlight = 5
	// longestSleep bounds how long a sleeping sender takes to notice that the run was cancelled.
	longestSleep = 50 * time.Millisecond
)

// A producer is one identity's connection to one broker. It runs as two goroutines, send and collect. It never retries:
// a refusal fails the run, so once both have ended well, all that was sent has been acknowledged.
type producer struct {
	run        *run
	conn       *conn
	identity   identity
	schedule   schedule
	partitions []int32

	slots    chan struct{} // Holds a token for each request in flight.
	inFlight chan flight

	// Owned by send.
	next    int64   // The first message not yet sent.
	turn    int     // Which of the partitions gets the next batch.
	sent    []int64 // Records, in the order of partitions.
	batches int64

	meter *meter // Owned by collect.
}

// A flight is a request that awaits its answer.
type flight struct {
	planned           time.Duration // Of its first message.
	messages, batches int64
}

// send follows the schedule until it is through or out of time.
func (p *producer) send(ctx context.Context) error {
	defer close(p.inFlight)
	timer, err := newTimer()
	if err != nil {
		return err
	}
	defer timer.close()

	var notBefore time.Duration
	for p.next < p.schedule.end {
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := p.await(ctx, timer, notBefore)
		if err != nil || now >= p.schedule.deadline {
			return err
		}
		due := p.schedule.due(p.next, now)
		request, f := p.encode(min(due, p.run.template.capacity()), now)
		p.inFlight <- f
		if err := p.conn.send(request); err != nil {
			return err
		}
		if f.messages == due {
			notBefore = min(now+p.run.workload.Linger, p.schedule.planned(p.schedule.end-1, now))
		}
	}
	return nil
}

// await sleeps until the next message is due and notBefore has passed, and returns the time.
func (p *producer) await(ctx context.Context, timer *timer, notBefore time.Duration) (time.Duration, error) {
	for ctx.Err() == nil {
		now := p.run.now()
		wait := max(notBefore, p.schedule.planned(p.next, now)) - now
		if wait <= 0 {
			return now, nil
		}
		if err := timer.sleep(min(wait, longestSleep)); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

// encode takes messages off the schedule and deals them evenly to as many partitions as it can, as keys would.
func (p *producer) encode(messages int64, now time.Duration) ([]byte, flight) {
	f := flight{planned: p.schedule.planned(p.next, now), messages: messages, batches: min(messages, int64(len(p.partitions)))}
	b := p.conn.begin(kmsg.Produce, produceVersion)
	b = kbin.AppendNullableString(b, nil) // Transactional id.
	b = kbin.AppendInt16(b, -1)           // acks=all.
	b = kbin.AppendInt32(b, int32(patience.Milliseconds()))
	b = kbin.AppendArrayLen(b, 1)
	b = kbin.AppendString(b, p.run.topic)
	b = kbin.AppendArrayLen(b, int(f.batches))
	spec := batchSpec{producer: p.identity, timestamp: p.run.start.Add(now).UnixMilli()}
	for left := f.batches; left > 0; left-- {
		spec.sequence, spec.count, spec.planned = p.sent[p.turn], messages/left, p.schedule.planned(p.next, now)
		b = kbin.AppendInt32(b, p.partitions[p.turn])
		b = p.run.template.appendBatch(b, spec)
		p.sent[p.turn] += spec.count
		p.next += spec.count
		messages -= spec.count
		p.turn = (p.turn + 1) % len(p.partitions)
	}
	p.batches += f.batches
	return b, f
}

// collect reads the answers to what send has sent.
func (p *producer) collect() error {
	for f := range p.inFlight {
		response, err := p.conn.receive()
		if err != nil {
			return err
		}
		now := p.run.now()
		if err := p.check(response, f); err != nil {
			return err
		}
		<-p.slots
		p.meter.arrive(f.planned, p.schedule.step, f.messages, now)
		p.run.acknowledged.Add(f.messages)
	}
	return nil
}

// check makes sure that a response accepts every batch of its request.
func (p *producer) check(response []byte, f flight) error {
	r := kbin.Reader{Src: response}
	var accepted int64
	for range r.ArrayLen() {
		r.Span(int(r.Int16())) // Topic.
		for range r.ArrayLen() {
			partition, code := r.Int32(), r.Int16()
			r.Span(24) // Base offset, append time, log start.
			for range r.ArrayLen() {
				r.Int32() // A record at fault, and why.
				r.UnsafeNullableString()
			}
			message := r.Span(max(0, int(r.Int16())))
			if code != 0 {
				return refusal(partition, code, message)
			}
			accepted++
		}
	}
	if !r.Ok() || accepted != f.batches {
		return p.conn.malformed("list of partitions")
	}
	return nil
}

func refusal(partition int32, code int16, message []byte) error {
	err := fmt.Errorf("partition %d refused a batch: %w", partition, kerr.ErrorForCode(code))
	if len(message) > 0 {
		return fmt.Errorf("%w (the broker says %q)", err, message)
	}
	return err
}

// abandon adds the timed messages that were never sent to each meter, with the time that they had waited by the
// deadline, and returns their number. To leave them out would hide the worst latencies of all.
func (p *producer) abandon(meters ...*meter) int64 {
	s, first := p.schedule, max(p.next, 0)
	if !s.paced() {
		return 0
	}
	for _, m := range meters {
		m.record(s.deadline-s.planned(first, s.deadline), s.step, s.end-first)
	}
	return s.end - first
}
