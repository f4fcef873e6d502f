package loadgen

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"penstock/engine/batch"
)

// Drained is how far a drain got.
type Drained struct {
	Messages, Bytes int64
	// Elapsed ends with the last batch read.
	Elapsed time.Duration
}

// Drain reads the topic from start to end as one consumer, as fast as it can, and checks each batch's CRC. Beside an
// error it returns how far it got.
func (l *Load) Drain(ctx context.Context) (Drained, error) {
	starts, err := l.offsets(ctx, l.admin.ListStartOffsets)
	if err != nil {
		return Drained{}, err
	}
	d := drain{start: time.Now()}
	var complete atomic.Bool
	complete.Store(true)
	group, groupCtx := errgroup.WithContext(ctx)
	for address := range l.leaders {
		group.Go(func() error {
			fetchers, err := l.dialFetchers(groupCtx, address, 1, starts)
			if err != nil {
				return err
			}
			fetchers[0].visit = d.visit
			return fetchers[0].follow(&complete)
		})
	}
	err = group.Wait()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return d.total, err
}

type drain struct {
	start time.Time
	mu    sync.Mutex
	total Drained
}

func (d *drain) visit(partition int32, b batch.Batch, arrived time.Time) error {
	if err := b.CheckCRC(); err != nil {
		return fmt.Errorf("partition %d is damaged at offset %d: %w", partition, b.BaseOffset(), err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.total.Messages += int64(b.Count())
	d.total.Bytes += int64(len(b))
	d.total.Elapsed = max(d.total.Elapsed, arrived.Sub(d.start))
	return nil
}
