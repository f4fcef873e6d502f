package loadgen

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const progressInterval = time.Second

// A run is one pass of a workload over its topic, with producer ids of its own.
type run struct {
	workload Workload
	topic    string
	template *template
	start    time.Time

	producers     []*producer
	producerIndex map[int64]int // From an id to its number among the workload's producers.
	consumers     []*consumer
	streams       []stream // Each belongs to the consumer of its partition.

	acknowledged, read atomic.Int64
	complete           atomic.Bool // The last acknowledgement is in.
}

// Run sends the workload's traffic and reads it back. Unless progress is nil, it is called every second. Records that
// are lost or changed show in the result; an error means that the run could not be finished.
func (l *Load) Run(ctx context.Context, progress func(Progress)) (*Result, error) {
	w := l.workload
	return l.run(ctx, w, progress, func(producer, partitions int) schedule { return newSchedule(w, producer, partitions) })
}

// Fill stores at least the given bytes of messages in the topic, as fast as it can and without reading them.
func (l *Load) Fill(ctx context.Context, bytes int64) error {
	_, err := l.burst(ctx, bytes/int64(l.workload.MessageBytes*l.workload.Partitions)+1, 0)
	return err
}

// Probe writes one message to each partition, and returns when the last of them had been read back.
func (l *Load) Probe(ctx context.Context) (time.Time, error) {
	result, err := l.burst(ctx, 1, 1)
	if err != nil {
		return time.Time{}, err
	}
	if !result.Verification.Passed() {
		return time.Time{}, fmt.Errorf("the messages did not come back as they were written: %+v", result.Verification)
	}
	return result.Started.Add(max(result.Publish.Overrun, result.EndToEnd.Overrun)), nil
}

// burst sends a number of messages for each partition at once. It has no duration, so all of its time is overrun.
func (l *Load) burst(ctx context.Context, perPartition int64, consumers int) (*Result, error) {
	w := l.workload
	w.Rate, w.Producers, w.Consumers, w.WarmUp, w.Duration = 0, 1, consumers, 0, 0
	return l.run(ctx, w, nil, func(_, partitions int) schedule {
		return schedule{end: perPartition * int64(partitions), deadline: math.MaxInt64}
	})
}

// A planner gives a producer's schedule for a broker that leads so many partitions.
type planner func(producer, partitions int) schedule

func (l *Load) run(ctx context.Context, w Workload, progress func(Progress), plan planner) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, groupCtx := errgroup.WithContext(ctx)
	r := &run{workload: w, topic: l.topic, template: newTemplate(w.MessageBytes), producerIndex: map[int64]int{}}
	if err := r.connectProducers(groupCtx, l, plan); err != nil {
		return nil, err
	}
	if err := r.connectConsumers(groupCtx, l, plan); err != nil {
		return nil, err
	}
	r.launch(groupCtx, group)
	err := r.wait(group, progress)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r.result(), nil
}

func (r *run) connectProducers(ctx context.Context, l *Load, plan planner) error {
	for i := range r.workload.Producers {
		identity, err := l.newIdentity(ctx)
		if err != nil {
			return err
		}
		if _, taken := r.producerIndex[identity.id]; taken {
			return fmt.Errorf("the cluster gave out producer id %d twice", identity.id)
		}
		r.producerIndex[identity.id] = i
		for address, partitions := range l.leaders {
			c, err := dial(ctx, address)
			if err != nil {
				return err
			}
			s := plan(i, len(partitions))
			r.producers = append(r.producers, &producer{
				run: r, conn: c, identity: identity, schedule: s, partitions: partitions,
				slots: make(chan struct{}, maxInFlight), inFlight: make(chan flight, maxInFlight),
				next: s.first, sent: make([]int64, len(partitions)), meter: newMeter(r.workload.WarmUp),
			})
		}
	}
	return nil
}

func (r *run) connectConsumers(ctx context.Context, l *Load, plan planner) error {
	if r.workload.Consumers == 0 {
		return nil
	}
	ends, err := l.offsets(ctx, l.admin.ListEndOffsets)
	if err != nil {
		return err
	}
	r.streams = make([]stream, r.workload.Partitions*r.workload.Producers)
	for address, partitions := range l.leaders {
		fetchers, err := l.dialFetchers(ctx, address, r.workload.Consumers, ends)
		if err != nil {
			return err
		}
		for _, f := range fetchers {
			c := &consumer{run: r, fetcher: f, step: plan(0, len(partitions)).step, meter: newMeter(r.workload.WarmUp)}
			f.visit = c.visit
			r.consumers = append(r.consumers, c)
		}
	}
	return nil
}

// launch starts the clock and the traffic.
func (r *run) launch(ctx context.Context, group *errgroup.Group) {
	r.start = time.Now()
	for _, c := range r.consumers {
		group.Go(func() error { return c.fetcher.follow(&r.complete) })
	}
	var finished atomic.Int64
	for _, p := range r.producers {
		group.Go(func() error { return p.send(ctx) })
		group.Go(func() error {
			err := p.collect()
			if finished.Add(1) == int64(len(r.producers)) {
				r.complete.Store(true)
			}
			return err
		})
	}
}

func (r *run) wait(group *errgroup.Group, progress func(Progress)) error {
	if progress == nil {
		return group.Wait()
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			progress(Progress{Elapsed: r.now(), Acknowledged: r.acknowledged.Load(), Read: r.read.Load()})
		}
	}
}

func (r *run) now() time.Duration { return time.Since(r.start) }

func (r *run) stream(partition int32, producer int) *stream {
	return &r.streams[int(partition)*r.workload.Producers+producer]
}

func (r *run) result() *Result {
	result := &Result{Workload: r.workload, Started: r.start, Verification: r.verify()}
	publish, endToEnd := newMeter(r.workload.WarmUp), newMeter(r.workload.WarmUp)
	meters := []*meter{publish}
	if len(r.consumers) > 0 {
		meters = append(meters, endToEnd)
	}
	var batches int64
	for _, p := range r.producers {
		publish.merge(p.meter)
		result.Unsent += p.abandon(meters...)
		batches += p.batches
	}
	for _, c := range r.consumers {
		endToEnd.merge(c.meter)
	}
	result.Publish, result.EndToEnd = publish.flow(r.workload.Duration), endToEnd.flow(r.workload.Duration)
	result.MessagesPerBatch = float64(r.acknowledged.Load()) / float64(max(1, batches))
	return result
}

func (r *run) verify() Verification {
	v := Verification{Acknowledged: r.acknowledged.Load()}
	if len(r.consumers) == 0 {
		return v
	}
	for _, c := range r.consumers {
		v.Repeated += c.faults.Repeated
		v.Reordered += c.faults.Reordered
		v.Corrupt += c.faults.Corrupt
		v.Foreign += c.faults.Foreign
	}
	for _, p := range r.producers {
		for i, partition := range p.partitions {
			r.stream(partition, r.producerIndex[p.identity.id]).settle(&v, p.sent[i])
		}
	}
	return v
}
