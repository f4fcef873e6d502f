package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"penstock/net/wire"
)

// ErrRefused is wrapped by the error of a Dial that was understood and turned down.
var ErrRefused = errors.New("the peer refused")

// greetingTimeout bounds each side's wait for the other, so that a paused node holds nobody for ever.
const greetingTimeout = 10 * time.Second

// A node that vanishes without a word is found out after half a minute of silence.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// Dial connects to a node and greets it. It returns a *net.TCPConn, on which ctx has no further effect.
func Dial(ctx context.Context, address string, h Hello) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn, err := (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = greet(conn, h)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("open a %v connection to %s: %w", h.Purpose, address, err)
	}
	return conn, nil
}

func greet(conn net.Conn, h Hello) error {
	if _, err := conn.Write(h.request()); err != nil {
		return err
	}
	frame, err := readFrame(conn)
	if err != nil {
		return fmt.Errorf("no answer to the greeting; check that a Penstock node listens there: %w", err)
	}
	r := wire.NewReader(frame, false)
	r.Int32() // The correlation id.
	reason := r.NullableString()
	switch {
	case r.Err() != nil:
		return fmt.Errorf("the answer to the greeting is malformed: %w", r.Err())
	case reason != nil:
		return fmt.Errorf("%w: %s", ErrRefused, reason)
	}
	return nil
}
