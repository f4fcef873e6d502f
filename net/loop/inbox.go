package loop

import (
	"sync"
	"sync/atomic"
)

// An inbox collects woken connections for a loop, from any goroutine, with no allocation and as few system calls as
// possible. gnet's Trigger would allocate a node each time.
//
// No wake-up is lost: a poster pushes and then looks at attended, while the loop clears attended and then looks at top,
// so at least one of them sees the other and rings.
type inbox struct {
	top      atomic.Pointer[Conn] // A stack, linked by Conn.nextWoken.
	attended atomic.Bool          // The loop is awake, and will look at top before it sleeps.
	ringing  atomic.Bool          // The poller has an event from the bell that the loop has not answered.

	mu     sync.RWMutex // Keeps a late ring away from a descriptor that has been closed, and perhaps reused.
	closed bool
	bell   bell
}

func (in *inbox) open() (err error) {
	in.bell, err = openBell()
	return err
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.bell.close()
}

func (in *inbox) post(c *Conn) {
	if c.woken.Load() || c.woken.Swap(true) {
		return
	}
	for {
		c.nextWoken = in.top.Load()
		if in.top.CompareAndSwap(c.nextWoken, c) {
			break
		}
	}
	if !in.attended.Load() {
		in.ring()
	}
}

func (in *inbox) ring() {
	if in.ringing.Load() || in.ringing.Swap(true) {
		return
	}
	in.mu.RLock()
	defer in.mu.RUnlock()
	if !in.closed {
		in.bell.ring()
	}
}

// answer is called on the bell's event, before the loop looks for the reason.
func (in *inbox) answer() {
	in.bell.reset()
	in.ringing.Store(false)
}

func (in *inbox) attend() { in.attended.Store(true) }

func (in *inbox) leave() {
	in.attended.Store(false)
	if in.top.Load() != nil {
		in.ring()
	}
}

// drain yields the connections posted so far, oldest first. The caller must take them all.
func (in *inbox) drain(yield func(*Conn) bool) {
	if in.top.Load() == nil {
		return
	}
	var oldest *Conn
	for c := in.top.Swap(nil); c != nil; {
		c.nextWoken, oldest, c = oldest, c, c.nextWoken
	}
	for oldest != nil {
		c := oldest
		oldest, c.nextWoken = c.nextWoken, nil
		c.woken.Store(false)
		yield(c)
	}
}
