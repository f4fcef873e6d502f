package replication

import (
	"fmt"
	"io"
	"sync/atomic"
)

const (
	idleBufferBytes = 4 << 10
	// A buffer that reads keep filling grows to busyBufferBytes. Only a message that needs more makes it larger.
	busyBufferBytes = 512 << 10
	// The read that completes a long message stops after the next header, so that little has to be moved afterwards.
	longMessageBytes = 64 << 10
)

// inbound splits a stream into messages. Its buffer grows with the bytes that arrive, not with those that are declared.
type inbound struct {
	source     io.Reader
	maxPayload int
	heard      *atomic.Bool

	buf      []byte
	from, to int // buf[from:to] is unread.
	filled   bool
}

func (in *inbound) next(idle func()) (message, error) {
	if err := in.need(headerSize, idle); err != nil {
		return message{}, err
	}
	m, length := parseHeader(in.buf[in.from:])
	if length < 0 || length > in.maxPayload {
		return m, fmt.Errorf("%w: a message declares %d bytes", errProtocol, length)
	}
	if err := in.need(headerSize+length, idle); err != nil {
		return m, err
	}
	m.payload = in.buf[in.from+headerSize:][:length]
	in.from += headerSize + length
	return m, nil
}

func (in *inbound) need(size int, idle func()) error {
	for in.to-in.from < size {
		idle()
		in.makeRoom(size)
		room := in.buf[in.to:]
		if size >= longMessageBytes {
			room = room[:min(len(room), size+headerSize-in.to)]
		}
		n, err := in.source.Read(room)
		if n == 0 {
			return err
		}
		in.to += n
		in.filled = in.to == len(in.buf)
		in.heard.Store(true)
	}
	return nil
}

// makeRoom moves the unread bytes to the front, of a larger buffer if the last read filled this one.
func (in *inbound) makeRoom(size int) {
	unread := in.buf[in.from:in.to]
	if limit := max(busyBufferBytes, size+size/4); len(in.buf) == 0 || in.filled && len(in.buf) < max(busyBufferBytes, size) {
		in.buf = make([]byte, min(max(4*len(in.buf), idleBufferBytes), limit))
	} else if in.from == 0 {
		return
	}
	in.from, in.to, in.filled = 0, copy(in.buf, unread), false
}

// shrink gives back the buffer of a stream that has gone quiet.
func (in *inbound) shrink() {
	if in.from == in.to && len(in.buf) > idleBufferBytes {
		in.buf, in.from, in.to = nil, 0, 0
	}
}
