package sim

import "time"

type event struct {
	at     time.Duration
	serial uint64 // Orders the events of one instant.
	on     *process
	do     func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// agenda is a heap of events. It is not a container/heap, which would allocate for each.
type agenda struct {
	events []event
	serial uint64
}

func (a *agenda) push(e event) {
	a.serial++
	e.serial = a.serial
	a.events = append(a.events, e)
	i := len(a.events) - 1
	for ; i > 0 && e.before(&a.events[(i-1)/2]); i = (i - 1) / 2 {
		a.events[i] = a.events[(i-1)/2]
	}
	a.events[i] = e
}

func (a *agenda) pop() event {
	n := len(a.events) - 1
	first, last, i := a.events[0], a.events[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && a.events[child+1].before(&a.events[child]) {
			child++
		}
		if !a.events[child].before(&last) {
			break
		}
		a.events[i] = a.events[child]
	}
	a.events[i] = last
	a.events = a.events[:n]
	return first
}
