package loop

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	prefixBytes = 4
	headBytes   = 8 // What Admit is shown.

	sharedReadBytes = 128 << 10 // The loop's buffer.
	probeBytes      = 4 << 10   // A read into it when little should be taken.
	// smallBytes is what a connection may hold whatever the budget says. A frame up to this size is read in the loop's
	// buffer, and the rest of a larger one straight into a buffer of its own.
	smallBytes = 16 << 10

	// A large frame's buffer starts at firstStepBytes and grows to growthFactor times what has arrived. A peer whose
	// last frame was large too is trusted with up to trustedBytes at once, which spares steady producers all copying.
	firstStepBytes = 64 << 10
	growthFactor   = 4
	trustedBytes   = 4 << 20
)

// input holds the bytes that have been received and not consumed.
type input struct {
	pending []byte // Starts at a size prefix. It lies in own, or during a turn in the loop's buffer.
	own     []byte // Lent by the pool, or nil.
	claim   claim

	unexamined bool // Pending may start with a frame that can be handled or refused.
	admitted   bool // The handler has admitted the first frame.
	lastBytes  int  // The size of the previous frame with its prefix, or 0 if there was none.
}

// declared returns the size of the first frame without its prefix, or 0 if the prefix is not whole.
func (in *input) declared() int {
	if len(in.pending) < prefixBytes {
		return 0
	}
	return int(int32(binary.BigEndian.Uint32(in.pending)))
}

// frame returns the first frame, which must be whole.
func (in *input) frame() []byte {
	end := prefixBytes + in.declared()
	return in.pending[prefixBytes:end:end]
}

func (c *Conn) handleFrames() {
	for c.takesFrames() && c.turn.frames < turnFrames && c.awaitFrame() {
		c.turn.frames++
		frame := c.in.frame()
		outcome := c.handler.Handle(frame)
		if outcome != Later {
			c.consume(frame)
		}
		switch {
		case outcome == Close, c.heir != nil:
			c.phase = draining
		case outcome == Later, outcome == Hold && c.queue.len > 0:
			c.pause = outcome
		}
	}
}

func (c *Conn) consume(frame []byte) {
	if c.frameJob.state != jobIdle {
		panic("Handle called Offload and did not return Later")
	}
	poison(frame)
	in := &c.in
	in.lastBytes = prefixBytes + len(frame)
	in.pending = in.pending[in.lastBytes:]
	in.admitted, in.unexamined = false, len(in.pending) > 0
	if len(in.pending) == 0 {
		c.freeInput()
	}
	c.loop.server.memory.leaveLine(&in.claim)
	c.patience.inFrame = 0
	c.turn.progressed = true
}

// awaitFrame reads what the turn allows and reports whether a whole frame is pending.
func (c *Conn) awaitFrame() bool {
	in := &c.in
	for {
		size := in.declared()
		if limit := c.loop.server.options.MaxFrameBytes; size < 0 || size > limit {
			c.refuse(fmt.Errorf("a request declares %d bytes and socket.request.max.bytes is %d; "+
				"the client may be speaking TLS or another protocol", size, limit))
			return false
		}
		if in.unexamined = len(in.pending)-prefixBytes >= size; in.unexamined {
			return true
		}
		if !in.admitted && len(in.pending) >= prefixBytes+headBytes {
			if err := c.handler.Admit(in.pending[prefixBytes:][:headBytes:headBytes], size); err != nil {
				c.refuse(err)
				return false
			}
			in.admitted = true
		}
		if !c.readable || !c.read(c.room(prefixBytes+size)) {
			return false
		}
	}
}

// room returns the space behind pending for the next read, which is empty if the turn or the budget allows none.
func (c *Conn) room(frameBytes int) []byte {
	if c.in.admitted && frameBytes > smallBytes {
		return c.ownRoom(frameBytes)
	}
	return c.sharedRoom(frameBytes)
}

func (c *Conn) sharedRoom(frameBytes int) []byte {
	if c.turn.read > 0 {
		return nil
	}
	shared := c.loop.readBuffer
	carried := copy(shared, c.in.pending)
	c.freeInput()
	c.in.pending = shared[:carried]
	// Take little if memory is short, or if a large frame is likely, since what is read here would have to be copied.
	if c.in.lastBytes > sharedReadBytes || c.loop.server.memory.exhausted() {
		if c.in.admitted { // It is a small frame, then.
			return shared[carried:max(frameBytes, probeBytes)]
		}
		return shared[carried:probeBytes]
	}
	return shared[carried:]
}

// ownRoom stops at the frame's end, so that the buffer is free, and still warm, for the next connection.
func (c *Conn) ownRoom(frameBytes int) []byte {
	if c.turn.read >= turnReadBytes {
		return nil
	}
	in := &c.in
	have := len(in.pending)
	firstStep := min(frameBytes, max(firstStepBytes, min(2*in.lastBytes, trustedBytes)))
	if in.own == nil || cap(in.pending) == have || cap(in.pending) < firstStep {
		size := classSize(min(frameBytes, max(firstStep, growthFactor*have)))
		if c.turn.starved = !c.loop.server.memory.reserve(&in.claim, size, c.wake); c.turn.starved {
			return nil
		}
		c.moveInput(size)
	}
	return in.pending[have:min(cap(in.pending), frameBytes, have+turnReadBytes-c.turn.read)]
}

// read extends pending into room and reports whether it grew.
func (c *Conn) read(room []byte) bool {
	if len(room) == 0 {
		return false
	}
	n, err := unix.Read(c.fd, room)
	switch {
	case n > 0:
		c.in.pending = c.in.pending[:len(c.in.pending)+n]
		c.turn.read += n
		// A short read empties the socket, and more bytes will bring an event. A hang-up brings no second one.
		c.readable = n == len(room) || c.hungUp
	case errors.Is(err, unix.EAGAIN):
		c.readable = false
	case !errors.Is(err, unix.EINTR):
		c.readable, c.hungUp, c.phase = false, true, draining
	}
	return n > 0
}

// keepInput moves what is pending out of the loop's buffer, at the end of a turn.
func (c *Conn) keepInput() {
	switch {
	case len(c.in.pending) == 0, c.phase != open && c.frameJob.state == jobIdle:
		c.freeInput()
		c.loop.server.memory.leaveLine(&c.in.claim)
	case c.in.own == nil:
		size := classSize(len(c.in.pending))
		c.loop.server.memory.charge(size)
		c.moveInput(size)
	}
}

// moveInput copies what is pending to a new buffer, for which the budget has been charged.
func (c *Conn) moveInput(size int) {
	buffer := c.loop.pool.get(size)
	n := copy(buffer, c.in.pending)
	poison(c.in.pending)
	c.freeInput()
	c.in.own, c.in.pending = buffer, buffer[:n]
}

func (c *Conn) freeInput() {
	if c.in.own != nil {
		c.loop.recycle(c.in.own)
	}
	c.in.own, c.in.pending = nil, nil
}
