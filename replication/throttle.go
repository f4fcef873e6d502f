package replication

import (
	"context"
	"sync"
	"time"
)

// throttle holds all of a node's throttled replicas, in one direction, to one rate.
type throttle struct {
	mu     sync.Mutex
	rate   float64 // Bytes a second. Zero is no limit.
	debt   float64 // Bytes that were moved ahead of the rate.
	paidAt time.Time
}

// throttleStep is how much time one message should take, and how soon a new rate is noticed.
const throttleStep = 100 * time.Millisecond

func (t *throttle) set(bytesPerSecond int64) {
	t.owed(0)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rate = float64(bytesPerSecond)
}

// portion returns how many bytes to move at once, at most limit.
func (t *throttle) portion(limit int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rate == 0 {
		return limit
	}
	return int(min(t.rate*throttleStep.Seconds()+1, float64(limit)))
}

// await waits until what has been moved is within the rate, and reports false if ctx ends first.
func (t *throttle) await(ctx context.Context) bool {
	for wait := t.owed(0); wait > 0; wait = t.owed(0) {
		if !sleep(ctx, wait) {
			return false
		}
	}
	return true
}

func (t *throttle) charge(bytes int) { t.owed(bytes) }

func (t *throttle) owed(more int) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.debt = max(t.debt-now.Sub(t.paidAt).Seconds()*t.rate, 0) + float64(more)
	if t.paidAt = now; t.rate == 0 {
		t.debt = 0
		return 0
	}
	return time.Duration(min(t.debt/t.rate, throttleStep.Seconds()) * float64(time.Second))
}

func throttled(list func(partition, node int32) bool, partition, node int32) bool {
	return list != nil && list(partition, node)
}
