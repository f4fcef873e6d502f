package harness

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("harness"))

// Conn is a connection that sends exactly the requests it is given: no handshake, no retries. Requests may be pipelined.
type Conn struct {
	t       testing.TB
	conn    net.Conn
	lastID  int32
	pending []sent
}

type sent struct {
	id    int32
	reply kmsg.Response
}

// Dial opens a connection that lasts until it is closed or the test ends.
func (b *Broker) Dial() *Conn {
	b.t.Helper()
	conn, err := net.DialTimeout("tcp", b.Addr, Patience)
	if err != nil {
		b.t.Fatalf("dialling the broker: %v", err)
	}
	c := &Conn{t: b.t, conn: conn}
	b.t.Cleanup(c.Close)
	return c
}

// Raw returns the socket, for bytes that no client would send.
func (c *Conn) Raw() net.Conn { return c.conn }

// Close closes the socket.
func (c *Conn) Close() { _ = c.conn.Close() }

// Do sends a request and returns the next response.
func (c *Conn) Do(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.Send(req)
	return c.Receive()
}

// Send sends a request at the version that is set on it.
func (c *Conn) Send(req kmsg.Request) {
	c.t.Helper()
	_ = c.conn.SetWriteDeadline(time.Now().Add(Patience)) // A closed socket fails the write too.
	if _, err := c.conn.Write(c.Frame(req)); err != nil {
		c.t.Fatalf("sending %s: %v", kmsg.NameForKey(req.Key()), err)
	}
}

// Frame returns a request's bytes for the caller to write to [Conn.Raw], and expects its response as Send does.
func (c *Conn) Frame(req kmsg.Request) []byte {
	c.lastID++
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c.pending = append(c.pending, sent{c.lastID, req.ResponseKind()})
	}
	return formatter.AppendRequest(nil, req, c.lastID)
}

// Receive returns the response to the oldest request that has had none. It must fill its frame exactly.
func (c *Conn) Receive() kmsg.Response {
	c.t.Helper()
	if len(c.pending) == 0 {
		c.t.Fatal("no request is waiting for a response")
	}
	next := c.pending[0]
	c.pending = c.pending[1:]
	frame, err := c.readFrame()
	if err == nil {
		err = next.decode(frame)
	}
	if err != nil {
		c.t.Fatalf("response to %s v%d: %v", kmsg.NameForKey(next.reply.Key()), next.reply.GetVersion(), err)
	}
	return next.reply
}

func (c *Conn) readFrame() ([]byte, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(Patience)) // A closed socket fails the read too.
	var size uint32
	if err := binary.Read(c.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.conn, frame)
	return frame, err
}

func (s sent) decode(frame []byte) error {
	if len(frame) < 6 {
		return errors.New("the frame is too short")
	}
	if int32(binary.BigEndian.Uint32(frame)) != s.id {
		return errors.New("it has another request's correlation id")
	}
	body := frame[4:]
	switch {
	case s.reply.Key() == kmsg.ApiVersions.Int16(): // Its header never has tags, and it refuses a version in version 0.
		if int16(binary.BigEndian.Uint16(body)) == kerr.UnsupportedVersion.Code {
			s.reply.SetVersion(0)
		}
	case s.reply.IsFlexible():
		if body[0] != 0 {
			return errors.New("its header has tags")
		}
		body = body[1:]
	}
	// kmsg ignores what follows a message. There is nothing there exactly if the last byte is needed.
	shorter := kmsg.ResponseForKey(s.reply.Key())
	shorter.SetVersion(s.reply.GetVersion())
	if shorter.ReadFrom(body[:len(body)-1]) == nil {
		return errors.New("the frame has spare bytes")
	}
	return s.reply.ReadFrom(body)
}

// ExpectClosed fails unless the broker closes the connection without sending anything more.
func (c *Conn) ExpectClosed() {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(Patience)) // A closed socket fails the read too.
	if n, err := c.conn.Read(make([]byte, 1)); n > 0 {
		c.t.Fatal("the broker sent bytes where it should have closed the connection")
	} else if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("the broker did not close the connection: %v", err)
	}
}
