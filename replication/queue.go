package replication

import (
	"context"
	"sync"
)

// queue hands items to one goroutine, which takes all that have gathered. Its users keep an item from being in it
// twice, which bounds it.
type queue[T any] struct {
	ready chan struct{}
	mu    sync.Mutex
	items []T
}

func (q *queue[T]) init() { q.ready = make(chan struct{}, 1) }

func (q *queue[T]) push(item T) {
	q.add(item)
	q.wake()
}

// add leaves the item until the next wake.
func (q *queue[T]) add(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
}

func (q *queue[T]) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// wait reports false once ctx is done.
func (q *queue[T]) wait(ctx context.Context) bool {
	select {
	case <-q.ready:
		return true
	case <-ctx.Done():
		return false
	}
}

// take returns the items, and keeps the memory of spent, which is its previous result.
func (q *queue[T]) take(spent []T) []T {
	clear(spent)
	q.mu.Lock()
	defer q.mu.Unlock()
	items := q.items
	q.items = spent[:0]
	return items
}
