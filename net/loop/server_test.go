package loop

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestListenOnEachKindOfAddress(t *testing.T) {
	probe, err := net.Listen("tcp6", "[::1]:0")
	hasIPv6 := err == nil
	if hasIPv6 {
		must(t, probe.Close())
	}
	f := serve(t, Options{Backlog: 16}, func(f *fixture, c *Conn, _ []byte) Outcome {
		return f.answer(c, []byte(c.RemoteAddr().String()+" to "+c.LocalAddr().String()))
	})
	for address, hosts := range map[string][]string{
		"127.0.0.1:0": {"127.0.0.1"},
		"[::1]:0":     {"::1"},
		"[::]:0":      {"127.0.0.1", "::1"},
		":0":          {"127.0.0.1", "::1"},
	} {
		if address == "[::1]:0" && !hasIPv6 {
			continue
		}
		bound, err := f.Listen(address, f.accept)
		must(t, err)
		for _, host := range hosts {
			if f.address = netip.AddrPortFrom(netip.MustParseAddr(host), bound.Port()); hasIPv6 || host != "::1" {
				c := f.dial()
				c.send("").expect(c.LocalAddr().String() + " to " + f.address.String())
			}
		}
	}
}

func TestListenReportsItsFailures(t *testing.T) {
	f := serve(t, Options{}, echo)
	if _, err := f.Listen(f.address.String(), f.accept); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("listening twice gave %v", err)
	}
	must(t, f.Close())
	if _, err := f.Listen("127.0.0.1:0", f.accept); !errors.Is(err, net.ErrClosed) {
		t.Errorf("listening after Close gave %v", err)
	}
}

func TestStartFailsOnACPUThatIsNotThere(t *testing.T) {
	if _, err := Start(Options{CPUs: []int{1 << 20}}); err == nil {
		t.Fatal("the loop started")
	}
}

func TestConnectionsAreSpreadEvenly(t *testing.T) {
	f := serve(t, Options{Loops: 3}, echo)
	for range 9 {
		f.dial().ping()
	}
	must(t, errors.Join(f.clients[1].Close(), f.clients[4].Close()))
	eventually(t, "two to leave", func() bool { return f.connections() == 7 })
	f.dial().ping()
	f.dial().ping()
	for i, l := range f.loops {
		if n := l.population.Load(); n != 3 {
			t.Errorf("loop %d has %d of 9 connections", i, n)
		}
	}
}

func TestConnectionsAreCapped(t *testing.T) {
	for key, options := range map[string]Options{
		"raise max.connections to":        {MaxConnections: 2, MaxConnectionsPerAddress: 10},
		"raise max.connections.per.ip to": {MaxConnections: 10, MaxConnectionsPerAddress: 2},
	} {
		f := serve(t, options, echo)
		first, second := f.dial().ping(), f.dial().ping()
		f.dial().expectClosed()
		f.awaitLog(key)
		must(t, first.Close())
		eventually(t, "one to leave", func() bool { return f.connections() == 1 })
		f.dial().ping()
		second.ping()
	}
}

func TestAcceptPausesWithoutDescriptorsAndResumes(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		if output, err := runChild(t, "starved"); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	f := serve(t, Options{}, echo)
	established := f.dial().ping()
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
	var taken []int
	for fd, err := unix.Dup(2); err == nil; fd, err = unix.Dup(2) {
		taken = append(taken, fd)
	}
	must(t, unix.Close(taken[0]))
	waiting := f.dial().send("ping") // Takes the last descriptor.
	f.awaitLog("ulimit")
	settle(established)
	f.refusals.mu.Lock()
	attempts := f.refusals.omitted
	f.refusals.mu.Unlock()
	if attempts > int(2*logInterval/acceptPause) {
		t.Errorf("accept was tried %d times within one interval of the log", attempts)
	}
	for _, fd := range taken[1:] {
		must(t, unix.Close(fd))
	}
	waiting.expect("ping")
	f.dial().ping()
}

func TestSocketsHaveKeepAliveAndNoDelay(t *testing.T) {
	serve(t, Options{}, func(f *fixture, c *Conn, frame []byte) Outcome {
		keepAlive, _ := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		noDelay, _ := unix.GetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)
		if keepAlive == 0 || noDelay == 0 {
			t.Errorf("SO_KEEPALIVE is %d and TCP_NODELAY is %d", keepAlive, noDelay)
		}
		return f.answer(c, frame)
	}).dial().ping()
}

func TestCloseSendsWhatIsFinished(t *testing.T) {
	var ready atomic.Bool
	var conn atomic.Pointer[Conn]
	body := noise(1, 50<<10)
	f := serve(t, Options{SendBufferBytes: narrowBytes}, func(f *fixture, c *Conn, frame []byte) Outcome {
		conn.Store(c)
		if string(frame) == "park" {
			return f.park(c)
		}
		f.queue(c, func(out *Output) Status {
			if !ready.Load() {
				return Waiting
			}
			out.B = append(out.B, framed(body)...)
			return Done
		})
		return Next
	})
	reader := f.dialNarrow().send("finished", "park")
	f.dialNarrow().send("finished but never read")
	eventually(t, "the requests", func() bool { return f.replies.Load() == 3 })
	reader.send("unread")
	ready.Store(true)
	closed := make(chan error)
	go func() { closed <- f.Close() }()
	reader.expect(string(body)).expectClosed()
	must(t, <-closed)
	conn.Load().Wake()
}
