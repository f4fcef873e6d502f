package replication

import (
	"slices"
	"sync/atomic"

	"penstock/engine"
	"penstock/replication/replica"
)

const (
	// maxRunBytes is how much of one partition is sent before the others have a turn.
	maxRunBytes = 1 << 20
	// A follower outside the ISR that has been sent maxBehindBytes without reaching the end must catch up elsewhere.
	maxBehindBytes = 16 << 20
)

// feed is a leader's end of one subscription.
type feed struct {
	feeder    *feeder
	id        uint64
	partition *Partition // Nil unless the subscription was accepted.
	queued    atomic.Bool

	// Owned by the feeder's writer.
	verdict replica.Verdict
	cursor  engine.Cursor
	told    replica.Marks
	behind  int
	done    bool
}

// sendNow has the new records sent.
func (fd *feed) sendNow() {
	fd.enqueue()
	fd.feeder.due.wake()
}

// sendSoon has the marks sent, with the stream's next records if there are any soon.
func (fd *feed) sendSoon() {
	fd.enqueue()
	if f := fd.feeder; !f.marksArmed.Load() && !f.marksArmed.Swap(true) {
		f.marksTimer.Reset(marksDelay)
	}
}

func (fd *feed) enqueue() {
	if !fd.queued.Load() && !fd.queued.Swap(true) {
		fd.feeder.due.add(fd)
	}
}

func (fd *feed) send() {
	f, p := fd.feeder, fd.partition
	if fd.done {
		return
	}
	if p == nil {
		fd.finish(verdictMessage(fd.id, fd.verdict))
		return
	}
	limit, paced := maxRunBytes, f.lane != inSync && throttled(p.topic.Settings().LeaderThrottled, p.index, f.manager.self.Node)
	if paced {
		if f.flush() != nil || !f.manager.outgoing.await(f.ctx) {
			return
		}
		limit = f.manager.outgoing.portion(limit)
	}
	defer f.span.Release()
	err := fd.cursor.Next(&f.span, limit)
	marks, counted, live := fd.marks()
	if err != nil || !live {
		fd.finish(verdictMessage(fd.id, replica.Verdict{Kind: replica.Refused}))
		return
	}
	size, more := f.span.Len(), f.span.More()
	if size > 0 || marks != fd.told {
		fd.told = marks
		f.out.writeSpan(f.ctx, message{kind: kindRecords, subscription: fd.id, x: marks.Start, y: marks.High}, &f.span)
	}
	if paced {
		f.manager.outgoing.charge(size)
	}
	if fd.behind += size; !more {
		fd.behind = 0
	}
	switch {
	case f.lane != inSync && (!more || counted), f.lane == inSync && !counted && fd.behind > maxBehindBytes:
		fd.finish(message{kind: kindSwitch, subscription: fd.id})
	case more:
		fd.sendNow()
	}
}

func (fd *feed) finish(last message) {
	fd.done, fd.verdict = true, replica.Verdict{}
	fd.feeder.out.write(last)
}

func (fd *feed) marks() (marks replica.Marks, counted, live bool) {
	p := fd.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replica == nil {
		return marks, false, false
	}
	return p.replica.Marks(fd.feeder.follower, fd.id)
}

func (fd *feed) acknowledged(progress replica.Progress) {
	if fd.partition != nil {
		fd.partition.report(func(r *replica.Replica) replica.Effects { return r.Acknowledged(fd.feeder.follower, fd.id, progress) })
	}
}

func (fd *feed) close() {
	if p := fd.partition; p != nil {
		p.report(func(r *replica.Replica) replica.Effects {
			p.feeds = slices.DeleteFunc(p.feeds, func(other *feed) bool { return other == fd })
			r.Unsubscribed(fd.feeder.follower, fd.id)
			return 0
		})
	}
}
