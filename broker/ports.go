package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"penstock/broker/config"
)

type ports struct{ clients, controllers []*port }

// port is a listener's address, bound from the start but refusing connections until the node listens on it. So a port
// that is taken stops the node before the cluster has heard of it, and port 0 is settled before it is registered.
type port struct {
	config.Listener // With the port that was bound.
	bound           netip.AddrPort
	release         func() error
}

func (n *Node) reservePorts() (err error) {
	if n.ports.clients, err = n.reserveAll(n.config.Listeners); err == nil {
		n.ports.controllers, err = n.reserveAll(n.config.ControllerListeners)
	}
	return err
}

func (n *Node) reserveAll(listeners []config.Listener) (reserved []*port, _ error) {
	for _, listener := range listeners {
		holder, bound, err := reserve(listener)
		if err != nil {
			return nil, cannotListen(listener, fmt.Errorf("bind %s: %w", listener.Address(), err))
		}
		listener.Port = int32(bound.Port())
		p := &port{Listener: listener, bound: bound, release: sync.OnceValue(holder.Close)}
		n.onClose(p.release)
		reserved = append(reserved, p)
	}
	return reserved, nil
}

func cannotListen(listener config.Listener, err error) error {
	return fmt.Errorf("cannot open listener %s: %w; free the port, or give another address in listeners", listener.Name, err)
}

// reserve binds as the loops will, and does not listen.
func reserve(listener config.Listener) (io.Closer, netip.AddrPort, error) {
	if listener.Host == "::" {
		listener.Host = ""
	}
	holder, bound, err := bindSocket("tcp", listener.Address())
	if errors.Is(err, unix.EAFNOSUPPORT) { // An empty host, on a machine without IPv6.
		return bindSocket("tcp4", listener.Address())
	}
	return holder, bound, err
}

func bindSocket(network, address string) (io.Closer, netip.AddrPort, error) {
	name, family, resolved, _, err := socket.GetTCPSockAddr(network, address)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	unix.CloseOnExec(fd)
	holder := os.NewFile(uintptr(fd), address)
	if err = errors.Join(socket.SetReuseAddr(fd, 1), unix.Bind(fd, name)); err == nil {
		name, err = unix.Getsockname(fd)
	}
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		resolved.IP, resolved.Port = name.Addr[:], name.Port
	case *unix.SockaddrInet6:
		resolved.IP, resolved.Port = name.Addr[:], name.Port
	}
	if err != nil {
		return nil, netip.AddrPort{}, errors.Join(err, holder.Close())
	}
	return holder, netip.AddrPortFrom(resolved.AddrPort().Addr().Unmap(), uint16(resolved.Port)), nil
}

func (p ports) interBroker(cfg *config.Config) *port {
	return p.clients[max(slices.IndexFunc(p.clients, func(p *port) bool { return p.Name == cfg.InterBrokerListener }), 0)]
}

// local is where this machine reaches the port.
func (p *port) local() string {
	if p.bound.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), p.bound.Port()).String()
	}
	return p.bound.String()
}

// remote is where other nodes reach the port.
func (p *port) remote() string {
	return net.JoinHostPort(p.remoteHost(), strconv.Itoa(int(p.remotePort())))
}

func (p *port) remotePort() int32 { return cmp.Or(p.AdvertisedPort, p.Port) }

func (p *port) remoteHost() string {
	name, _ := os.Hostname()
	return cmp.Or(p.knownHost(), name, "localhost")
}

// knownHost is the advertised host, or else the bound one, unless that is every interface.
func (p *port) knownHost() string {
	if p.bound.Addr().IsUnspecified() {
		return p.AdvertisedHost
	}
	return cmp.Or(p.AdvertisedHost, p.Host)
}
