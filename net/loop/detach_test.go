package loop

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

type detacher struct{ Handler }

func (detacher) MayDetach() bool { return true }

// serveDetaching returns a way to reach a listener that echoes frames, until "detach". It then says "!" and echoes bytes.
func serveDetaching(t *testing.T, options Options) (f *fixture, dial func(first ...string) net.Conn) {
	f = serve(t, options, func(f *fixture, c *Conn, frame []byte) Outcome {
		if string(frame) != "detach" {
			return f.answer(c, frame)
		}
		c.Detach(func(conn net.Conn) {
			defer conn.Close()
			_, _ = conn.Write([]byte("!"))
			_, _ = io.Copy(conn, conn)
		})
		return Next
	})
	address, err := f.Listen("127.0.0.1:0", func(c *Conn) Handler { return detacher{f.accept(c)} })
	must(t, err)
	return f, func(first ...string) net.Conn {
		conn, err := net.DialTimeout("tcp", address.String(), giveUp)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(giveUp)))
		var frames []byte
		for _, frame := range first {
			frames = slices.Concat(frames, framed([]byte(frame)))
		}
		_, err = conn.Write(frames)
		must(t, err)
		return conn
	}
}

func wantBytes(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q and %v; want %q", got, err, want)
	}
}

func wantHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q and %v; want it closed", got, err)
	}
}

func TestDetachedConnectionIsNoLongerTheServers(t *testing.T) {
	f, dial := serveDetaching(t, Options{})
	conn := dial("detach")
	wantBytes(t, conn, "!")
	f.awaitBaseline() // No cap counts it, and no sweep can find it idle.
	must(t, f.Close())
	_, err := conn.Write([]byte("raw"))
	must(t, err)
	wantBytes(t, conn, "raw")
}

func TestPeerThatDoesNotWaitIsNotDetached(t *testing.T) {
	_, dial := serveDetaching(t, Options{})
	wantHangUp(t, dial("detach", "more"))
}

func TestSurplusConnectionMustDetachSoon(t *testing.T) {
	_, dial := serveDetaching(t, Options{MaxConnections: 1, HandshakeTimeout: time.Hour})
	first := dial("a")
	wantBytes(t, first, string(framed([]byte("a"))))
	silent := dial()
	for range maxSurplus + 1 {
		conn := dial("detach")
		wantBytes(t, conn, "!")
		must(t, conn.Close())
	}
	wantHangUp(t, silent)
	must(t, first.Close())
}
