package api

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"penstock/net/loop"
	"penstock/net/wire"
	"penstock/replication"
	"penstock/replication/replica"
)

// Bounds on how long a reply waits. Kafka does not wait for its disk, so a producer whose timeout is tiny or unset
// works there, and must not time out on every sync here.
const (
	minProduceTimeout   = time.Second
	unsetProduceTimeout = 30 * time.Second
	maxProduceTimeout   = 5 * time.Minute
)

const maxPooledReplyBytes = 512 << 10

// produceReply is a response that was encoded as if all its batches were safe, and is held until they are.
type produceReply struct {
	owner    *connection
	frame    []byte
	waits    []produceWait
	settled  int // The waits before this one are over.
	acks     int16
	deadline time.Time
}

// produceWait is a stored batch that the producer may not yet be told of.
type produceWait struct {
	partition *replication.Partition
	term      *replica.Term
	end       int64 // The offset that the term must reach.
	place     int   // Where its result is in the frame.
}

var produceReplies = sync.Pool{New: func() any { return new(produceReply) }}

func (c *connection) newProduceReply(job *produceJob) *produceReply {
	r := produceReplies.Get().(*produceReply)
	r.owner, r.acks = c, job.request.Acks
	r.deadline = c.conn.Now().Add(produceTimeout(job.request.TimeoutMs))
	r.frame = job.request.AppendResponse(r.frame, job.header, job.results, job.leaders)
	for i := range job.targets {
		if target := &job.targets[i]; target.err == nil {
			r.waits = append(r.waits, produceWait{target.partition, target.term, target.end, job.results[i].Place()})
		}
	}
	c.produces.waitingBytes += len(r.frame)
	return r
}

func produceTimeout(ms int32) time.Duration {
	if ms <= 0 {
		return unsetProduceTimeout
	}
	return min(max(time.Duration(ms)*time.Millisecond, minProduceTimeout), maxProduceTimeout)
}

// Poll sends the response once every wait is over. It watches only the first partition that is behind: one sync serves
// all the partitions of a disk, so by the time that one moves the others mostly have too.
func (r *produceReply) Poll(out *loop.Output) loop.Status {
	conn := r.owner.conn
	for r.settled < len(r.waits) {
		wait := &r.waits[r.settled]
		switch {
		case r.settle(wait, conn.Now()):
			r.settled++
		case r.owner.produces.watched != wait.partition:
			r.owner.produces.watchOnly(wait.partition) // Then look again, in case it moved just before.
		default:
			conn.Alarm(r.deadline)
			return loop.Waiting
		}
	}
	out.B = append(out.B, r.frame...)
	return loop.Done
}

// settle reports whether a wait is over. A batch that was appended may yet be read whatever has gone wrong since, so
// the only failures are those that leave its fate open.
func (r *produceReply) settle(wait *produceWait, now time.Time) bool {
	switch stored, err := wait.term.Stored(wait.end, r.acks == acksAll); {
	case stored:
	case errors.Is(err, replica.ErrStalled):
		wire.FailProduceResult(r.frame, wait.place, kerr.NotEnoughReplicasAfterAppend.Code)
	case err != nil || !now.Before(r.deadline):
		wire.FailProduceResult(r.frame, wait.place, kerr.RequestTimedOut.Code)
	default:
		return false
	}
	return true
}

// Release is called for a connection's replies in order, so a watch that it finds is this reply's own.
func (r *produceReply) Release() {
	r.owner.produces.watchOnly(nil)
	r.owner.produces.waitingBytes -= len(r.frame)
	if cap(r.frame) > maxPooledReplyBytes {
		return
	}
	clear(r.waits)
	*r = produceReply{frame: r.frame[:0], waits: r.waits[:0]}
	produceReplies.Put(r)
}

// watchOnly moves the connection's watch to a partition, or ends it if that is nil.
func (p *produces) watchOnly(partition *replication.Partition) {
	if p.watched != nil {
		p.watched.Unwatch(&p.watch)
	}
	if p.watched = partition; partition != nil {
		partition.Watch(&p.watch)
	}
}
