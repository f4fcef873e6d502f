package loop

const (
	maxQueuedReplies = 1024 // A connection with this many is offered no frames.

	// Polling stops once a batch of finished replies is this large, so a peer that does not read pins little more.
	batchBytes = 64 << 10
	batchSpans = 64
)

// pollReplies moves finished replies from the front of the queue to the output.
func (c *Conn) pollReplies() {
	for c.queue.len > 0 && c.phase < flushing {
		if len(c.out.B) >= batchBytes || len(c.out.splices) >= batchSpans {
			c.turn.moreReplies = true
			return
		}
		status := c.pollFirst()
		switch {
		case status == Done:
		case status == Failed, c.loop.stopping:
			c.phase = flushing
		case c.hungUp && c.replyJob.state == jobIdle:
			// Nobody is waiting for this reply, and frames behind it may be. The replies before it go out first.
			if c.turn.moreReplies = !c.muted && !c.out.empty(); c.turn.moreReplies {
				return
			}
			c.muted = true
			c.dequeue().Release()
		default:
			return
		}
	}
}

func (c *Conn) pollFirst() Status {
	if c.replyJob.state != jobIdle {
		return Waiting
	}
	out := &c.out
	bytes, splices := len(out.B), len(out.splices)
	status := c.queue.first().Poll(out)
	if status != Waiting && c.replyJob.state != jobIdle {
		panic("Poll called Go and did not return Waiting")
	}
	switch {
	case status != Done:
		out.B, out.splices = out.B[:bytes], out.splices[:splices]
	case len(out.splices) > splices:
		out.splices[len(out.splices)-1].ends = c.dequeue()
	default:
		c.dequeue().Release()
	}
	return status
}

func (c *Conn) dequeue() Reply {
	c.turn.progressed = true
	if c.queue.len == 1 {
		c.pause = Next
	}
	return c.queue.pop()
}

// A replyQueue is a ring whose size is a power of two.
type replyQueue struct {
	ring      []Reply
	head, len int
}

func (q *replyQueue) push(r Reply) {
	if q.len == len(q.ring) {
		grown := make([]Reply, max(4, 2*q.len))
		n := copy(grown, q.ring[q.head:])
		copy(grown[n:], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.ring[(q.head+q.len)&(len(q.ring)-1)] = r
	q.len++
}

func (q *replyQueue) first() Reply { return q.ring[q.head] }

func (q *replyQueue) pop() Reply {
	r := q.ring[q.head]
	q.ring[q.head] = nil
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.len--
	return r
}
