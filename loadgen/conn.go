package loadgen

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	clientID = "penstock-loadgen"
	// patience is how long a cluster may stay silent before the run fails.
	patience         = 30 * time.Second
	maxResponseBytes = 128 << 20
)

// A conn carries requests in the protocol's fixed-width encoding. One goroutine may send while another receives.
type conn struct {
	socket net.Conn

	out  []byte
	sent int32

	reader   *bufio.Reader
	in       []byte
	received int32
}

// dial opens a connection that lasts as long as ctx.
func dial(ctx context.Context, address string) (*conn, error) {
	dialer := net.Dialer{Timeout: patience}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the broker advertised at %s: %w", address, err)
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &conn{socket: socket, reader: bufio.NewReader(socket), in: make([]byte, 4)}, nil
}

// begin returns the connection's buffer with a request header in it. Append the body and pass it to send.
func (c *conn) begin(key kmsg.Key, version int16) []byte {
	b := kbin.AppendInt32(c.out[:0], 0)
	b = kbin.AppendInt16(b, key.Int16())
	b = kbin.AppendInt16(b, version)
	b = kbin.AppendInt32(b, c.sent)
	return kbin.AppendString(b, clientID)
}

func (c *conn) send(request []byte) error {
	c.out = request
	c.sent++
	binary.BigEndian.PutUint32(request, uint32(len(request)-4))
	if err := c.socket.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return c.lost(err)
	}
	if _, err := c.socket.Write(request); err != nil {
		return c.lost(err)
	}
	return nil
}

// receive returns the body of the next response, which is valid until the next call.
func (c *conn) receive() ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, c.lost(err)
	}
	if _, err := io.ReadFull(c.reader, c.in[:4]); err != nil {
		return nil, c.lost(err)
	}
	size := int(binary.BigEndian.Uint32(c.in))
	if size < 4 || size > maxResponseBytes {
		return nil, c.malformed("size")
	}
	c.in = slices.Grow(c.in[:0], size)[:size]
	if _, err := io.ReadFull(c.reader, c.in); err != nil {
		return nil, c.lost(err)
	}
	if int32(binary.BigEndian.Uint32(c.in)) != c.received {
		return nil, c.malformed("correlation id")
	}
	c.received++
	return c.in[4:], nil
}

func (c *conn) lost(err error) error {
	return fmt.Errorf("lost the connection to %s; see that broker's log: %w", c.socket.RemoteAddr(), err)
}

func (c *conn) malformed(part string) error {
	return fmt.Errorf("%s sent a response with a wrong %s", c.socket.RemoteAddr(), part)
}
