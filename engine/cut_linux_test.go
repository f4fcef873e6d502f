package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"penstock/engine/disk"
)

// After sendfile returns, the socket holds the file's own pages. Whatever changes them changes what the peer gets.
func TestACutLeavesAloneThePagesThatASocketHolds(t *testing.T) {
	for _, keep := range []int{0, 3} { // The whole segment goes, or it is cut in the middle of a page.
		for _, buffered := range []bool{false, true} {
			t.Run(fmt.Sprintf("keep=%d, buffered=%t", keep, buffered), func(t *testing.T) {
				r := newRig(t, 1, asReplica)
				r.opts.FS, r.opts.Dirs, r.opts.Buffered, r.opts.MinFreeBytes = disk.OS, []string{t.TempDir()}, buffered, 1<<20
				var err error
				if r.engine, err = Open(r.opts); err != nil {
					t.Fatal(err)
				}
				r.append(0, repeat(3000, 30)...)
				r.settle()
				r.goIdle()
				var span Span
				defer span.Release()
				if err := r.log(0).Read(&span, Read{Limit: r.log(0).End(), MaxBytes: 1 << 20, MayBlock: true}); err != nil {
					t.Fatal(err)
				}
				old := r.model(0).between(0, r.log(0).End())
				sender, receiver := connected(t)
				const queued = 24_000
				for len(old)-span.Len() < queued {
					if err := sendFile(sender, &span, queued-(len(old)-span.Len())); err != nil {
						t.Fatal(err)
					}
				}

				r.truncate(0, keep)
				r.append(0, repeat(3000, 30)...)
				r.settle()
				r.checkpoint()

				if err := sendFile(sender, &span, 1000); !errors.Is(err, errCut) {
					t.Errorf("sending on gave %v", err)
				}
				_ = sender.Close()
				if got, err := io.ReadAll(receiver); err != nil || !bytes.Equal(got, old[:queued]) {
					t.Errorf("the reader got %d bytes that are not the old ones, %v", len(got), err)
				}
				r.verify()
			})
		}
	}
}

func connected(t *testing.T) (sender *net.TCPConn, receiver net.Conn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if receiver, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = receiver.Close() })
	if sender, err = listener.AcceptTCP(); err == nil {
		t.Cleanup(func() { _ = sender.Close() })
		err = sender.SetWriteBuffer(128 << 10)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sender, receiver
}

// sendFile sends some of a span from its file, or waits until it can.
func sendFile(conn *net.TCPConn, span *Span, limit int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var sent int
	var sendErr error
	loaded := newSignal()
	err = raw.Control(func(socket uintptr) { sent, sendErr = span.SendFile(int(socket), limit, loaded.raise) })
	if err = errors.Join(err, sendErr); err == nil && sent == 0 {
		<-loaded
	}
	return err
}
