package replication

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"penstock/engine"
)

const (
	// Up to maxCopiedBytes of a span are copied, to share a write with their neighbours. More are sent from where they are.
	maxCopiedBytes = 32 << 10
	// flushBytes lets a follower begin on the first partitions while the others are gathered.
	flushBytes = 256 << 10
)

var errNoSendfile = errors.New("the connection is not a plain socket, so it cannot be sent files")

// outbound gathers messages into few writes. It keeps its first error, which flush returns.
type outbound struct {
	conn    net.Conn
	timeout time.Duration
	err     error

	buf    []byte
	pieces [][]byte
	vector net.Buffers
}

func (o *outbound) write(m message) {
	o.buf = append(appendHeader(o.buf, m, len(m.payload)), m.payload...)
	o.flushIfFull()
}

// writeSpan writes a message whose payload is a span.
func (o *outbound) writeSpan(ctx context.Context, m message, span *engine.Span) {
	o.buf = appendHeader(o.buf, m, span.Len())
	for span.Len() > 0 && o.err == nil {
		o.pieces, _ = span.Borrow(append(o.pieces[:0], o.buf))
		size := 0
		for _, piece := range o.pieces[1:] {
			size += len(piece)
		}
		if size > maxCopiedBytes {
			o.send()
		} else {
			for _, piece := range o.pieces[1:] {
				o.buf = append(o.buf, piece...)
			}
		}
		if span.Advance(size); size == 0 && o.flush() == nil {
			o.err = o.sendFile(ctx, span)
		}
	}
	clear(o.pieces)
	o.flushIfFull()
}

// sendFile sends some of a span that is not in memory, or waits for it to be read in.
func (o *outbound) sendFile(ctx context.Context, span *engine.Span) error {
	socket, ok := o.conn.(syscall.Conn)
	if !ok {
		return errNoSendfile
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sent int
	var sendErr error
	loaded := make(chan struct{})
	o.setDeadline()
	err = raw.Write(func(fd uintptr) bool {
		sent, sendErr = span.SendFile(int(fd), span.Len(), func() { close(loaded) })
		return !errors.Is(sendErr, syscall.EAGAIN)
	})
	if err != nil || sendErr != nil || sent > 0 {
		return errors.Join(err, sendErr)
	}
	select {
	case <-loaded:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *outbound) flushIfFull() {
	if len(o.buf) >= flushBytes {
		_ = o.flush() // It is kept.
	}
}

func (o *outbound) flush() error {
	if len(o.buf) > 0 {
		o.pieces = append(o.pieces[:0], o.buf)
		o.send()
	}
	return o.err
}

// send writes pieces, the first of which is buf.
func (o *outbound) send() {
	if o.err == nil {
		o.setDeadline()
		o.vector = o.pieces
		_, o.err = o.vector.WriteTo(o.conn)
	}
	o.buf = o.buf[:0]
}

func (o *outbound) setDeadline() {
	_ = o.conn.SetWriteDeadline(time.Now().Add(o.timeout)) // If the connection is closed, the write says so.
}
