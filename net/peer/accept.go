package peer

import (
	"cmp"
	"errors"
	"net"
	"time"

	"penstock/net/wire"
)

// An Acceptor decides on a greeting. It runs on an event loop, and must not block. Its error is sent to the dialler.
// serve runs on a goroutine of its own and owns the connection. It may never run, if the dialler leaves first.
type Acceptor func(Hello) (serve func(net.Conn), err error)

var errNoPeers = errors.New("this listener is for clients only; " +
	"dial the one that controller.listener.names or inter.broker.listener.name names")

// Answer decides on a request with our Key, which it borrows without its size. It returns either a function that takes
// over the connection and sends the reply itself, or a reply to send before closing. A nil Acceptor refuses everyone.
func (a Acceptor) Answer(frame []byte) (takeOver func(net.Conn), refusal []byte) {
	header, body, err := wire.ParseHeader(frame, neverFlexible)
	var serve func(net.Conn)
	if err == nil {
		serve, err = a.decide(header, body)
	}
	if err != nil {
		return nil, reply(header, cmp.Or(err.Error(), "no reason given"))
	}
	return func(conn net.Conn) {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetKeepAliveConfig(keepAlive)
		}
		_ = conn.SetWriteDeadline(time.Now().Add(greetingTimeout))
		if _, err := conn.Write(reply(header, "")); err != nil {
			_ = conn.Close()
			return
		}
		_ = conn.SetDeadline(time.Time{})
		serve(conn)
	}, nil
}

func (a Acceptor) decide(header wire.Header, body []byte) (func(net.Conn), error) {
	if a == nil {
		return nil, errNoPeers
	}
	h, err := parseHello(header, body)
	if err != nil {
		return nil, err
	}
	return a(h)
}

func reply(header wire.Header, reason string) []byte {
	w := wire.Writer{B: wire.BeginResponse(nil, header)}
	w.Message(reason[:min(len(reason), MaxFrameBytes/2)])
	wire.EndResponse(w.B, 0)
	return w.B
}

// Accept is the accepting side for a connection that no event loop holds. It owns conn, and returns when serve does.
func Accept(conn net.Conn, a Acceptor) {
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	frame, err := readFrame(conn)
	if key, _, ok := wire.Peek(frame); err == nil && ok && key == Key {
		takeOver, refusal := a.Answer(frame)
		if takeOver != nil {
			takeOver(conn)
			return
		}
		_, _ = conn.Write(refusal)
	}
	_ = conn.Close()
}
