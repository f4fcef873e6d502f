package loop

import "github.com/panjf2000/gnet/v2/pkg/netpoll"

// What one connection may do before the others have their turn.
const (
	turnReadBytes  = 2 << 20
	turnWriteBytes = 2 << 20
	turnFrames     = 256
)

// A turn records what a connection has done since the loop came to it.
type turn struct {
	read, written, frames int
	progressed            bool // A frame was consumed, a reply finished or a byte sent.

	// Why it stopped short.
	starved     bool // The memory budget has no room for its frame.
	awaitsDisk  bool // A span's bytes are being read in.
	moreReplies bool // Its batch of replies was full.
}

func (c *Conn) notice(event netpoll.IOEvent, flags netpoll.IOFlags) {
	gone := isHangUp(event, flags)
	c.hungUp = c.hungUp || gone
	c.readable = c.readable || gone || netpoll.IsReadEvent(event)
	c.writable = c.writable || gone || netpoll.IsWriteEvent(event)
}

// resume answers a Wake.
func (c *Conn) resume() {
	if c.pause == Later {
		c.pause = Next
	}
	c.serve()
}

// serve gives the connection a turn.
func (c *Conn) serve() {
	if c.postponed {
		return
	}
	if c.phase == arriving {
		c.arrive()
	}
	frameOK, replyOK := c.frameJob.collect(), c.replyJob.collect()
	if !frameOK || !replyOK {
		c.close()
	}
	if c.phase > arriving && c.phase < closed {
		c.takeTurn()
	}
	if c.phase == closed {
		c.finish()
	}
}

func (c *Conn) takeTurn() {
	c.turn = turn{}
	c.patience.suspend(c.loop.clock.now)
	if c.loop.stopping {
		c.phase = max(c.phase, draining)
	}
	if !c.survive(c.exchange) {
		c.close()
		return
	}
	if c.heir != nil {
		c.bequeath()
		return
	}
	if c.hasSaidAll() {
		c.discardInput()
		c.close()
		return
	}
	c.keepInput()
	c.keepOutput()
	c.startJobs()
	if c.canContinue() {
		c.loop.postpone(c)
	}
	c.patience.await(c.awaited(), c.loop.clock.now, c.turn.progressed)
}

// exchange is the part of a turn that runs the handler's code.
func (c *Conn) exchange() {
	if c.send(); !c.out.empty() {
		return
	}
	c.out.B = c.loop.replyBuffer[:0]
	for {
		c.handleFrames()
		paused := !c.takesFrames()
		c.pollReplies()
		// Go round again if the replies lifted a pause, but let one with spans be released before the next request.
		if !paused || !c.takesFrames() || c.turn.moreReplies || len(c.out.splices) > 0 {
			break
		}
	}
	c.loop.replyBuffer = c.out.B
	c.send()
}

func (c *Conn) takesFrames() bool {
	return c.phase == open && c.pause == Next && c.queue.len < maxQueuedReplies && c.frameJob.state == jobIdle
}

func (c *Conn) hasSaidAll() bool {
	if c.phase == open || !c.out.empty() {
		return false
	}
	return c.phase == flushing || c.queue.len == 0
}

// canContinue reports whether there is work that no event or wake-up will announce.
func (c *Conn) canContinue() bool {
	if !c.out.empty() {
		return c.writable && !c.turn.awaitsDisk
	}
	return c.turn.moreReplies || c.takesFrames() && !c.turn.starved && (c.readable || c.in.unexamined)
}

func (c *Conn) startJobs() {
	if c.frameJob.state == jobRequested {
		c.frameJob.start(c.in.frame())
	}
	// Sending releases earlier replies, which must not happen beside the job.
	if c.replyJob.state == jobRequested && c.out.empty() {
		c.replyJob.start(nil)
	}
}
