// Package loop serves TCP connections that carry size-prefixed requests and expect their replies in order.
//
//	0               4                        4+size
//	+---------------+------------------------+
//	| size (int32)  | frame                  |
//	+---------------+------------------------+
//
// Each connection belongs to one event loop, which gives it a turn whenever its socket, a [Conn.Wake] or an alarm calls
// for one. A turn reads once, offers each whole frame to the [Handler], polls the queued replies from the front, and
// writes the finished ones in one call. What a turn may read, handle and write is capped; the rest waits until every
// other connection that is ready has had a turn.
//
// Sockets are edge-triggered and registered once, so pausing a connection costs no system call and its peer's departure
// is still seen. A connection whose socket will not take its replies is offered no more frames until it has.
//
// A panic in a handler, a reply, a span or a worker closes that connection alone, unless the panic's value has a method
// Fatal(), in which case it ends the process.
package loop

// A Handler interprets the frames of one connection. It is always called on that connection's loop and must not block.
type Handler interface {
	// Admit sees the first 8 bytes of a frame that has not fully arrived, once, before memory is set aside for the rest.
	// An error closes the connection, as the outcome Close does.
	Admit(head []byte, size int) error
	// Handle borrows a whole frame, without its size prefix, and may change it in place. Frames that a peer sent in
	// full before it went away are still handled.
	Handle(frame []byte) Outcome
	// Closed is the last call. Every reply has been released and no worker is running for the connection.
	Closed()
}

// An Outcome says what became of a frame and when the next may follow.
type Outcome uint8

const (
	// Next consumes the frame.
	Next Outcome = iota
	// Hold consumes the frame and holds back the next until every queued reply is done.
	Hold
	// Later leaves the frame. It is offered again after a Wake or an alarm, when the queue empties, or after Offload.
	Later
	// Close ends the connection once the replies already queued have been sent.
	Close
)

// A Reply is a place in a connection's order of responses. Its methods are called on the connection's loop.
type Reply interface {
	// Poll is called for the reply at the front of the queue: when it gets there, after a Wake or an alarm, and
	// spuriously. What it writes, size prefix included, counts only if it returns Done.
	Poll(out *Output) Status
	// Release is called once: after Done, as soon as none of the reply's spans is unsent, or when the peer has gone.
	Release()
}

// A Status is the result of polling a reply.
type Status uint8

const (
	// Waiting keeps the reply at the front of the queue.
	Waiting Status = iota
	// Done means that the whole reply has been written to the Output.
	Done
	// Failed closes the connection once the replies before this one have been sent.
	Failed
)

// A Span is a run of bytes that is sent from where it lies, in memory or in a file.
type Span interface {
	// Len returns the number of unsent bytes.
	Len() int
	// Borrow appends to iov the unsent bytes at the span's front that are in memory, if any, and reports whether
	// those are all that is left.
	Borrow(iov [][]byte) (more [][]byte, all bool)
	// Advance records that n borrowed bytes, maybe none, were sent, and ends the loan. It follows every Borrow in the
	// same turn, so a stalled socket pins no memory.
	Advance(n int)
	// SendFile sends at most limit bytes and advances past them. It is called when Borrow gave nothing. It returns
	// EAGAIN if the socket is full, and (0, nil) if the bytes are still being read from disk, in which case it calls
	// wake when they are ready. It must not keep the socket.
	SendFile(socket, limit int, wake func()) (int, error)
}
