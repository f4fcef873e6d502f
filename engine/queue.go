package engine

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// queue hands logs to workers, oldest first. A flag on each log keeps it from being here twice, which bounds the queue.
type queue struct {
	ready signal
	mu    sync.Mutex
	logs  []*Log
	next  int
}

func (q *queue) push(l *Log) {
	q.mu.Lock()
	if q.next > len(q.logs)/2 {
		q.logs, q.next = q.logs[:copy(q.logs, q.logs[q.next:])], 0
	}
	q.logs = append(q.logs, l)
	q.mu.Unlock()
	q.ready.raise()
}

func (q *queue) pop() *Log {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == len(q.logs) {
		return nil
	}
	l := q.logs[q.next]
	if q.next++; q.next < len(q.logs) {
		q.ready.raise() // Signals merge, so each worker wakes the next.
	}
	return l
}

func (q *queue) serve(ctx context.Context, work func(*Log)) {
	for q.ready.wait(ctx) {
		for l := q.pop(); l != nil && ctx.Err() == nil; l = q.pop() {
			work(l)
		}
	}
}

// batchWorkers is how many logs a checkpoint or a recovery handles at once. Syncs that overlap share a flush.
const batchWorkers = 4

// eachLog works on some logs side by side, and stops at the first error.
func eachLog(logs []*Log, work func(*Log) error) error {
	g, ctx := errgroup.WithContext(context.Background())
	for first := range min(batchWorkers, len(logs)) {
		g.Go(func() error {
			for i := first; i < len(logs) && ctx.Err() == nil; i += batchWorkers {
				if err := work(logs[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}
