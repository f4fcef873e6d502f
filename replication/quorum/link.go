package quorum

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// A message travels in frames. A long one is cut into parts, between which short ones may pass, so that a heartbeat
// waits for one frame at most:
//
//	0       1                  4
//	+-------+------------------+-------+
//	| piece | size, big-endian | bytes |
//	+-------+------------------+-------+
const (
	wholeMessage = iota
	firstOrMiddlePart
	lastPart
)

const (
	maxFrame = 32 << 10
	// maxCommand bounds an entry of the log, and maxMessage a snapshot or a batch of entries.
	maxCommand, maxMessage = 32 << 20, 1 << 30
	// sendTimeout is how long a frame may wait for a peer that does not read.
	sendTimeout = 30 * time.Second
)

// link is a connection that carries messages. Any number of goroutines may send, and one may receive.
type link struct {
	conn    net.Conn
	release func() bool

	sendingParts, sendingFrame sync.Mutex

	// These are the receiver's.
	limit    int           // On the size of a message. Memory is taken only as the bytes arrive.
	patience time.Duration // For each frame. Zero is for ever.
	reader   *bufio.Reader
	parts    []byte
}

// newLink takes over conn, and closes it when ctx ends.
func newLink(ctx context.Context, conn net.Conn, limit int, patience time.Duration) *link {
	release := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &link{conn: conn, release: release, limit: limit, patience: patience, reader: bufio.NewReader(conn)}
}

func (l *link) close() {
	l.release()
	_ = l.conn.Close()
}

// send closes the link if it fails.
func (l *link) send(message any) error {
	b := encode(message)
	if len(b) <= maxFrame {
		return l.sendFrame(wholeMessage, b)
	}
	l.sendingParts.Lock()
	defer l.sendingParts.Unlock()
	for ; len(b) > maxFrame; b = b[maxFrame:] {
		if err := l.sendFrame(firstOrMiddlePart, b[:maxFrame]); err != nil {
			return err
		}
	}
	return l.sendFrame(lastPart, b)
}

func (l *link) sendFrame(piece uint32, b []byte) error {
	frame := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(b)), piece<<24|uint32(len(b))), b...)
	l.sendingFrame.Lock()
	defer l.sendingFrame.Unlock()
	_ = l.conn.SetWriteDeadline(time.Now().Add(sendTimeout))
	_, err := l.conn.Write(frame)
	if err != nil {
		l.close()
	}
	return err
}

func (l *link) receive() (any, error) {
	for {
		piece, b, err := l.receiveFrame()
		switch {
		case err != nil:
			return nil, err
		case piece == wholeMessage:
			return decode(b)
		case len(l.parts)+len(b) > l.limit:
			return nil, fmt.Errorf("%w: it is over %d bytes", errMalformed, l.limit)
		}
		if l.parts = append(l.parts, b...); piece == lastPart {
			b, l.parts = slices.Clip(l.parts), nil
			return decode(b)
		}
	}
}

func (l *link) receiveFrame() (piece byte, b []byte, err error) {
	if l.patience > 0 {
		_ = l.conn.SetReadDeadline(time.Now().Add(l.patience))
	}
	var header [4]byte
	if _, err := io.ReadFull(l.reader, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[:]) & (1<<24 - 1)
	if header[0] > lastPart || size > maxFrame {
		return 0, nil, fmt.Errorf("%w: a frame begins with %x", errMalformed, header)
	}
	b = make([]byte, size)
	_, err = io.ReadFull(l.reader, b)
	return header[0], b, err
}

// expect receives a message that must be a T.
func expect[T any](l *link) (*T, error) {
	message, err := l.receive()
	if wanted, ok := message.(*T); ok || err != nil {
		return wanted, err
	}
	return nil, outOfTurn(message)
}

// exchange sends a message and receives its answer.
func exchange[T any](l *link, message any) (*T, error) {
	if err := l.send(message); err != nil {
		return nil, err
	}
	return expect[T](l)
}

func outOfTurn(message any) error {
	return fmt.Errorf("%w: %T is out of turn", errMalformed, message)
}
