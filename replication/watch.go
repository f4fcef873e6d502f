package replication

import "sync"

// Watcher is told that a partition has changed.
type Watcher interface {
	// Changed runs on any goroutine, under a lock of the partition. It must not block, nor call Watch or Unwatch.
	Changed()
}

// Watch ties a Watcher to one partition at a time. It is the list node itself, so that watching allocates nothing. Its
// owner must not copy it, or change Watcher, between Watch and Unwatch.
type Watch struct {
	Watcher Watcher

	list       *watchers // Written only by the owner's calls; nil while it watches nothing.
	prev, next *Watch    // Guarded by list.mu.
}

// watchers is a doubly linked list. Its zero value is empty.
type watchers struct {
	mu   sync.Mutex
	head *Watch
}

func (l *watchers) add(w *Watch) {
	if w.list == l {
		return
	}
	if w.list != nil {
		panic("replication: one Watch was given to two partitions")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	w.list, w.next = l, l.head
	if l.head != nil {
		l.head.prev = w
	}
	l.head = w
}

func (l *watchers) remove(w *Watch) {
	if w.list != l {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.prev != nil {
		w.prev.next = w.next
	} else {
		l.head = w.next
	}
	if w.next != nil {
		w.next.prev = w.prev
	}
	w.list, w.prev, w.next = nil, nil, nil
}

func (l *watchers) tell() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := l.head; w != nil; w = w.next {
		w.Watcher.Changed()
	}
}
