package engine

import (
	"slices"
	"sort"
)

// epochs says at which offset each leader epoch's batches start. Both fields ascend.
type epochs []epochStart

type epochStart struct {
	epoch int32
	start int64
}

func (e *epochs) note(epoch int32, offset int64) {
	if epoch > e.latest() {
		*e = append(*e, epochStart{epoch: epoch, start: offset})
	}
}

func (e epochs) latest() int32 {
	if len(e) == 0 {
		return -1
	}
	return e[len(e)-1].epoch
}

// trim forgets the epochs that ended before the log's origin.
func (e *epochs) trim(start int64) {
	if n := e.startedBy(start); n > 0 {
		*e = slices.Delete(*e, 0, n-1)
		(*e)[0].start = start
	}
}

// cut forgets the epochs that begin at an offset or later.
func (e *epochs) cut(offset int64) { *e = (*e)[:e.startedBy(offset-1)] }

func (e epochs) startedBy(offset int64) int {
	return sort.Search(len(e), func(i int) bool { return e[i].start > offset })
}

// EpochAt returns the leader epoch of the record at an offset, if the log has one there.
func (l *Log) EpochAt(offset int64) (int32, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.epochs.startedBy(offset); n > 0 && offset < l.End() {
		return l.epochs[n-1].epoch, true
	}
	return -1, false
}

// LastEpoch returns the leader epoch of the record before End, or -1 if the log has never held that.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.latest()
}

// EpochEnd returns the largest stored epoch that is not above the given one, and the offset at which it ends.
// If none is known, it returns the given one, and where the log's first begins.
func (l *Log) EpochEnd(epoch int32) (nearest int32, end int64, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].epoch > epoch })
	nearest, end = epoch, l.End()
	if next > 0 {
		nearest = l.epochs[next-1].epoch
	}
	if next < len(l.epochs) {
		end = l.epochs[next].start
	}
	return nearest, end, next > 0
}
