package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
)

// listen gives the first connection to handle.
func listen(t *testing.T, handle func(net.Conn)) net.Listener {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			handle(conn)
		}
	}()
	return l
}

func dialAcceptor(t *testing.T, a Acceptor, h Hello) (net.Conn, error) {
	return Dial(t.Context(), listen(t, func(conn net.Conn) { Accept(conn, a) }).Addr().String(), h)
}

func TestGreetingLeavesAPlainStream(t *testing.T) {
	sent := Hello{Purpose: Replication, Cluster: "cluster", Node: 7, Epoch: 1 << 40, Target: "3"}
	conn, err := dialAcceptor(t, func(h Hello) (func(net.Conn), error) {
		if h != sent {
			t.Errorf("got %+v", h)
		}
		return func(conn net.Conn) { _, _ = conn.Write([]byte("at once")); _ = conn.Close() }, nil
	}, sent)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn.(*net.TCPConn)); string(got) != "at once" {
		t.Errorf("read %q and %v", got, err)
	}
}

func TestRefusalCarriesItsReason(t *testing.T) {
	refuse := func(reason string) Acceptor {
		return func(Hello) (func(net.Conn), error) { return nil, errors.New(reason) }
	}
	for _, test := range []struct {
		acceptor Acceptor
		hello    Hello
		want     string
	}{
		{refuse("another cluster"), Hello{}, "another cluster"},
		{refuse(""), Hello{}, "no reason"},
		{refuse(strings.Repeat("long ", MaxFrameBytes)), Hello{}, "long"},
		{nil, Hello{}, "clients only"},
		{refuse("asked"), Hello{Purpose: Replication}, "must name its cluster"},
		{refuse("asked"), Hello{Purpose: 9}, "purpose 9 is unknown"},
	} {
		if _, err := dialAcceptor(t, test.acceptor, test.hello); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v; want a refusal with %q", err, test.want)
		}
	}
}

func TestDamagedGreetingNeverReachesTheAcceptor(t *testing.T) {
	whole := Hello{Cluster: "cluster", Target: "target"}.request()[sizeBytes:]
	frames := [][]byte{append([]byte{whole[0], whole[1], 0, version + 1}, whole[4:]...)}
	for n := range whole {
		frames = append(frames, whole[:n])
	}
	welcome := Acceptor(func(Hello) (func(net.Conn), error) { return func(net.Conn) {}, nil })
	for _, frame := range frames {
		if takeOver, refusal := welcome.Answer(frame); takeOver != nil || refusal == nil {
			t.Errorf("%x was accepted", frame)
		}
	}
}

func TestDialTellsAClosedPortFromASilentNode(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	l := listen(t, func(conn net.Conn) {
		_, _ = readFrame(conn)
		cancel()
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	})
	if _, err := Dial(ctx, l.Addr().String(), Hello{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a silent node gave %v", err)
	}
	_ = l.Close()
	if _, err := Dial(t.Context(), l.Addr().String(), Hello{}); !errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrRefused) {
		t.Errorf("a closed port gave %v", err)
	}
}
