package quorum

import (
	"context"
	"sync"
	"time"
)

// signal leaves a mark in a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await returns true on a signal, and false once ctx has ended.
func await[T any](ctx context.Context, signal <-chan T) bool {
	select {
	case <-signal:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// sleep reports false if ctx cut it short.
func sleep(ctx context.Context, d time.Duration) bool { return await(ctx, time.After(d)) }

// within returns a context that also ends with scope, for the same cause.
func within(ctx, scope context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if scope.Err() != nil {
		cancel(context.Cause(scope))
	}
	release := context.AfterFunc(scope, func() { cancel(context.Cause(scope)) })
	return ctx, func() {
		release()
		cancel(nil)
	}
}

// watched is a value whose changes any number of goroutines can wait for.
type watched[T any] struct {
	mutex   sync.Mutex
	value   T
	changed chan struct{}
}

// watch returns the value, and a channel that is closed when it is next set.
func (w *watched[T]) watch() (T, <-chan struct{}) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.value, w.changed
}

func (w *watched[T]) get() T {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.value
}

func (w *watched[T]) set(value T) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.value = value; w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// until waits for a value that is wanted.
func (w *watched[T]) until(ctx context.Context, wanted func(T) bool) (T, error) {
	for {
		value, changed := w.watch()
		if wanted(value) {
			return value, nil
		}
		if !await(ctx, changed) {
			return *new(T), context.Cause(ctx)
		}
	}
}
