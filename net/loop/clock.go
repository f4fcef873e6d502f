package loop

import (
	"container/heap"
	"math"
	"time"
)

// An instant is the time since a loop started, on the monotonic clock.
type instant time.Duration

const never instant = math.MaxInt64

func (t instant) add(d time.Duration) instant       { return t + instant(d) }
func (t instant) since(start instant) time.Duration { return time.Duration(t - start) }

// A clock tells a loop the time, and wakes it with its one timer.
type clock struct {
	origin time.Time
	wall   time.Time
	now    instant

	timer   *time.Timer
	firesAt instant
}

func (c *clock) start(wake func()) {
	c.origin, c.timer, c.firesAt = time.Now(), time.AfterFunc(time.Duration(never), wake), never
}

func (c *clock) read() {
	c.wall = time.Now()
	c.now = c.instant(c.wall)
}

func (c *clock) instant(t time.Time) instant { return instant(t.Sub(c.origin)) }

// wakeBy makes sure that the loop wakes no later than t. A timer that is already set to fire sooner is left alone.
func (c *clock) wakeBy(t instant) {
	if c.firesAt <= c.now {
		c.firesAt = never
	}
	if t < c.firesAt {
		c.firesAt = t
		c.timer.Reset(time.Until(c.origin.Add(time.Duration(t))))
	}
}

// An alarm is moved later by nearly every request and almost never rings. So moving it later is only a store: its
// place in the heap stays where it was, and is corrected when it comes to the top.
type alarm struct {
	conn   *Conn
	at     instant
	filed  instant // Its key in the heap. Invariant: filed <= at.
	index  int
	inHeap bool
}

// alarms is a heap with the earliest on top.
type alarms []*alarm

func (h *alarms) set(a *alarm, at instant) {
	a.at = at
	switch {
	case !a.inHeap:
		a.filed = at
		heap.Push(h, a)
	case at < a.filed:
		a.filed = at
		heap.Fix(h, a.index)
	}
}

func (h *alarms) cancel(a *alarm) {
	if a.inHeap {
		heap.Remove(h, a.index)
	}
}

func (h *alarms) next() instant {
	if len(*h) == 0 {
		return never
	}
	return (*h)[0].filed
}

// pop returns the connection of the top alarm if that is due. Otherwise it files the alarm under its real time.
func (h *alarms) pop(now instant) *Conn {
	a := (*h)[0]
	if a.at > now {
		a.filed = a.at
		heap.Fix(h, 0)
		return nil
	}
	heap.Pop(h)
	return a.conn
}

func (h *alarms) Len() int           { return len(*h) }
func (h *alarms) Less(i, j int) bool { return (*h)[i].filed < (*h)[j].filed }

func (h *alarms) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *alarms) Push(x any) {
	a := x.(*alarm)
	a.index, a.inHeap = len(*h), true
	*h = append(*h, a)
}

func (h *alarms) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	a.inHeap, (*h)[last], *h = false, nil, (*h)[:last]
	return a
}
