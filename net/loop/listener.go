package loop

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

const (
	acceptPause = 50 * time.Millisecond

	// A peer that vanishes without a word is found out after two minutes of silence.
	keepAliveIdleSeconds     = 60
	keepAliveIntervalSeconds = 15
	keepAliveProbes          = 4
)

// A listener accepts on a goroutine of its own, so that a flood of connections takes no turns from a loop.
type listener struct {
	server *Server
	file   *os.File
	accept func(*Conn) Handler
}

// Listen binds host:port, where an empty host is every interface and port 0 is any, and returns the address bound.
// Each new connection is passed to accept, on its loop.
func (s *Server) Listen(address string, accept func(*Conn) Handler) (netip.AddrPort, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closing:
		return netip.AddrPort{}, fmt.Errorf("listen on %s: %w", address, net.ErrClosed)
	default:
	}
	fd, bound, err := s.bind(address)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("listen on %s: %w", address, err)
	}
	l := &listener{server: s, file: os.NewFile(uintptr(fd), address), accept: accept}
	raw, err := l.file.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, errors.Join(fmt.Errorf("listen on %s: %w", address, err), l.file.Close())
	}
	s.listeners = append(s.listeners, l)
	s.accepting.Go(func() { l.run(raw) })
	return bound, nil
}

func (s *Server) bind(address string) (int, netip.AddrPort, error) {
	// Connections inherit the buffer sizes, which must be known before the handshake fixes the window scale.
	settings := []socket.Option[int]{{SetSockOpt: socket.SetReuseAddr, Opt: 1}}
	if n := s.options.SendBufferBytes; n > 0 {
		settings = append(settings, socket.Option[int]{SetSockOpt: socket.SetSendBuffer, Opt: n})
	}
	if n := s.options.ReceiveBufferBytes; n > 0 {
		settings = append(settings, socket.Option[int]{SetSockOpt: socket.SetRecvBuffer, Opt: n})
	}
	if host, port, err := net.SplitHostPort(address); err == nil && host == "::" {
		address = ":" + port // gnet would shut out IPv4, which Kafka lets in.
	}
	fd, _, err := socket.TCPSocket("tcp", address, true, settings, nil)
	if errors.Is(err, unix.EAFNOSUPPORT) { // An empty host, on a machine without IPv6.
		fd, _, err = socket.TCPSocket("tcp4", address, true, settings, nil)
	}
	if err != nil {
		return 0, netip.AddrPort{}, err
	}
	bound, err := localAddress(fd)
	if err == nil && s.options.Backlog > 0 {
		err = os.NewSyscallError("listen", unix.Listen(fd, s.options.Backlog))
	}
	if err != nil {
		return 0, netip.AddrPort{}, errors.Join(err, unix.Close(fd))
	}
	return fd, bound, nil
}

// run accepts until the listener's file is closed.
func (l *listener) run(raw syscall.RawConn) {
	var (
		fd   int
		from unix.Sockaddr
		err  error
	)
	try := func(listening uintptr) bool {
		fd, from, err = socket.Accept(int(listening))
		return !errors.Is(err, unix.EAGAIN)
	}
	for raw.Read(try) == nil {
		switch {
		case err == nil:
			l.admit(fd, addrPort(from))
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ECONNABORTED):
		default:
			l.pause(err)
		}
	}
}

// pause waits out a shortage of descriptors or memory. The connection stays in the backlog, so trying again at once
// would spin.
func (l *listener) pause(cause error) {
	l.server.refusals.log(slog.LevelWarn, "cannot accept connections for now; if descriptors ran out, raise ulimit -n",
		"listener", l.file.Name(), "cause", cause)
	select {
	case <-time.After(acceptPause):
	case <-l.server.closing:
	}
}

// admit hands a new socket to a loop, or closes it.
func (l *listener) admit(fd int, remote netip.AddrPort) {
	s := l.server
	local, err := localAddress(fd)
	if err != nil || configure(fd) != nil { // The peer has gone already.
		_ = unix.Close(fd)
		return
	}
	full := s.census.enter(remote.Addr())
	if full != nil {
		s.refusals.log(slog.LevelWarn, "too many connections; only other nodes are let in", "client", remote, "cause", full)
		if !s.census.enterSurplus() {
			_ = unix.Close(fd)
			return
		}
	}
	home := s.quietestLoop()
	home.population.Add(1)
	c := newConn(home, fd, local, remote, l.accept)
	c.surplus = full != nil
	c.Wake()
}

func configure(fd int) error {
	return errors.Join(
		socket.SetNoDelay(fd, 1),
		socket.SetKeepAlive(fd, true, keepAliveIdleSeconds, keepAliveIntervalSeconds, keepAliveProbes),
	)
}

func localAddress(fd int) (netip.AddrPort, error) {
	name, err := unix.Getsockname(fd)
	return addrPort(name), os.NewSyscallError("getsockname", err)
}

// addrPort gives an IPv4 peer the same address whichever kind of socket it reached.
func addrPort(name unix.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}
