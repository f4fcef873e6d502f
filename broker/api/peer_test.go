package api

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"penstock/broker/config"
	"penstock/net/loop"
	"penstock/net/peer"
)

func TestPeerIsLetInWhenClientsHaveTakenEveryConnection(t *testing.T) {
	r := newRig(t)
	address := r.listen(loop.Options{MaxConnections: 1}, NewController(Options{
		Config: func() *config.Config { return r.config }, Logger: rigLogger,
		Peers: func(string) peer.Acceptor {
			return func(peer.Hello) (func(net.Conn), error) {
				return func(conn net.Conn) { _, _ = conn.Write([]byte("hello")); _ = conn.Close() }, nil
			}
		},
	}))
	first := &rigNode{rig: r, conn: r.dial(address)}
	first.do(kmsg.NewPtrApiVersionsRequest())

	second := &rigNode{rig: r, conn: r.dial(address)}
	second.send(kmsg.NewPtrApiVersionsRequest())
	r.check(second.conn.SetReadDeadline(time.Now().Add(rigPatience)))
	if _, err := second.conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a client over the limit was not closed: %v", err)
	}

	conn, err := peer.Dial(t.Context(), address, peer.Hello{Purpose: peer.Control})
	r.check(err)
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != "hello" {
		t.Errorf("the peer read %q, and then %v", got, err)
	}
}
