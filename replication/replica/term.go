package replica

import "sync/atomic"

// Term is one leadership, as those who wait on it see it. Its offsets stop when it ends, so a waiter is never
// answered from an offset that was cut and filled again. Its methods may be called at any time, from any goroutine.
type Term struct {
	Epoch int32
	// Start is where the log ended at the election. Until the high watermark is there, an earlier leader's may be higher.
	Start int64

	durable, high atomic.Int64
	deleted       atomic.Int64 // Every replica that could be elected starts here or later.
	status        atomic.Int32
	cutOff        atomic.Bool
}

const (
	committing int32 = iota
	stalled          // The ISR is below its minimum.
	ended
)

// Serving reports whether clients should be served. A leader that may have been replaced unawares serves none.
func (t *Term) Serving() bool { return t.status.Load() != ended && !t.cutOff.Load() }

// Stored reports whether the records below end are on the leader's disk or, with toAll, committed. If they are not,
// an error says that there is no use in waiting.
func (t *Term) Stored(end int64, toAll bool) (bool, error) {
	if toAll {
		return t.reached(&t.high, end, true)
	}
	return t.reached(&t.durable, end, false)
}

// Deleted is like Stored, for whether the records below an offset are gone for good.
func (t *Term) Deleted(offset int64) (bool, error) { return t.reached(&t.deleted, offset, true) }

func (t *Term) reached(mark *atomic.Int64, offset int64, needsISR bool) (bool, error) {
	status := t.status.Load() // Before the mark, which is set before the status.
	switch {
	case mark.Load() >= offset:
		return true, nil
	case status == ended:
		return false, ErrDeposed
	case status == stalled && needsISR:
		return false, ErrStalled
	}
	return false, nil
}

// raise moves a mark forward. Marks have one writer.
func raise(mark *atomic.Int64, to int64) Effects {
	if to <= mark.Load() {
		return 0
	}
	mark.Store(to)
	return Tell
}
