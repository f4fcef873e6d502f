package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"penstock/net/peer"
)

var addressCount atomic.Int32

// newAddress is on a loopback host that is this process's alone, so that nobody takes the port of a node that is down.
func newAddress() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+pid>>16, pid>>8&255, pid&255, 10_000+addressCount.Add(1)%9000)
}

// A link is a connection between nodes.
type link struct {
	from, to int32 // Who dialled, and whom.
	purpose  peer.Purpose
}

// A network carries all that nodes say to each other. Clients go around it. A link that is cut behaves as if its
// packets were dropped: nothing arrives, not even the news that it was closed, until it is mended.
type network struct {
	mu      sync.Mutex
	isCut   func(link) bool // Nil while all is well.
	changed chan struct{}   // Closed and replaced when isCut is.
	relays  sync.WaitGroup
}

func newNetwork() *network { return &network{changed: make(chan struct{})} }

// cut severs the links that match, and mends all others.
func (n *network) cut(matches func(link) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.isCut, n.changed = matches, make(chan struct{})
}

func (n *network) mend() { n.cut(nil) }

// passes waits while the link is cut, and reports false if ctx ends first.
func (n *network) passes(ctx context.Context, l link) bool {
	for ctx.Err() == nil {
		n.mu.Lock()
		isCut, changed := n.isCut, n.changed
		n.mu.Unlock()
		if isCut == nil || !isCut(l) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// A port is where a node listens, and the proxy's address, at which the others know it.
type port struct{ private, public string }

func newPort() port { return port{newAddress(), newAddress()} }

// proxy serves a node's port until the listener is closed. Its connections last no longer than ctx.
func (n *network) proxy(ctx context.Context, node int32, p port) (net.Listener, error) {
	listener, err := net.Listen("tcp", p.public)
	if err != nil {
		return nil, err
	}
	n.relays.Go(func() {
		for {
			dialler, err := listener.Accept()
			if err != nil {
				return
			}
			n.relays.Go(func() { n.relay(ctx, dialler, node, p.private) })
		}
	})
	return listener, nil
}

func (n *network) relay(ctx context.Context, dialler net.Conn, to int32, address string) {
	defer dialler.Close()
	defer context.AfterFunc(ctx, func() { _ = dialler.Close() })()
	hello, greeting := overhear(dialler)
	if hello == nil {
		return
	}
	l := link{hello.Node, to, hello.Purpose}
	if !n.passes(ctx, l) {
		return
	}
	target, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	n.relays.Go(func() { n.carry(ctx, l, target, io.MultiReader(greeting, dialler)) })
	n.carry(ctx, l, dialler, target)
}

// carry copies one direction of a link, and then closes it.
func (n *network) carry(ctx context.Context, l link, to net.Conn, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		size, readErr := from.Read(buffer)
		if !n.passes(ctx, l) {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

// overhear reads the greeting that says who is dialling, and leaves the answer to the node.
func overhear(conn net.Conn) (hello *peer.Hello, greeting io.Reader) {
	tap := &wiretap{Conn: conn}
	peer.Accept(tap, func(h peer.Hello) (func(net.Conn), error) {
		hello = &h
		return nil, errors.New("this answer goes nowhere")
	})
	return hello, &tap.heard
}

// A wiretap keeps what is read through it, and can neither write nor close.
type wiretap struct {
	net.Conn
	heard bytes.Buffer
}

func (w *wiretap) Read(p []byte) (int, error)  { return io.TeeReader(w.Conn, &w.heard).Read(p) }
func (w *wiretap) Write(p []byte) (int, error) { return len(p), nil }
func (w *wiretap) Close() error                { return nil }
func (w *wiretap) SetDeadline(time.Time) error { return nil }
